"""How fast ptoc is, as ratios against ptoas and NumPy in the same run.

\b
kernels   the kernels in --bench and top-k against NumPy, and what the checks cost
ops       each op family against its NumPy call, at three sizes
untuned   16-bit floats, partial tiles, diverging cores, many blocks, deep nests, long runs
stages    parsing, each pass, checking and profiling through the API, at three sizes (--bench)
compile   `ptoc compile` and `ptoc-opt` against ptoas, as whole processes (--bench)
commands  `ptoc run`, `check` and `profile` against ptoas's compile alone (--bench)
models    the largest model kernels against ptoas (--cases)
memory    what `ptoc run` needs beyond its arrays

Times are by the wall clock, the least of a few tries, so use an idle machine. A section whose
folder is not given is left out. The exit status is 1 if a target is missed.
"""

import compileall
import gc
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import workloads

import ptoc
from ptoc import kernels
from ptoc.kernels.problems import TopKProblem
from ptoc.passes.pipeline import PASSES

KERNEL_LIMITS = {"add": 2.5, "softmax": 2.3, "transpose": 0.17, "gemm": 5}
PIPELINE = "pto-add-scratch,pto-double-buffer,pto-plan-memory,pto-insert-sync,pto-lower"
TRIES, PATIENCE = 7, 1.5
"""A measure is repeated until it has had this many tries, or this many seconds."""

# A child's peak starts at its parent's, so a small process stands between the two.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


class Usage(NamedTuple):
    seconds: float
    mebibytes: float


def clocked(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(*works):
    """The least time of each. They take turns, so that a busy spell slows them alike."""
    rounds = []
    while len(rounds) < TRIES and (len(rounds) < 2 or np.sum(rounds) < PATIENCE):
        rounds.append([clocked(work) for work in works])
    return np.min(rounds, axis=0)


def process(tool, *arguments):
    command = [sys.executable, "-Sc", _WATCHER, Path(sys.executable).with_name(tool), *arguments]
    tries = []
    while len(tries) < TRIES and sum(usage.seconds for usage in tries) < PATIENCE:
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if result.returncode:
            raise click.ClickException(f"{tool} failed on {arguments}:\n{result.stderr[:1000]}")
        tries.append(Usage(*map(float, result.stdout.split())))
    return min(tries)


def ptoas(path, arch="a3"):
    level = "level3" if "addr =" in path.read_text() else "level2"
    flags = "--enable-insert-sync", f"--pto-arch={arch}", f"--pto-level={level}"
    return process("ptoas", path, *flags).seconds


def launcher(job):
    return partial(ptoc.compile(job.text, job.arch)[job.blocks], *job.arguments)


@dataclass
class Benchmark:
    bench: Path | None
    cases: Path | None
    scratch: Path
    missed: bool = False

    def row(self, name, ours, theirs, against, limit=None, unit="ms"):
        scale, ratio = 1e3 if unit == "ms" else 1, ours / theirs
        verdict = "" if limit is None else f"{'met' if ratio <= limit else 'MISSED'} ({limit:g})"
        self.missed |= verdict.startswith("MISSED")
        figures = f"{ours * scale:9.1f} {unit:<3}{theirs * scale:9.1f} {against:<12}{ratio:7.3f}"
        print(f"{name:<46}{figures}  {verdict}".rstrip(), flush=True)

    def against_numpy(self, name, job, limit=None):
        self.row(name, *race(launcher(job), job.by_numpy), "NumPy", limit)

    def file(self, text):
        path = self.scratch / "kernel.pto"
        path.write_text(text)
        return path

    def large(self, *words):
        command = [sys.executable, self.bench / "large_kernel.py", *map(str, words)]
        return subprocess.check_output(command, text=True)

    def run_command(self, job, *outputs):
        """`ptoc run` from text and .npy files. It saves the arrays at the positions `outputs`."""
        options = ["--arch", job.arch, "--blocks", job.blocks]
        for position, value in enumerate(job.arguments):
            path = self.scratch / f"{position}.npy"
            if position in outputs:
                options += ["--out", f"arg{position}={path}:{value.size}"]
            elif isinstance(value, np.ndarray):
                np.save(path, value)
                options += ["--in", f"arg{position}={path}"]
            else:
                options += ["--in", f"arg{position}={value}"]
        return process("ptoc", "run", self.file(job.text), *options)

    def kernels(self):
        for name, limit in KERNEL_LIMITS.items() if self.bench else ():
            job = workloads.bench(self.bench, name)
            first, again = clocked(launch := launcher(job)), *race(launch)
            result = job.arguments[-1].copy()
            job.by_numpy()
            np.testing.assert_allclose(result, job.arguments[-1], rtol=1e-4)
            self.against_numpy(name, job, limit)
            self.row(f"{name}, first launch", first, again, "later ones")
        for dtype, mode in product(kernels.TOPK_K, ("manual", "auto")):
            problem, name = TopKProblem(dtype, 4800), f"top-k {dtype} {mode}"
            launch = partial(ptoc.compile(kernels.topk(mode, dtype))[48], *problem.arguments)
            ours, unchecked = race(launch, partial(launch, check=False))
            if not problem.holds(*problem.by_numpy()):
                raise click.ClickException(f"{name} gives a wrong result")
            self.row(name, ours, *race(problem.by_numpy), "NumPy", 0.5)
            self.row(f"{name}, checks", ours, unchecked, "unchecked", 1.2)

    def ops(self):
        small = workloads.repeated(workloads.FAMILIES["binary"], "f32", 1, 100_000, (8, 32))
        self.against_numpy("100,000 small ops on one core", small, 6)
        sizes = (1, 2000, (16, 32)), (48, 20, (16, 256)), (480, 4, (16, 256))
        for name, family in workloads.FAMILIES.items():
            for dtype, (blocks, trips, tile) in product(family.dtypes.split(), sizes):
                job = workloads.repeated(family, dtype, blocks, trips, tile)
                self.against_numpy(f"{name} {dtype}, {blocks} x {tile[0]}x{tile[1]}", job)

    def untuned(self):
        add = workloads.add
        for name, make in {
            "f32, 48 blocks": lambda: add(48, 100),
            "f16": lambda: add(48, 100, dtype="f16"),
            "bf16": lambda: add(48, 100, dtype="bf16"),
            "201 of 256 columns": lambda: add(48, 100, valid=201),
            "in place": lambda: add(48, 100, in_place=True),
            "blocks on 4 paths": lambda: add(48, 100, paths=4),
            "1,000 blocks": lambda: add(1000, 5),
            "10,000 blocks": lambda: add(10_000, 1, (4, 256)),
            "20 loops deep": lambda: add(48, 100, depth=20),
        }.items():
            self.against_numpy(f"add, {name}", make())
        self.against_numpy("scalar loads and stores, 40,000", workloads.scalar_copy(10_000))
        short, long = (add(1, trips, (1, 64)) for trips in (2500, 25_000))
        self.row(
            "add, 100,000 ops with GM on one core",
            *race(launcher(long), launcher(short)),
            "10,000 ops",
            12,
        )

    def stages(self):
        small, usual, large = (self.stage_times(self.large(n, "loop")) for n in (100, 1000, 10_000))
        for stage in usual:
            self.row(f"{stage}, 1,000 ops", usual[stage], small[stage], "100 ops")
            self.row(f"{stage}, 10,000 ops", large[stage], usual[stage], "1,000 ops")

    def stage_times(self, text):
        def stage(work):
            gc.collect()  # Of what the stage before it left.
            return clocked(work)

        times, module = {"parse": stage(partial(ptoc.parse, text))}, ptoc.parse(text)
        for each in PASSES:
            if each.name in PIPELINE:
                times[each.name] = stage(partial(each().run, module))
        kernel, arrays = ptoc.Kernel(module), [workloads.noise((512, 32)) for _ in range(3)]
        return times | {
            "print": stage(lambda: kernel.ir),
            "run": stage(lambda: kernel(*arrays, 2)),
            "check": stage(lambda: kernel.check(blocks=1, n=2)),
            "profile": stage(lambda: kernel.profile(2)),
        }

    def compile(self):
        path = self.bench / "softmax.pto"
        theirs = ptoas(path)
        self.row(
            "ptoc compile, softmax", process("ptoc", "compile", path).seconds, theirs, "ptoas", 2
        )
        self.row(
            "ptoc-opt, softmax", process("ptoc-opt", path, "-p", PIPELINE).seconds, theirs, "ptoas"
        )
        for shape, tiles in product(("loop", "straight", "loops"), ("fresh", "reuse")):
            path = self.file(self.large(1000, shape, tiles))
            ours, name = process("ptoc", "compile", path).seconds, f"{shape} {tiles}"
            limit = 0.1 if tiles == "fresh" else 1
            self.row(f"ptoc compile, 1,000 ops, {name}", ours, ptoas(path), "ptoas", limit)
            if tiles == "fresh":
                large = process("ptoc", "compile", self.file(self.large(10_000, shape, tiles)))
                self.row(f"ptoc compile, 10,000 ops, {name}", large.seconds, ours, "1,000 ops", 12)
                self.row("  its peak memory", large.mebibytes, 1024, "allowed", 1, "MiB")
        path = self.file(workloads.add(48, 1, depth=20).text)
        ours = process("ptoc", "compile", path).seconds
        self.row("ptoc compile, 20 loops deep", ours, ptoas(path), "ptoas")

    def commands(self):
        for name in workloads.BENCH:
            job, path = workloads.bench(self.bench, name), self.bench / f"{name}.pto"
            ours, theirs = self.run_command(job, len(job.arguments) - 1).seconds, ptoas(path)
            self.row(f"ptoc run, {name}", ours, theirs, "ptoas", 4)
            for command in ("check", "profile"):
                ours = process("ptoc", command, path, "--blocks", job.blocks).seconds
                self.row(f"ptoc {command}, {name}", ours, theirs, "ptoas")

    def models(self):
        index = json.loads((self.cases / "index.json").read_text())
        models = [c for c in index if c.get("model") and c["tier"] in ("vector", "cube")]
        models.sort(key=lambda case: (self.cases / case["file"]).stat().st_size)
        for case in [case for case in models if "ptoas" in case][:-4:-1]:
            path, arch = self.cases / case["file"], case["arch"]
            theirs = ptoas(self.file(str(ptoc.parse(path, arch))), arch)
            size = path.stat().st_size >> 10
            for command in ("compile", "check"):
                ours = process("ptoc", command, path, "--arch", arch).seconds
                self.row(f"ptoc {command}, model of {size} KiB", ours, theirs, "ptoas")

    def memory(self):
        add = workloads.add
        for name, make in {
            "48 blocks": lambda: add(48, 100),
            "arrays of 300 MiB": lambda: add(48, 800),
            "100,000 blocks": lambda: add(100_000, 1, (1, 256)),
            "48 blocks, 3 million stores": lambda: add(48, 62_500, (1, 8)),
            "1 block, 250,000 stores": lambda: add(1, 250_000, (1, 8)),
            "the same in place": lambda: add(1, 250_000, (1, 8), in_place=True),
        }.items():
            job = make()
            arrays = sum(np.asarray(value).nbytes for value in job.arguments) / 2**20
            beyond = self.run_command(job).mebibytes - arrays
            self.row(f"beyond the arrays, {name}", beyond, 300, "allowed", 1, "MiB")


NEEDS = {
    "kernels": None,
    "ops": None,
    "untuned": None,
    "stages": "bench",
    "compile": "bench",
    "commands": "bench",
    "models": "cases",
    "memory": None,
}
"""The sections, and the folder that each must have."""
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(NEEDS)))
@click.option("--bench", type=FOLDER, help="A folder of four kernels and large_kernel.py.")
@click.option("--cases", type=FOLDER, help="A folder of kernels with an index.json.")
def main(sections, **folders):
    possible = [section for section, need in NEEDS.items() if need is None or folders[need]]
    if lacking := [section for section in sections if section not in possible]:
        raise click.UsageError(f"{lacking[0]} needs --{NEEDS[lacking[0]]}")
    # An installed package is byte-compiled, even where Python may not write its caches.
    package = Path(ptoc.__file__).parent
    for folder in (package, *filter(Path.is_symlink, package.iterdir())):
        compileall.compile_dir(folder, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(**folders, scratch=Path(scratch))
        for section in sections or possible:
            print(f"== {section}")
            getattr(benchmark, section)()
    sys.exit(benchmark.missed)


if __name__ == "__main__":
    main()
