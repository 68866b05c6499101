"""The schedules that need more than each tile's own dependences, on random and chosen kernels."""

import random
import re

import numpy as np
import pytest
from chip_kernels import PRELUDE, tile
from random_kernels import RandomKernel

import ptoc
from ptoc.passes.proof.abstraction import Precision
from ptoc.passes.proof.fixed_point import FixedPoint
from ptoc.passes.proof.lowering import model_of
from ptoc.passes.proof.prover import prove
from ptoc.passes.unroll import UnrollPass

ROW = tile("vec", 1, 32).replace("f32>", "f32, valid=?x?>")
ORDERS = ("MTE3", "V"), ("V", "MTE3")
PART = "!pto.partition_tensor_view<?xf32>"


class TakingTurns(RandomKernel):
    """Starts with a loop whose branches follow a remainder of its index."""

    def block(self, length):
        if self.depth < 2 and not self.indices and self.chance(0.7):
            self.loop(
                self.branch, (self.random.choice([0, 1]), "%n", self.random.choice([1, 1, 2]))
            )
        super().block(length)

    def condition(self):
        if not self.indices:
            return super().condition()
        shifted = self.integer("addi", self.indices[-1], self.random.randrange(2))
        turn = self.integer("remui", shifted, self.random.choice([2, 2, 3, 4]))
        line = f"arith.cmpi eq, {turn}, {self.index(1)} : index"
        return self.define("c", line, lambda env: env[turn] == 1)


def test_unrolled_loops_are_faultless_and_exact(seeds=range(40)):
    unrolled = 0
    for seed in seeds:
        source = TakingTurns(random.Random(seed))
        if not UnrollPass().run(ptoc.parse(source.text)):
            continue  # Most are not, which is soon told.
        try:
            kernel = ptoc.compile(source.text)
        except ptoc.CompileError as error:
            assert "overflows" in str(error)
            continue
        unrolled += any("unrolled" in remark.message for remark in kernel.remarks)
        for n in 0, 1, 2, 3, 5:
            got, expected = source.arrays(1), source.arrays(1)
            kernel(*got, n, 2)
            source.run(*expected, n, 2)
            np.testing.assert_array_equal(got, expected)
    assert unrolled >= len(seeds) // 8


def increment(name, start, size, to=None):
    """Adds one to a stretch of `%x`, and stores it in the same place or at `to`."""
    windows = "".join(
        f"""%{name}.{end} = pto.partition_view %flat, offsets = [{at}], sizes = [{size}]
            : !pto.tensor_view<?xf32> -> {PART}\n"""
        for end, at in (("from", start), ("to", to or start))
    )
    return f"""{windows}
      %{name} = pto.alloc_tile valid_row = %c1 valid_col = {size} : {ROW}
      pto.tload ins(%{name}.from : {PART}) outs(%{name} : {ROW})
      pto.tadds ins(%{name}, %one : {ROW}, f32) outs(%{name} : {ROW})
      pto.tstore ins(%{name} : {ROW}) outs(%{name}.to : {PART})"""


def flat_kernel(body, replan=False):
    text = f"""
  func.func @kernel(%x: !pto.ptr<f32>, %n: index, %cols: index, %pitch: index) {{
    {PRELUDE}
    %flat = pto.make_tensor_view %x, shape = [%c4096], strides = [%c1] : !pto.tensor_view<?xf32>
    %end = arith.muli %n, %cols : index
    {body}
    return
  }}"""
    return ptoc.compile(text, replan=replan)


def rows(start, size, to=None):
    return f"""scf.for %i = %c0 to %n step %c1 {{
      %j = arith.addi %i, %c1 : index
      %at = arith.muli %i, %cols : index
      %next = arith.muli %cols, %j : index
      %apart = arith.muli %i, %pitch : index
      %less = arith.minsi %cols, %pitch : index
      %twice = arith.addi %cols, %cols : index
      {increment("t", start, size, to)}
    }}"""


@pytest.mark.parametrize(
    ("body", "are_apart"),
    [
        (rows("%at", "%cols"), True),
        (rows("%next", "%cols"), True),
        (rows("%at", "%less"), True),
        (rows("%apart", "%less"), True),
        (rows("%next", "%cols", to="%at"), True),
        (f"scf.for %at = %c0 to %end step %cols {{ {increment('t', '%at', '%cols')} }}", True),
        (rows("%at", "%cols", to="%next"), False),
        (rows("%apart", "%cols"), False),
        (rows("%at", "%twice"), False),
        (rows("%at", "%c16"), False),
    ],
    ids=range(10),
)
def test_windows_of_run_time_width(body, are_apart):
    kernel = flat_kernel(body)
    assert any("slots" in remark.message for remark in kernel.remarks) == are_apart
    assert not prove(kernel.function).obstacle
    for cols, pitch in (8, 16), (16, 8):
        kernel(x := np.zeros(4096, np.float32), 6, cols, pitch)  # A race would raise.
        assert x.any()


@pytest.mark.parametrize(("size", "start"), [("%cols", "%at"), ("%less", "%apart")])
def test_windows_that_are_made_to_meet_are_not_proved(size, start):
    text = flat_kernel(rows(start, size)).ir
    closer = re.sub(r"(%(?:at|apart)\w* = arith.muli \S+), %\w+", r"\1, %c1", text)
    kernel = ptoc.compile(closer, mode="manual")
    with pytest.raises(ptoc.KernelFault, match="race"):
        kernel(np.zeros(4096, np.float32), 6, 8, 8)
    assert prove(kernel.function).obstacle


def ping_pong(flip):
    return flat_kernel(f"""
    %true = arith.constant true
    scf.for %i = %c0 to %n step %c1 iter_args(%ping = %true) -> (i1) {{
      %at = arith.muli %i, %pitch : index
      scf.if %ping {{ {increment("a", "%at", "%cols")} }}
      else {{ {increment("b", "%at", "%cols")} }}
      %pong = {flip}
      scf.yield %pong : i1
    }}""")


def test_only_a_flag_that_takes_turns_is_unrolled():
    for flip, unrolls in ("xori %ping, %true : i1", True), ("cmpi ne, %i, %cols : index", False):
        kernel = ping_pong(f"arith.{flip}")
        assert any("unrolled 2" in remark.message for remark in kernel.remarks) == unrolls
        assert not prove(kernel.function).obstacle
        kernel(x := np.zeros(4096, np.float32), 5, 8, 8)
        assert x.tolist() == [1] * 40 + [0] * 4056


@pytest.mark.parametrize(("n", "failing"), [(9, 5), (9, 6), (5, 5)])
def test_reports_count_the_authors_iterations(n, failing):
    with pytest.raises(ptoc.KernelFault, match=f"iteration {failing} of the loop"):
        ping_pong("arith.xori %ping, %true : i1")(np.zeros(8 * failing - 8, np.float32), n, 8, 8)


def test_twins_in_exclusive_branches_share_in_manual_mode():
    big = "!pto.tile_buf<vec, 1x24064xf32>"

    def use(name, event):
        free, full = (f"[<PIPE_{a}>, <PIPE_{b}>, <EVENT_ID{event}>]" for a, b in ORDERS)
        return f"""
          %{name} = pto.alloc_tile : {big}
          pto.wait_flag{free}
          pto.texpands ins(%one : f32) outs(%{name} : {big})
          pto.set_flag{full}
          pto.wait_flag{full}
          %{name}.to = pto.partition_view %flat, offsets = [%at{event}], sizes = [%width]
            : !pto.tensor_view<?xf32> -> {PART}
          pto.tstore ins(%{name} : {big}) outs(%{name}.to : {PART})
          pto.set_flag{free}"""

    def each(verb):
        return "".join(f"pto.{verb}_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID{e}>]\n" for e in (1, 2))

    kernel = ptoc.compile(f"""
  func.func @kernel(%x: !pto.ptr<f32>, %size: index) {{
    {PRELUDE}
    %flat = pto.make_tensor_view %x, shape = [%size], strides = [%c1] : !pto.tensor_view<?xf32>
    %width = arith.constant 24064 : index
    {each("set")}
    scf.for %i = %c0 to %c8 step %c2 {{
      %at1 = arith.muli %i, %width : index
      %at2 = arith.addi %at1, %width : index
      %second = arith.cmpi eq, %i, %c2 : index
      scf.if %second {{ {use("a", 1)} {use("b", 2)} }} else {{ {use("c", 1)} {use("d", 2)} }}
    }}
    {each("wait")}
    return
  }}""")
    kernel(x := np.zeros(8 * 24064, np.float32), len(x))
    assert (x == 1).all()


HALVES = """
!whole = !pto.tile_buf<vec, 1x256xf32>
!half = !pto.tile_buf<vec, 1x128xf32>
!gm = !pto.partition_tensor_view<256xf32>
func.func @halves(%x: !pto.ptr<f32>, %at: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c256 = arith.constant 256 : index
  %one = arith.constant 1.0 : f32
  %view = pto.make_tensor_view %x, shape = [%c256], strides = [%c1] : !pto.tensor_view<?xf32>
  %all = pto.partition_view %view, offsets = [%c0], sizes = [%c256] : !pto.tensor_view<?xf32> -> !gm
  %t = pto.alloc_tile : !whole
  %low = pto.subview %t[%c0, %c0] sizes [1, 128] : !whole -> !half
  %high = pto.subview %t[%c0, %at] sizes [1, 128] : !whole -> !half
  pto.tload ins(%all : !gm) outs(%t : !whole)
  scf.for %i = %c0 to %c8 step %c1 {
    pto.tadds ins(%low, %one : !half, f32) outs(%low : !half)
    pto.tadds ins(%high, %one : !half, f32) outs(%high : !half)
  }
  pto.tstore ins(%t : !whole) outs(%all : !gm)
  return
}"""


def test_a_barrier_runs_only_if_its_subviews_overlap():
    kernel = ptoc.compile(HALVES)
    for at in 0, 120, 128:
        expected = np.zeros(256, np.float32)
        expected[:128] += 8
        expected[at : at + 128] += 8
        kernel(x := np.zeros(256, np.float32), at)  # A race would raise.
        assert x.tolist() == expected.tolist()
    assert kernel.profile(128).cycles < kernel.profile(120).cycles - 8 * 20
    assert kernel.check().proved
    weakened = ptoc.compile(kernel.ir.replace("slt, %at, %c128", "slt, %at, %c8"), mode="manual")
    assert not weakened.check().proved


def test_such_a_barrier_needs_no_second_attempt_at_a_proof():
    model = model_of(ptoc.compile(HALVES).function, {}, None)
    assert not [*FixedPoint(model, Precision.COARSE, 10_000).obstacles()]


def test_a_proof_that_outgrows_its_steps_is_tried_with_exact_values():
    assert not prove(ptoc.compile(TakingTurns(random.Random(347)).text).function).obstacle


def test_replanning_sees_that_loads_overlap_their_latencies():
    body = increment("t", "%at", "%cols").replace("alloc_tile", "alloc_tile addr = %base")
    loop = f"""%base = arith.constant 0 : i64
    scf.for %i = %c0 to %n step %c1 {{
      %at = arith.muli %i, %cols : index
      {body}
    }}"""
    kept, afresh = (flat_kernel(loop, replan=replan).profile(64, 8, 8) for replan in (False, True))
    assert afresh.cycles - afresh.launch_cycles < 0.6 * (kept.cycles - kept.launch_cycles)
