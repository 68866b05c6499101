"""`check` as a proof: its three verdicts, and the arithmetic that it rests on."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from command_tools import SCALE, command, prepare
from hypothesis import given, settings
from hypothesis import strategies as st

import ptoc
import ptoc.kernels
import ptoc.language as pl
from ptoc import ops
from ptoc.dialects.module import target_named
from ptoc.ops.kernels.attention import attention
from ptoc.ops.kernels.matmul import matmul
from ptoc.ops.kernels.softmax import softmax
from ptoc.ops.plan import Plan
from ptoc.passes.proof import terms
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.prover import explain, prove
from ptoc.passes.proof.strided_intervals import exactly, tightened
from ptoc.passes.sync import insert_sync

ROOT = Path(__file__).parents[2]
Rows, ROW = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32], pl.TileType([1, 64], pl.DT_FP32)
MTE2, MTE3 = pl.PipeType.MTE2, pl.PipeType.MTE3


def order(first, then, wait_id=0):
    pl.system.sync_src(set_pipe=first, wait_pipe=then, event_id=0)
    pl.system.sync_dst(set_pipe=first, wait_pipe=then, event_id=wait_id)


@pl.jit
def ring_of_four(x: Rows, y: Rows):
    ring = pl.make_tile_group(type=pl.TileType([16, 64], pl.DT_FP32), addrs=0, depth=4)
    for row in pl.range(0, x.shape[0], 16):
        a = ring.next()
        pl.load(a, x, [row, 0])
        order(MTE2, MTE3)
        pl.store(y, a, [row, 0])


@pl.jit
def late_round(x: Rows, y: Rows):
    a = pl.make_tile(ROW, addr=0)
    for i in pl.range(x.shape[0]):
        pl.load(a, x, [i, 0])
        if i % 1000 != 999:
            order(MTE2, MTE3)
        pl.store(y, a, [i, 0])
        order(MTE3, MTE2)


@pl.jit
def block_32(x: Rows, y: Rows):
    block, a = pl.get_block_idx(), pl.make_tile(ROW, addr=0)
    pl.load(a, x, [block, 0])
    order(MTE2, MTE3, block // 32)
    pl.store(y, a, [block, 0])


@pl.jit
def two_branches(x: Rows, y: Rows):
    a = pl.make_tile(ROW, addr=0)
    if x.shape[0] > 64:
        pl.load(a, x, [0, 0])
    if y.shape[0] > 64:
        pl.load(a, x, [1, 0])
    order(MTE2, MTE3)


@pl.jit
def round_trip(x: Rows, y: Rows):
    a, b = pl.make_tile(ROW, addr=0), pl.make_tile(ROW, addr=256)
    pl.load(a, x, [0, 0])
    order(MTE2, MTE3)
    pl.store(y, a, [0, 0])
    pl.load(b, y, [0, 0])


@pl.jit
def strided_by_blocks(x: Rows, y: Rows):
    a = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32), addr=0)
    for row in pl.range(pl.get_block_idx() * 8, x.shape[0], pl.get_block_num() * 8):
        pl.load(a, x, [row, 0])
        order(MTE2, MTE3)
        pl.store(y, a, [row, 0])


@pl.jit
def rare_load(x: Rows, y: Rows, keys: pl.Tensor[[8], pl.DT_INT32]):
    a = pl.make_tile(ROW, addr=0)
    pl.load(a, x, [0, 0])
    if keys[5] != 4242 or keys[2] != -7:
        order(MTE2, MTE3)
    pl.store(y, a, [0, 0])


@pytest.mark.parametrize("blocks", ["", "--blocks 48"])
@pytest.mark.parametrize(
    ("kernel", "report"),
    [
        ("ring_of_four", "race.*iteration 5"),
        ("late_round", "race.*iteration 1000"),
        ("block_32", "deadlock.*(block 32|blocks 32)"),
        ("two_branches", "race.*is 65.* is 65"),
        ("round_trip", "race.*%y bytes 0"),
        ("strided_by_blocks", "race.*iteration 2"),
        ("rare_load", r"race.*%keys\[5\] is 4242"),
    ],
)
def test_the_search_is_led_to_a_rare_fault(kernel, report, blocks):
    found = command(f"ptoc check {__file__}:{kernel} {blocks}", status=1).stderr
    assert re.search(f"(?s){report}", found)


SHIPPED = [
    *sorted(ROOT.glob("ptoc/kernels/*.mlir")),
    *sorted(ROOT.glob("examples/*.mlir")),
    *(
        Path(f"{path}:{name}")
        for path in sorted(ROOT.glob("examples/*.py"))
        for name in re.findall(r"@pl\.jit.*\ndef (\w+)", path.read_text())
    ),
]


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.name)
def test_shipped_kernels_are_proved(file):
    command(f"ptoc check {file} --require-proof")


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_the_operators_are_proved(arch):
    plan = Plan(target_named(arch))
    x = plan.empty(ops.TensorDesc((9, 5000), "f4"))
    ops.topk(ops.transpose(ops.add(x, x)), 3)
    ops.topk(ops.cast(x, "f2"), 3000)
    kernels = {launch.launcher.kernel for launch in plan.launches}
    # One tiling of each tuned operator, as a search would compile them all.
    half, single = np.zeros((32, 32), "f2"), np.zeros((32, 32), "f4")
    tuned = (matmul, half, half, single, 128, 256, 512), (softmax, half, half, 64, False, 2048)
    tuned += ((attention, *np.zeros((4, 1, 32, 128), "f2"), 1.0, 128, 128),)
    kernels |= {each.kernel.on(arch).specialize(*given).kernel for each, *given in tuned}
    assert len(kernels) >= 9
    for kernel in kernels:
        assert not (obstacle := prove(kernel.function).obstacle), explain(obstacle)


def test_many_files_each_get_a_verdict_and_the_worst_status(tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)
    Path("racy.mlir").write_text(SQUARES.replace("cmpi eq", "cmpi ne"))
    Path("squares.mlir").write_text(SQUARES)
    Path("bad.mlir").write_text("nonsense")
    Path("good.mlir").write_text(ptoc.compile(SCALE).ir)
    check = "ptoc check --mode manual good.mlir squares.mlir"
    assert command(check).stdout.endswith("2 files: 1 proved, 1 not proved\n")
    command(f"{check} --require-proof", status=1)
    result = command(f"{check} bad.mlir racy.mlir", status=1)
    assert re.search(
        r"(?s)good.*squares.*bad.mlir: refused.*racy.mlir: @squares: 1 f", result.stdout
    )
    assert re.search(r"(?s)bad.mlir:1:1: error.*racy.mlir:9:5: error: race", result.stderr)
    reports = json.loads(command(f"{check} missing.mlir racy.mlir --json", status=2).stdout)
    assert [report["verdict"] for report in reports] == ["proved", "not proved", "error", "fault"]


def rows_by_block(stride):
    @pl.jit
    def copy(x: Rows, y: Rows):
        a = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32))
        for row in pl.range(pl.get_block_idx() * 8, x.shape[0], stride or pl.get_block_num() * 8):
            pl.load(a, x, [row, 0])
            pl.store(y, a, [row, 0])

    return copy


def test_the_verdict_says_which_launches_it_covers():
    assert "launch of any size" in str(rows_by_block(None).check())
    assert "assumes: no block touches" in str(rows_by_block(24 * 8).check())
    assert rows_by_block(24 * 8).check(blocks=24).proved
    with pytest.raises(ptoc.KernelFault, match=r"race.*block 24"):
        rows_by_block(24 * 8).check(blocks=25)
    with pytest.raises(ptoc.KernelFault, match=r"(?s)race.*the block count is 2"):
        rows_by_block(8).check()


SQUARES = """!tile = !pto.tile_buf<vec, 1x64xf32>
!window = !pto.partition_tensor_view<1x64xf32>
func.func @squares(%x: !window, %t: !tile, %n: index) {
  %two = arith.constant 2 : index
  %square = arith.muli %n, %n : index
  %never = arith.cmpi eq, %square, %two : index
  pto.tload ins(%x : !window) outs(%t : !tile)
  scf.if %never {
    pto.texp ins(%t : !tile) outs(%t : !tile)
  }
  return
}"""


def test_what_is_not_proved_names_its_ops_and_what_settles_it(tmp_path):
    (path := tmp_path / "squares.mlir").write_text(SQUARES)
    check = f"ptoc check {path} --mode manual"
    result = command(check)
    assert "@squares: not proved" in result.stdout
    assert re.search(r"(?s):9:5: warning: .*:7:3: note: pto.tload.*`--in n=N`", result.stderr)
    command(f"{check} --require-proof", status=1)
    assert "@squares: proved" in command(f"{check} --require-proof --in n=3").stdout
    (report,) = json.loads(command(f"{check} --json").stdout)
    assert (report["verdict"], report["obstacle"]["line"]) == ("not proved", 9)


def test_races_with_one_cure_are_one_finding(tmp_path):
    text = Path(ptoc.kernels.topk("manual", "f32")).read_text()
    (path := tmp_path / "topk.mlir").write_text(re.sub(".*<PIPE_V>, <PIPE_MTE3>.*", "", text))
    (report,) = json.loads(command(f"ptoc check {path} --json", status=1).stdout)
    (finding,) = report["findings"]
    assert (report["verdict"], finding["kind"]) == ("fault", "race")
    assert "<PIPE_V>, <PIPE_MTE3>" in finding["help"]


@pl.jit
def sometimes_reloads(x: Rows, y: Rows):
    a = pl.make_tile(ROW, addr=0)
    pl.load(a, x, [0, 0])
    if x.shape[0] == 777:
        pl.load(a, x, [1, 0])
        pl.store(y, a, [0, 0])


def test_no_cpp_comes_of_a_race_that_auto_mode_has_left(monkeypatch):
    monkeypatch.setattr(insert_sync, "_decide", lambda *_: ([], []))
    monkeypatch.setattr(
        "conftest.prove", lambda *_, **__: ptoc.passes.proof.prover.Proof(None, None)
    )
    with pytest.raises(ptoc.KernelFault, match="race"):
        _ = sometimes_reloads.cpp


RANGES = st.builds(
    lambda low, length, modulus, residue: tightened(low, low + length, modulus, residue),
    *(st.integers(-12, 12), st.integers(0, 20), st.integers(1, 6), st.integers(0, 5)),
).filter(bool)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(RANGES, RANGES, st.integers(-4, 4).filter(bool))
def test_ranges_hold_all_that_they_should(a, b, scale):
    def members(range):
        return set(range.members()) if range else set()

    ours, theirs = members(a), members(b)
    assert members(a.meet(b)) == ours & theirs
    assert members(a.join(b)) >= ours | theirs
    assert members(a.plus(b, scale)) >= {x + scale * y for x in ours for y in theirs}
    assert members(a.times(b)) >= {x * y for x in ours for y in theirs}
    assert members(a.solved(scale, 3)) == {x for x in range(-40, 40) if scale * x + 3 in ours}


FUNCTIONS = [
    (terms.Term.__add__, int.__add__),
    (terms.Term.__sub__, int.__sub__),
    (terms.Term.__mul__, int.__mul__),
    (terms.minimum, min),
    (terms.maximum, max),
    (terms.at_least, int.__ge__),
    (terms.equal, int.__eq__),
    (lambda a, b: terms.quotient(a, terms.maximum(b, terms.ONE)), lambda a, b: a // max(b, 1)),
    (lambda a, b: terms.remainder(a, terms.maximum(b, terms.ONE)), lambda a, b: a % max(b, 1)),
]


def test_facts_that_hold_at_a_point_go_on_holding_there(seeds=range(150)):
    for seed in seeds:
        rng = random.Random(seed)
        point = {terms.symbol(n): rng.randint(-9, 9) for n in range(3)}
        known = [(symbol.term, value) for symbol, value in point.items()]
        known += [(terms.constant(n), n) for n in rng.sample(range(-2, 9), 3)]
        for symbolic, concrete in rng.choices(FUNCTIONS, k=8):
            (a, x), (b, y) = rng.choices(known, k=2)
            known.append((symbolic(a, b), int(concrete(x, y))))

        def some_facts():
            facts = Constraints()
            for term, value in rng.sample(known, 4):  # noqa: B023
                low, high, modulus = (rng.choice([0, 0, 1, 3, 99]) for _ in range(3))  # noqa: B023
                facts = facts.assume(term, tightened(value - low, value + high, modulus + 1, value))
            return facts

        facts, (first, second, _) = some_facts(), point
        for derived in facts, facts.join(some_facts()), facts.only(first.symbols | second.symbols):
            assert all(derived.range(term).meet(exactly(value)) for term, value in known), seed
        term, value = rng.choice(known)
        assert facts.assign([(first, term)]).range(first.term).meet(exactly(value)), seed
        cases = facts.cases(term, 32)
        assert cases is None or value in {case.range(term).value for case in cases}, seed
