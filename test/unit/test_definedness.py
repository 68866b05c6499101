"""`uninit`: stale, foreign and spoilt bytes are noticed, and harmless ones are not."""

import numpy as np
import pytest

import ptoc
import ptoc.language as pl
from ptoc.dialects.pto.op import Effect, EffectKind
from ptoc.dialects.pto.ops.reductions import TColSumOp

Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
ROW = pl.TileType([1, 64], pl.DT_FP32)


def rows(count=8):
    return np.arange(count, dtype="f4")[:, None].repeat(64, 1), np.zeros((count, 64), "f4")


def fault_of(launch, *arguments):
    with pytest.raises(ptoc.KernelFault) as caught:
        launch(*arguments)
    assert caught.value.kind == "uninit"
    return str(caught.value)


@pl.jit
def skips_a_load(x: Rows, y: Rows, skipped: int):
    for i in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
        tile = pl.make_tile(ROW)
        if i != skipped:
            pl.load(tile, x, [i, 0])
        pl.store(y, tile, [i, 0])


@pytest.mark.parametrize(("blocks", "skipped"), [(1, 2), (1, 11), (2, 9), (3, 10)])
def test_a_tile_made_afresh_does_not_keep_an_earlier_round(blocks, skipped):
    report = fault_of(skips_a_load[blocks], *rows(12), skipped)
    assert f"block {skipped % blocks}, iteration {skipped // blocks + 1} " in report
    x, y = rows(12)
    skips_a_load[blocks](x, y, -1)
    assert (x == y).all()


def test_a_tile_made_once_keeps_it():
    @pl.jit
    def repeats(x: Rows, y: Rows):
        tile = pl.make_tile(ROW)
        for i in pl.range(8):
            if i % 3 == 0:
                pl.load(tile, x, [i, 0])
            pl.store(y, tile, [i, 0])

    x, y = rows()
    repeats(x, y)
    assert y[:, 0].tolist() == [0, 0, 0, 3, 3, 3, 6, 6]


def test_half_of_a_fresh_tile_is_stale_in_an_inner_loop():
    @pl.jit
    def halves(x: Rows, y: Rows):
        for _ in pl.range(2):
            for i in pl.range(0, 8, 2):
                pair = pl.make_tile(pl.TileType([2, 64], pl.DT_FP32))
                pl.load(pair[0:1, :], x, [i, 0])
                if i < 6:
                    pl.load(pair[1:2, :], x, [i + 1, 0])
                pl.store(y, pair, [i, 0])

    assert "iteration 4 " in fault_of(halves, *rows())


@pytest.mark.parametrize(
    "test", [lambda v: v == 0.0, lambda v: v > 0.0, lambda v: v < -1.0, lambda v: v != v]
)
@pytest.mark.parametrize("derived", [False, True])
def test_an_unwritten_value_that_only_steers_a_branch(test, derived):
    @pl.jit
    def steered(y: Rows):
        tile = pl.make_tile(ROW)
        if derived:
            pl.add(tile, tile, tile)
        if test(tile[0, 3]):
            y[1, 0] = 0.0

    assert "which bytes of %y are written" in fault_of(steered, rows()[1])


def test_an_unwritten_scalar_that_decides_nothing_is_harmless():
    @pl.jit
    def speculates(y: Rows, use: int):
        value = pl.make_tile(ROW)[0, 0]
        y[0, 0] = 1.0 if use > 0 and value > 0 else 2.0

    speculates(y := rows()[1], 0)
    assert y[0, 0] == 2


def test_a_write_that_is_smaller_than_declared_is_noticed(monkeypatch):
    def claims_too_much(op, target):
        return iter([Effect(op.src, EffectKind.READ), Effect(op.dst, EffectKind.WRITE)])

    @pl.jit
    def sums(x: Rows, y: Rows, n: int):
        total = pl.make_tile(ROW)
        pl.expands(total, 7.0)
        tile = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32, valid_shape=[8, n]))
        pl.load(tile, x, [0, 0])
        pl.sum(total, tile, dim=1)
        pl.store(y, total, [0, 0])

    monkeypatch.setattr(TColSumOp, "effects", claims_too_much)
    sums(*rows(), 64)
    assert "total" in fault_of(sums, *rows(), 8)


SPOILT = """
!t = !pto.tile_buf<vec, 8x64xf32>
!col = !pto.tile_buf<vec, 8x1xf32, blayout=col_major>
!w = !pto.partition_tensor_view<8x64xf32>
func.func @k(%y: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1.0 : f32
  %low = arith.constant 0 : i64
  %middle = arith.constant 4096 : i64
  %high = arith.constant 188416 : i64
  %v = pto.make_tensor_view %y, shape = [%c8, %c64], strides = [%c64, %c1]
    : !pto.tensor_view<?x?xf32>
  %w = pto.partition_view %v, offsets = [%c0, %c0], sizes = [%c8, %c64]
    : !pto.tensor_view<?x?xf32> -> !w
  %a = pto.alloc_tile addr = %low : !t
  %col = pto.alloc_tile addr = %middle : !col
  %kept = pto.alloc_tile addr = %high : !t
  pto.texpands ins(%one : f32) outs(%a : !t)
  pto.trowmax ins(%a, %kept : !t, !t) outs(%col : !col)
  scf.for %i = %c0 to %c8 step %c1 {
    SCRATCH
    pto.texpands ins(%one : f32) outs(%kept : !t)
    %late = arith.cmpi ugt, %i, %c1 : index
    scf.if %late {
      SCRATCH
    }
    pto.tstore ins(%kept : !t) outs(%w : !w)
  }
  return
}
"""


@pytest.mark.parametrize(
    "line",
    [
        "pto.trowsum ins(%a, %kept : !t, !t) outs(%col : !col)",
        "pto.trowexpandmul ins(%a, %col : !t, !col) outs(%a : !t)",
    ],
)
def test_the_op_whose_scratch_spoilt_a_tile_is_named(line):
    report = fault_of(ptoc.compile(SPOILT.replace("SCRATCH", line)), rows()[1])
    assert f":28:7: note: {line.split()[0]} overwrote those bytes, as its scratch" in report
