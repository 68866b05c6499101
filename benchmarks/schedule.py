"""How good ptoc's schedules are in the timing model, beside ptoas's for the same kernels.

\b
streams  generated loops and the kernels in --bench, against the busiest pipe's total time
topk     the auto top-k kernel against the manual one, on 4800 rows
models   the model kernels in --cases: synchronisation against ptoas's, and --replan
fits     whatever ptoas places in --cases, ptoc places too

Times leave out the launch. The fitted start-up of a load makes MTE2 the limit of nearly every
stream, so --published, where the pipes are better matched, is the harder test.
The exit status is 1 if a target is missed.
"""

import getpass
import hashlib
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from runpy import run_path
from statistics import geometric_mean

import click
import numpy as np
from streams import stream
from xdsl.dialects.builtin import AnyFloat

import ptoc
from ptoc import kernels
from ptoc.costs import costs_of
from ptoc.diagnostics import PtocError
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.types import PtrType
from ptoc.dialects.registry import OLDER_SPELLINGS
from ptoc.interp.machine.values import NUMPY_TYPES
from ptoc.interp.timing import profile
from ptoc.interp.translate.program import Program
from ptoc.passes.cores.order_cores import OrderCoresPass
from ptoc.passes.pipeline import pipeline

CACHE = Path(tempfile.gettempdir(), f"ptoas-0.80-synced-{getpass.getuser()}")
GUESSES = list(product((1, 128), (128, 4096, 16), (16, 4, 1, 128), (0, 1)))
"""For indices in GM, extents, counts and other integers, in the order that they are tried."""


def official(text, arch="a3", entry=None):
    """The kernel as ptoas places and synchronises it."""
    if any(spelling in text for spelling in OLDER_SPELLINGS):
        text = str(ptoc.parse(text, arch))
    level = "level3" if "addr =" in text else "level2"
    flags = ["--enable-insert-sync", "--emit-pto-ir", f"--pto-arch={arch}", f"--pto-level={level}"]
    cached = CACHE / hashlib.sha256(repr((flags, text)).encode()).hexdigest()
    if not cached.exists():
        command = [Path(sys.executable).with_name("ptoas"), "-", *flags]
        result = subprocess.run(command, input=text, text=True, capture_output=True)
        if result.returncode:
            raise ptoc.CompileError(None, f"ptoas refuses it: {result.stderr.strip()[:200]}")
        CACHE.mkdir(0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=CACHE, delete=False) as draft:
            draft.write(result.stdout)
        Path(draft.name).replace(cached)
    return ptoc.compile(cached.read_text(), arch, "manual", entry)


def consumers(value):
    """The names of the ops that an integer reaches through arithmetic."""
    names, pending, seen = set(), [value], set()
    while pending:
        for user in {use.operation for use in pending.pop().uses} - seen:
            seen.add(user)
            names.add(user.name)
            pending += user.results if user.dialect_name() == "arith" else ()
    return names


def plausible_arguments(function, cores, index, extent, count, other):
    """For block 0 of `cores`. Floats are 1, and arrays of 32- or 64-bit integers hold `index`.

    An integer that reaches the shape of a view is an extent. Failing that, one that reaches a loop
    bound, a comparison or a valid shape is a count.
    """

    def choose(argument):
        name, type = argument.name_hint or "", argument.type
        if isinstance(type, PtrType):
            holds_indices = type.dtype.is_integer and type.dtype.size >= 4
            return np.full(1 << 22, index, NUMPY_TYPES[type.dtype]) if holds_indices else None
        if isinstance(type, AnyFloat):
            return 1.0
        if name.endswith(("block_idx", "block_num")):
            return cores if name.endswith("block_num") else 0
        reached = consumers(argument)
        if "pto.make_tensor_view" in reached:
            return extent
        counts = {"scf.for", "arith.cmpi", "pto.alloc_tile", "pto.set_validshape"}
        return count if reached & counts else other

    return [choose(argument) for argument in function.args]


def recorded_arguments(path):
    with np.load(path) as data:
        values = [data[f"in{i}"] for i in range(sum(key.startswith("in") for key in data))]
    return [value if value.ndim else value.item() for value in values]


def first_line(error):
    return str(error).splitlines()[0][:160]


@dataclass
class Benchmark:
    cases: Path | None
    bench: Path | None
    match: str
    every: int
    count: int
    published: bool
    verbose: bool
    missed: bool = False

    def target(self, claim, met):
        self.missed |= not met
        print(f"{'met   ' if met else 'MISSED'}  {claim}")

    def time(self, kernel, arguments=(), blocks=1):
        """The cycles after the launch, and those of the busiest pipe, and its name."""
        costs = costs_of(target_of(kernel.module))
        costs = costs.published() if self.published else costs
        result = profile(Program(kernel.function), arguments, blocks, costs)
        busiest = result.busy[result.bottleneck] * result.cycles
        return result.cycles - result.launch_cycles, busiest, result.bottleneck

    def public_cases(self, wanted):
        if self.cases is None:
            raise click.UsageError("this section needs --cases")
        index = json.loads((self.cases / "index.json").read_text())
        known = [c for c in index if "ptoas" in c and c["tier"] in ("vector", "cube")]
        for case in [c for c in known if wanted(c) and self.match in c["file"]][:: self.every]:
            yield case, (self.cases / case["file"]).read_text("utf-8")

    def streams(self):
        loops = {f"stream{seed}": stream(seed) for seed in range(self.count)}
        files = sorted(self.bench.glob("*.pto")) if self.bench else []
        ours, theirs = {}, {}
        print(f"{'kernel':<12}{'pipe':>5}{'limit':>10}{'ptoc':>9}{'ptoas':>9}")
        for name, text in (loops | {file.stem: file.read_text() for file in files}).items():
            if self.match in name:
                mine, other = self.time(ptoc.compile(text)), self.time(official(text))
                # Needless barriers keep a pipe busy, so both face the lower of the two totals.
                limit, pipe = min(mine[1:], other[1:])
                ours[name], theirs[name] = mine[0] / limit, other[0] / limit
                print(
                    f"{name:<12}{pipe:>5}{limit:>10,.0f}"
                    f"{ours[name] - 1:>+9.1%}{theirs[name] - 1:>+9.1%}"
                )
        if ours:
            mean, mean_theirs = (geometric_mean(side.values()) - 1 for side in (ours, theirs))
            worst, worst_theirs = (
                max(side.get(name, 1) for name in loops) - 1 for side in (ours, theirs)
            )
            self.target(f"mean {mean:+.1%}, at most 5% (ptoas {mean_theirs:+.1%})", mean <= 0.05)
            claim = f"worst stream {worst:+.1%}, at most 10% (ptoas {worst_theirs:+.1%})"
            self.target(claim, worst <= 0.1)

    def topk(self):
        for dtype in kernels.TOPK_K:
            auto, manual = (
                self.time(ptoc.compile(kernels.topk(mode, dtype)), [4800], 48)[0]
                for mode in ("auto", "manual")
            )
            theirs = self.time(official(kernels.topk("auto", dtype).read_text()), [4800], 48)[0]
            claim = (
                f"{dtype}: auto {auto:,.0f}, at most manual's {manual:,.0f} (ptoas {theirs:,.0f})"
            )
            self.target(claim, auto <= manual)

    def attention(self):
        example = run_path(str(Path(__file__).parents[1] / "examples/attention.py"))["attention"]
        q, out = np.zeros((8192, 128), np.float16), np.zeros((8192, 128), np.float32)
        for arch, blocks in ("a3", 16), ("a3", 24), ("a5", 32):
            kernel, arguments = example.on(arch).specialize(q, q, q, out)
            turns = example.on(arch).module().copy(arch)
            for each in pipeline():
                is_ours = isinstance(each, OrderCoresPass)
                (replace(each, split=False, overlap=False) if is_ours else each).run(turns)
            ours, slow = (
                k.profile(*arguments, blocks=blocks) for k in (kernel, ptoc.Kernel(turns))
            )
            # The 128 tiles of rows may not go evenly, and the slowest block is the one that counts.
            share = ours.busy[ours.bottleneck] * -(-128 // blocks) / (128 / blocks)
            claim = (
                f"{arch} on {blocks}: {ours.microseconds:.0f} us, {1 / share - 1:+.1%} over "
                f"{ours.bottleneck}, at most 15%; {slow.microseconds:.0f} us by turns, at least 2x"
            )
            self.target(claim, share * 1.15 >= 1 and slow.cycles >= 2 * ours.cycles)

    def model_arguments(self, case, kernel):
        """The recorded arguments, or else the first plausible ones that reach half of the ops."""
        if "data" in case:
            return recorded_arguments(self.cases / case["data"][0])
        target, problem = target_of(kernel.module), "most of it never runs"
        cores = target.cube_cores if case["tier"] == "cube" else target.vector_cores
        program = Program(kernel.function)
        ops = sum(isinstance(op, PipeOp) for op in program.walk())
        for guess in GUESSES:
            arguments = plausible_arguments(kernel.function, cores, *guess)
            try:
                if 2 * len({s.op for s in profile(program, arguments).timeline.spans}) >= ops:
                    return arguments
            except PtocError as error:
                problem = error.diagnostic.message
        raise ptoc.CompileError(None, f"no plausible arguments: {problem}")

    def models(self):
        synced, replanned, skipped, failed, same = {}, {}, {}, {}, {}
        for case, text in self.public_cases(lambda case: case.get("model")):
            name, arch, entry = Path(case["file"]).stem, case["arch"], case.get("entry")
            try:
                reference = official(text, arch, entry)
                arguments = self.model_arguments(case, reference)
                theirs = self.time(reference, arguments)[0]
            except PtocError as error:
                skipped[name] = first_line(error)
                continue
            try:
                module = ptoc.parse(text, arch)
                builds = [ptoc.compile(module, None, "auto", entry, r) for r in (False, True)]
                ours, afresh = (self.time(kernel, arguments)[0] for kernel in builds)
                if "data" in case:
                    same[name] = outputs(builds[0], arguments) == outputs(builds[1], arguments)
            except PtocError as error:
                failed[name] = first_line(error)
                continue
            synced[name], replanned[name] = ours / theirs, ours / afresh
            if self.verbose or ours > theirs * 1.03 or afresh > ours or same.get(name) is False:
                print(
                    f"{name:<72} ptoas {theirs:>10,.0f}  ptoc {ours / theirs - 1:+7.2%}  "
                    f"replan {ours / afresh:.4f}x{'' if same.get(name, True) else '  OTHER VALUES'}"
                )
        for kind, reasons in (("not timed", skipped), ("FAILED", failed)):
            for name, reason in reasons.items():
                print(f"{kind}: {name}: {reason}")
        self.target(f"{len(synced)} timed, {len(skipped)} not, {len(failed)} failed", not failed)
        if synced:
            mean, worst = geometric_mean(synced.values()), max(synced.values())
            self.target(f"time against ptoas's: mean {mean - 1:+.2%}, at most 0%", mean <= 1)
            self.target(f"time against ptoas's: worst {worst - 1:+.2%}, at most 3%", worst <= 1.03)
            mean, slower = (
                geometric_mean(replanned.values()),
                sum(r < 1 for r in replanned.values()),
            )
            self.target(f"replan: {mean:.3f} times faster, at least 1.06", mean >= 1.06)
            self.target(
                f"replan: {slower} slower, at worst {min(replanned.values()):.4f}x", not slower
            )
            claim = f"replan: equal bits from {sum(same.values())} of the {len(same)} with data"
            self.target(claim, all(same.values()))

    def fits(self):
        placed = refused = 0
        for case, text in self.public_cases(lambda case: case["expect"] == "ok"):
            if any("pto.alloc_" in line and "addr =" not in line for line in text.splitlines()):
                try:
                    ptoc.compile(text, case["arch"], case.get("mode"))
                    placed += 1
                except PtocError as error:
                    refused += 1
                    print(f"{case['file']}: {first_line(error)}")
        self.target(f"ptoc places {placed} of the {placed + refused} that ptoas does", not refused)


def outputs(kernel, arguments):
    values = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
    kernel(*values)
    return [value.tobytes() for value in values if isinstance(value, np.ndarray)]


SECTIONS = ["streams", "topk", "attention", "models", "fits"]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--cases", type=FOLDER, help="A folder of kernels with an index.json.")
@click.option("--bench", type=FOLDER, help="A folder of .pto kernels to time beside the streams.")
@click.option("-k", "match", default="", help="Only kernels whose name contains this.")
@click.option("--every", type=click.IntRange(min=1), default=1, help="Only every Nth case.")
@click.option("--count", type=click.IntRange(min=1), default=24, help="How many streams.")
@click.option("--published", is_flag=True, help="Use the published figures, with none fitted.")
@click.option(
    "-v", "verbose", is_flag=True, help="List the model kernels that meet the targets too."
)
def main(sections, **options):
    benchmark = Benchmark(**options)
    for section in sections or (SECTIONS if benchmark.cases else SECTIONS[:3]):
        print(f"== {section}")
        getattr(benchmark, section)()
    sys.exit(benchmark.missed)


if __name__ == "__main__":
    main()
