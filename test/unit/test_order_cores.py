"""Auto mode on kernels that are written as one sequential program for both kinds of core."""

import re
from dataclasses import replace
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from official import assert_accepted

import ptoc
import ptoc.language as pl
from ptoc.passes.cores.order_cores import OrderCoresPass
from ptoc.passes.pipeline import pipeline

T, F32, Space = 32, pl.DT_FP32, pl.MemorySpace
CUBE_SPACES = Space.Mat, Space.Mat, Space.Left, Space.Right, Space.Acc
Rows = pl.Tensor[[pl.DYNAMIC, T], F32]
on_both_targets = pytest.mark.parametrize("arch", ["a3", "a5"])
ATTENTION = run_path(str(Path(__file__).parents[2] / "examples/attention.py"))["attention"]


def tile(space=Space.Vec, shape=(T, T), dtype=F32):
    return pl.make_tile(pl.TileType(shape, dtype, space))


def product(x, row, w):
    a, b, left, right, acc = map(tile, CUBE_SPACES)
    pl.load(a, x, [row, 0])
    pl.load(b, w, [0, 0])
    pl.move(left, a)
    pl.move(right, b)
    pl.matmul(acc, left, right)
    return acc


def launch(kernel, arch, tiles=4, blocks=1):
    """Returns x @ w, the kernel's two arrays, and what the pass says that it did."""
    x, w = (np.random.default_rng(n).integers(-3, 4, (n * T, T)).astype("f4") for n in (tiles, 1))
    work, y = np.zeros((2, *x.shape), "f4")
    compiled, arguments = kernel.on(arch).specialize(x, w, work, y)
    compiled[blocks](*arguments)
    assert_accepted(compiled.ir, arch)
    (remark,) = (each.message for each in compiled.remarks if "ordered" in each.message)
    return x @ w, work, y, remark


@on_both_targets
def test_attention_at_ragged_lengths(arch):
    kernel = ATTENTION.on(arch)
    for queries, keys in (1, 1), (64, 128), (65, 129), (151, 127), (3, 700):
        rng = np.random.default_rng(keys)
        q, k, v = (rng.standard_normal((n, 128)).astype("f2") for n in (queries, keys, keys))
        kernel[2](q, k, v, out := np.zeros(q.shape, "f4"))
        weights = np.exp(q.astype("f8") @ k.T.astype("f8") * 128**-0.5)
        assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=1e-3)
    assert_accepted(kernel.ir, arch)


def taking_turns(module):
    """Compiled with the vector work on one core, and no stage ahead of another."""
    for each in pipeline():
        is_ours = isinstance(each, OrderCoresPass)
        (replace(each, split=False, overlap=False) if is_ours else each).run(module)
    return ptoc.Kernel(module)


@on_both_targets
def test_attention_keeps_its_bits_and_its_busiest_pipe_busy(arch):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, 128)).astype("f2") for n in (61, 8192, 8192))
    kernel, (out, expected) = ATTENTION.on(arch), np.zeros((2, *q.shape), "f4")
    fast, arguments = kernel.specialize(q, k, v, out)
    slow = taking_turns(kernel.module().copy(arch))
    assert fast.profile(*arguments).saturation > 0.87
    assert slow.profile(*arguments).cycles > 2 * fast.profile(*arguments).cycles
    for compiled, result in (fast, out), (slow, expected):
        compiled(q, k, v, result, 61, 900, 900, 61)
    assert_array_equal(out, expected)
    assert arch == "a3" or fast.check().proved  # test_proof.py has A3, which takes longer.


@on_both_targets
def test_stages_repeat_what_they_look_up_and_keep_what_a_tile_gave(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, pages: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32], y: Rows):
        for turn in pl.range(3):
            row = pages[turn] * T
            t, a, b, left, right, acc = map(tile, (Space.Vec, *CUBE_SPACES))
            pl.load(t, x, [row, 0])
            pl.move(a, t)
            pl.load(b, w, [0, 0])
            pl.move(left, a)
            pl.move(right, b)
            pl.matmul(acc, left, right)
            result = tile()
            pl.move(result, acc)
            pl.add(result, result, t[0, 1])
            pl.store(y, result, [row, 0])

    x, w = (np.random.default_rng(n).integers(-3, 4, (n * T, T)).astype("f4") for n in (3, 1))
    compiled, arguments = kernel.on(arch).specialize(x, w, np.int32([2, 0, 1]), y := 0 * x)
    compiled(*arguments)
    assert any("overlapped" in remark.message for remark in compiled.remarks)
    assert_array_equal(y, x @ w + x[::T, 1].repeat(T)[:, None])


@on_both_targets
def test_a_fault_in_a_late_stage_names_the_authors_iteration(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        for row in pl.range(0, x.shape[0], T):
            t, a, b, left, right, acc = map(tile, (Space.Vec, *CUBE_SPACES))
            pl.load(t, x, [row, 0])
            pl.move(a, t)
            pl.load(b, w, [row, 0])  # It has one tile alone.
            pl.move(left, a)
            pl.move(right, b)
            pl.matmul(acc, left, right)
            pl.store(y, acc, [row, 0])

    with pytest.raises(ptoc.KernelFault, match="iteration 2 of the loop"):
        launch(kernel, arch, tiles=6)


@on_both_targets
def test_a_producer_cannot_overflow_its_counter(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        for row in pl.range(0, x.shape[0], T):
            pl.store(work, product(x, row, w), [row, 0])
            t = tile()
            pl.load(t, work, [row, 0])
            pl.store(y, t, [row, 0])

    expected, _, y, _ = launch(kernel, arch, tiles=40)
    assert_array_equal(y, expected)


@on_both_targets
def test_the_vector_cores_share_the_rows_of_a_softmax(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        bias = tile(shape=(1, T))
        pl.load(bias, w, [0, 0])
        for row in pl.range(pl.get_block_idx() * T, x.shape[0], pl.get_block_num() * T):
            t, peak = tile(), tile(shape=(T, 1))
            pl.move(t, product(x, row, w))
            pl.expand_add(t, t, bias, dim=1)
            pl.store(work, t, [row, 0])
            pl.maximum(peak, t, dim=0)
            peaks = pl.reinterpret(peak, F32, [1, T])
            pl.add(peaks, peaks, 1)
            pl.expand_sub(t, t, peak)
            pl.store(y, t, [row, 0])

    plain, work, y, remark = launch(kernel, arch, tiles=7, blocks=2)
    assert "share the rows" in remark
    assert_array_equal(work - plain, np.broadcast_to(work[0] - plain[0], work.shape))
    assert_array_equal(y, work - work.max(1, keepdims=True) - 1)


@on_both_targets
def test_rows_are_not_shared_if_one_half_could_meet_the_other(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        t = tile()
        pl.move(t, product(x, 0, w))
        pl.store(work, t, [0, 0])
        shifted = tile()
        pl.load(shifted, work, [T // 2, 0])
        pl.store(y, shifted, [0, 0], atomic=pl.AtomicType.AtomicAdd)

    expected, _, y, remark = launch(kernel, arch)
    assert "one vector core" in remark
    assert_array_equal(y[: T // 2], expected[T // 2 : T])


@on_both_targets
def test_moves_beyond_the_flags_go_through_gm(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        for _ in pl.range(3):
            for row in range(0, 6 * T, T):
                t = tile()
                pl.move(t, product(x, row, w))
                pl.store(work, t, [row, 0])
                pl.store(y, product(work, row, w), [row, 0])

    expected, work, _, remark = launch(kernel, arch, tiles=6)
    assert "4 pipes, 2 moves through GM" in remark
    assert_array_equal(work, expected)


@on_both_targets
def test_a_move_may_convert(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        half = tile(dtype=pl.DT_FP16)
        pl.move(half, product(x, 0, w), relu_pre_mode="normal_relu")
        t = tile()
        pl.cast(t, half)
        pl.store(y, t, [0, 0])

    expected, _, y, _ = launch(kernel, arch, tiles=1)
    assert_array_equal(y, np.maximum(expected, 0))


def test_a_direct_move_may_change_what_a_pipe_brought():
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        t = tile()
        pl.move(t, product(x, 0, w))
        pl.store(work, t, [0, 0])
        pl.move(t, product(x, T, w), [0, 0])
        pl.store(y, t, [0, 0])

    expected, work, y, _ = launch(kernel, "a5", tiles=2)
    assert_array_equal([*work[:T], *y[:T]], expected)


def test_a_direct_move_keeps_the_rows_on_one_core():
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        t, bias = tile(), tile(shape=(1, T))
        pl.move(bias, product(x, 0, w), [0, 0])
        pl.load(t, x, [0, 0])
        pl.expand_mul(t, t, bias, dim=1)
        pl.store(y, t, [0, 0])

    assert "one vector core" in launch(kernel, "a5", tiles=1)[-1]


@on_both_targets
def test_a_vector_result_can_end_the_cubes_loop(arch):
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        row, goes_on = 0, True
        while goes_on:
            t = tile()
            pl.move(t, product(x, row, w))
            pl.store(y, t, [row, 0])
            pl.expands(t, row)
            goes_on = t[0, 0] < 2 * T
            row += T

    expected, _, y, _ = launch(kernel, arch, tiles=5)
    assert_array_equal(y[: 3 * T], expected[: 3 * T])
    assert not y[3 * T :].any()


def test_a_trap_stops_the_cube_too():
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        row = [0, 9 * T][x.shape[0] // T - 2]
        t = tile()
        pl.move(t, product(x, row, w))
        pl.store(y, t, [0, 0])

    with pytest.raises(ptoc.KernelFault, match="out of range for a list"):
        launch(kernel, "a3")


def test_a_hand_over_that_depends_on_the_subblock_is_refused():
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        for row in pl.range(pl.get_subblock_idx() * T, x.shape[0], 2 * T):
            t = tile()
            pl.move(t, product(x, row, w))
            pl.store(y, t, [row, 0])

    with pytest.raises(ptoc.CompileError, match="differs from core to core"):
        launch(kernel, "a3")


def test_two_vector_cores_cannot_make_one_plain_move():
    @pl.jit
    def kernel(x: Rows, w: Rows, work: Rows, y: Rows):
        t = tile()
        pl.load(t, x, [pl.get_subblock_idx() * T, 0])
        pl.move(tile(Space.Mat), t)

    with pytest.raises(ptoc.CompileError, match="each vector core has its own"):
        launch(kernel, "a5")


CALLS = """
func.func @entry(%p: !pto.ptr<f32>, %x: f32) {
  func.call @first(%p, %x) : (!pto.ptr<f32>, f32) -> ()
  func.call @second(%p) : (!pto.ptr<f32>) -> ()
  return
}
func.func private @first(%p: !pto.ptr<f32>, %x: f32)
    attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
  %c0 = arith.constant 0 : index
  pto.store %x, %p[%c0] : !pto.ptr<f32>, index, f32
  return
}
func.func private @second(%p: !pto.ptr<f32>)
    attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %c0 = arith.constant 0 : index
  %y = pto.load %p[%c0] : !pto.ptr<f32>, index -> f32
  %z = arith.addf %y, %y : f32
  pto.store %z, %p[%c0] : !pto.ptr<f32>, index, f32
  return
}"""


@on_both_targets
def test_calls_for_each_kind_of_core_keep_their_order(arch):
    kernel = ptoc.compile(CALLS, arch)
    kernel(p := np.zeros(1, "f4"), 3.0)
    assert p == 6
    assert_accepted(kernel.ir, arch)


def test_manual_mode_is_not_changed():
    with pytest.raises(ptoc.KernelFault, match="race"):
        ptoc.compile(CALLS, mode="manual")(np.zeros(1, "f4"), 3.0)


def test_a3_has_no_direct_move_to_l1():
    text = """func.func @k(%v: !pto.tile_buf<vec, 16x16xf32>, %m: !pto.tile_buf<mat, 16x16xf32>) {
      pto.tmov ins(%v : !pto.tile_buf<vec, 16x16xf32>) outs(%m : !pto.tile_buf<mat, 16x16xf32>)
      return
    }"""
    with pytest.raises(ptoc.CompileError, match="cannot copy vec to mat on A3"):
        ptoc.compile(text, mode="manual")


def test_the_authors_flags_get_their_base_in_auto_mode_only():
    text = """func.func @k() {
      pto.section.cube { pto.sync.set <PIPE_FIX>, 0 }
      pto.section.vector { pto.sync.wait <PIPE_MTE2>, 0 }
      return
    }"""
    assert_accepted(ptoc.compile(text).ir)
    with pytest.raises(ptoc.CompileError, match=re.escape("has no pto.set_ffts")):
        ptoc.compile(text, mode="manual")


def test_ptoas_accepts_a_while_in_the_only_section():
    @pl.jit
    def kernel(y: Rows):
        with pl.section_vector():
            row = 0
            while row < y.shape[0]:
                t = tile()
                pl.expands(t, 1.0)
                pl.store(y, t, [row, 0])
                row += T

    kernel(y := np.zeros((2 * T, T), "f4"))
    assert y.all()
    assert_accepted(kernel.ir)


def test_sections_may_be_empty():
    kernel = ptoc.compile("func.func @k() { pto.section.cube {} pto.section.vector {} return }")
    assert_accepted(ptoc.compile(kernel.ir).ir)
