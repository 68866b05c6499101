"""An op overwrites a tile only if it surely defines the whole valid region."""

import numpy as np
import pytest
from xdsl.traits import MemoryEffectKind, get_effects

import ptoc
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.target import A3

WRITE, UPDATE = EffectKind.WRITE, EffectKind.UPDATE

KERNEL = """
!t = !pto.tile_buf<vec, 8x64xf32, valid=?x?>
!big = !pto.tile_buf<vec, 8x64xf32>
!view = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<?x?xf32>
!l = !pto.tile_buf<left, 16x16xf32, valid=?x?, slayout=row_major>
!r = !pto.tile_buf<right, 16x16xf32, valid=?x?, slayout=col_major>
!c = !pto.tile_buf<acc, 16x16xf32, valid=?x?, blayout=col_major, slayout=row_major, fractal=1024>
func.func @f(%x: !pto.ptr<f32>, %n: index, %m: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %go = arith.cmpi ne, %n, %m : index
  %v = pto.make_tensor_view %x, shape = [%c8, %c64], strides = [%c64, %c1] : !view
  %t = pto.alloc_tile valid_row = %c8 valid_col = %n : !t
  BODY
  return
}"""


def window(sizes):
    return f"%w = pto.partition_view %v, offsets = [%c0, %c0], sizes = [{sizes}] : !view -> !part "


def load(sizes):
    return window(sizes) + "pto.tload ins(%w : !part) outs(%t : !t) "


def resize(cols):
    return f"pto.set_validshape %t, %c8, {cols} : !t "


def other(cols):
    return f"%u = pto.alloc_tile valid_row = %c8 valid_col = {cols} : !t "


def product(rows):
    return (
        f"%l = pto.alloc_tile valid_row = {rows} valid_col = %c8 : !l "
        "%r = pto.alloc_tile valid_row = %c8 valid_col = %m : !r "
        "%c = pto.alloc_tile valid_row = %n valid_col = %m : !c "
        "pto.tmatmul ins(%l, %r : !l, !r) outs(%c : !c)"
    )


QUERY = "%rows, %cols = pto.get_validshape %t : !t "
LOOP = "scf.for %i = %c0 to %m step %c1 {"
TAIL = "arith.minsi %m, %c8 : index "
MOVE = "pto.tmov ins(%u : !t) outs(%t : !t)"
CASES = {
    "one value": (load("%c8, %n"), WRITE),
    "another value": (load("%c8, %m"), UPDATE),
    "a narrow constant": (load("%c8, %c8"), UPDATE),
    "the whole shape": (load("%c8, %c64"), WRITE),
    "transposed": (load("%n, %c8"), WRITE),
    "queried": (QUERY + load("%rows, %cols"), WRITE),
    "resized just before": (resize("%m") + load("%c8, %m"), WRITE),
    "resized since": (resize("%m") + load("%c8, %n"), UPDATE),
    "resized since the query": (QUERY + resize("%m") + load("%rows, %cols"), UPDATE),
    "resized afterwards": (load("%c8, %n") + resize("%m"), WRITE),
    "perhaps resized": (f"scf.if %go {{ {resize('%m')} }}" + load("%c8, %n"), UPDATE),
    "perhaps resized, then queried": (
        f"scf.if %go {{ {resize('%m')} }}" + QUERY + load("%rows, %cols"),
        WRITE,
    ),
    "resized in the last iteration": (LOOP + load("%c8, %n") + resize("%m") + "}", UPDATE),
    "resized before the loop": (resize("%m") + LOOP + load("%c8, %m") + "}", WRITE),
    "computed twice": (f"%a = {TAIL} %b = {TAIL}" + resize("%a") + load("%c8, %b"), WRITE),
    "bounded": (f"%a = {TAIL}" + resize("%a") + load("%c8, %c8"), WRITE),
    "moved from its like": (other("%n") + MOVE, WRITE),
    "moved from another": (other("%m") + MOVE, UPDATE),
    "a product of its size": (product("%n"), WRITE),
    "a product of another": (product("%m"), UPDATE),
}


def last_op(body):
    module = ptoc.parse(KERNEL.replace("BODY", body))
    return [op for op in module.walk() if isinstance(op, PipeOp)][-1]


@pytest.mark.parametrize("name", CASES)
def test_whether_dst_is_overwritten(name):
    body, kind = CASES[name]
    op = last_op(body)
    assert dict(op.effects(A3))[op.dst] is kind


def test_xdsl_sees_the_effects():
    op = last_op(load("%c8, %n"))
    found = {(effect.kind, effect.value) for effect in get_effects(op)}
    assert found == {(MemoryEffectKind.READ, op.src), (MemoryEffectKind.WRITE, op.dst)}
    assert get_effects(last_op("pto.trap"))


def test_what_a_short_load_leaves_survives_a_tile_that_could_take_its_place():
    body = f"""%seven = arith.constant 7.0 : f32 %junk = arith.constant 99.0 : f32
      pto.texpands ins(%seven : f32) outs(%t : !t)
      %big = pto.alloc_tile : !big
      pto.texpands ins(%junk : f32) outs(%big : !big)
      %seen = pto.tgetval ins(%big, %c0 : !big, index) outs : f32
      {load("%c8, %m")} {window("%c8, %n").replace("%w", "%to")}
      pto.tstore ins(%t : !t) outs(%to : !part)"""
    # Each tile takes half of UB, and a third would have to share.
    text = KERNEL.replace("BODY", body).replace("8x64xf32", "8x3072xf32")
    x = np.ones((8, 64), "f4")
    ptoc.compile(text)(x, 64, 8)
    assert (x[:, :8] == 1).all() and (x[:, 8:] == 7).all()
    with pytest.raises(ptoc.CompileError, match="vec"):
        ptoc.compile(text.replace("8x3072xf32", "8x4096xf32"))
