"""The commands as whole processes, against ptoas's compile of the same text."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import first_drafts
import numpy as np
from measures import Benchmark, Figures, noise, tries

# A child's peak starts at its parent's, so a small process stands between the two.
_PEAK = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def _command(tool, *arguments):
    return [Path(sys.executable).with_name(tool), *map(str, arguments)]


def milliseconds(*words):
    return min(tries(partial(subprocess.check_call, _command(*words), stdout=subprocess.DEVNULL)))


def ptoas(path):
    return milliseconds("ptoas", path, "--enable-insert-sync")


def saved(kernel, *arguments, path="kernel.pto"):
    """A file with the kernel's text, before it is placed and synchronised."""
    signature, _ = kernel.definition.bind(arguments, {})
    Path(path).write_text(str(kernel.module(signature)))
    return path


def _chain(ops):
    return saved(first_drafts.chain, noise((512, 32)), 1, ops)


def small(tool, *words) -> Figures:
    np.save("x.npy", x := noise((256, 1024)))
    path = saved(first_drafts.softmax, x, x, 8)
    return Figures(milliseconds(tool, *words, path), ptoas(path), "ptoas")


def large() -> Figures:
    return Figures(milliseconds("ptoc", "compile", path := _chain(1000)), ptoas(path), "ptoas")


def many() -> Figures:
    x, paths = noise((512, 32)), []
    for ops in range(10, 110):
        paths.append(saved(first_drafts.chain, x, 1, ops, path=f"{ops}.pto"))
    one_by_one = [_command("ptoas", path, "--enable-insert-sync") for path in paths]
    theirs = min(tries(lambda: [subprocess.check_output(each) for each in one_by_one]))
    return Figures(milliseconds("ptoc", "compile", *paths), theirs, "ptoas")


def growth(command) -> Figures:
    return Figures(*(milliseconds("ptoc", command, _chain(n)) for n in (10_000, 1000)), "1,000 ops")


def beyond_arrays(blocks, rows, cols) -> Figures:
    np.save("x.npy", x := noise((rows, cols)))
    words = "run", saved(first_drafts.scale, x, x, 1), "--in", "x=x.npy", "--in", "y=x.npy"
    command = [sys.executable, "-Sc", _PEAK, *_command("ptoc", *words, "--blocks", blocks)]
    peak = float(subprocess.check_output(command))
    return Figures(peak - 2 * x.nbytes / 2**20, 300, "allowed", unit="MiB")


_PASSES = "pto-add-scratch,pto-double-buffer,pto-plan-memory,pto-insert-sync,pto-lower"
_ARRAYS = "--in", "x=x.npy", "--in", "y=x.npy"
COMPILING = [
    Benchmark("ptoc compile, a softmax", partial(small, "ptoc", "compile"), 2),
    Benchmark("ptoc compile, 1,000 ops", large, 0.05),
    Benchmark("ptoc compile, 100 files of 10 to 100 ops", many, 1 / 3),
]
COMMANDS = [
    Benchmark("ptoc-opt, a softmax", partial(small, "ptoc-opt", "-p", _PASSES)),
    Benchmark("ptoc run, a softmax", partial(small, "ptoc", "run", *_ARRAYS)),
    Benchmark("ptoc check, a softmax", partial(small, "ptoc", "check")),
    Benchmark("ptoc profile, a softmax", partial(small, "ptoc", "profile")),
    Benchmark("ptoc compile, 10,000 ops", partial(growth, "compile"), 12),
    Benchmark("ptoc check, 10,000 ops", partial(growth, "check"), 12),
]
MEMORY = [
    Benchmark("Beyond two arrays of 300 MiB", partial(beyond_arrays, 48, 48 * 800, 2048), 1),
    Benchmark("Beyond the arrays, 100,000 blocks", partial(beyond_arrays, 100_000, 100_000, 8), 1),
    Benchmark("Beyond the arrays, 3 million stores", partial(beyond_arrays, 48, 3_000_000, 8), 1),
]
