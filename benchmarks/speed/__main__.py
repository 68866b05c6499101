"""How fast ptoc is, as ratios to NumPy and ptoas in the same run.

Each benchmark has a process of its own. Times are by the wall clock, the least of a few tries, so
use an idle machine. With no SECTION, the first three are run. The exit status is 1 if a target is
missed.
"""

import compileall
import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from launches import CLIFFS, LAUNCHES
from measures import Benchmark, Figures
from op_families import OPS
from processes import COMMANDS, COMPILING, MEMORY

import ptoc

SECTIONS = {
    "launches": LAUNCHES,
    "cliffs": CLIFFS,
    "compiling": COMPILING,
    "commands": COMMANDS,
    "memory": MEMORY,
    "ops": OPS,
}
BY_NAME = {each.name: each for section in SECTIONS.values() for each in section}


def meets_target(benchmark: Benchmark) -> bool:
    """Prints its row."""
    answer = subprocess.check_output([sys.executable, __file__, "--measure", benchmark.name])
    ours, theirs, against, first, unit = Figures(*json.loads(answer))
    is_met = benchmark.target is None or ours / theirs <= benchmark.target
    verdict = (
        f"{'met' if is_met else 'MISSED'} ({benchmark.target:.3g})" if benchmark.target else ""
    )
    figures = (
        f"{f'{first:.1f}' if first else '':>8}{ours:9.1f} {unit:<3}{theirs:9.1f} {against:<14}"
    )
    print(f"{benchmark.name:<47}{figures}{ours / theirs:6.3f}  {verdict}".rstrip(), flush=True)
    return is_met


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("-k", "word", default="", help="Only the benchmarks whose names have this.")
@click.option("--measure", hidden=True)
def main(sections, word, measure):
    if measure:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            return print(json.dumps(BY_NAME[measure].measure()))
    # An installed package is byte-compiled, even where Python may not write its caches.
    package = Path(ptoc.__file__).parent
    for folder in (package, *filter(Path.is_symlink, package.iterdir())):
        compileall.compile_dir(folder, quiet=1)
    print(f"{'':47}{'First':>8}{'Best':>9}{'Against':>13}{'Ratio':>21}")
    chosen = (each for section in sections or [*SECTIONS][:3] for each in SECTIONS[section])
    sys.exit(not all([meets_target(each) for each in chosen if word in each.name]))  # noqa: C419


main()
