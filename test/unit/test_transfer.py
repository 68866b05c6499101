import numpy as np
import pytest
from harness import DTYPES
from numpy.testing import assert_array_equal
from staged import NZ, load, random, run, store, tile

import ptoc

ADD = "{atomicType = #pto<atomic_type atomic_add>}"


def through(source, staging, shape, arch="a3"):
    """What a tile holds after a load."""
    out = np.zeros(shape, source.dtype)
    run([load("x", "t"), store("t", "out")], arch, x=source, out=out, t=staging)
    return out


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_strided_window_fills_a_partial_tile(arch, dtype):
    x = random((9, 50), DTYPES[dtype])[:5, :19]
    assert_array_equal(through(x, tile("vec", f"8x32x{dtype}", "valid=5x19"), (5, 19), arch), x)


def test_a_change_of_type_keeps_the_bits():
    x, out = np.array([[np.nan, -0.0, np.inf, 1e-42] * 2], np.float32), np.zeros((1, 8), np.int32)
    run([load("x", "t"), store("t", "out")], x=x, out=out, t=tile("vec", "1x8xui32"))
    assert_array_equal(out, x.view(np.int32))


def test_outer_axes_of_an_nd_window_are_rows():
    x = random((2, 3, 2, 4, 20), np.float32)[:, :2, :, :3, :16]
    assert_array_equal(through(x, tile("vec", "24x16xf32"), (24, 16)), x.reshape(24, 16))


def test_outer_axes_of_a_dn_window_are_columns():
    x = random((3, 5, 16), np.float32).swapaxes(1, 2)
    staging = tile("vec", "16x15xf32", layout="blayout=col_major")
    assert_array_equal(through(x, staging, (16, 15)), np.hstack(x))


def test_an_nz_window_is_a_grid_of_boxes_both_ways():
    matrix = random((32, 48), np.float16)
    boxes = matrix.reshape(2, 16, 3, 16).transpose(2, 0, 1, 3)[None].copy()
    staging = tile("vec", "32x48xf16", layout=NZ)
    out = np.zeros_like(matrix)
    run([load("x", "t"), store("t", "out")], check=False, x=boxes, out=out, t=staging)
    assert_array_equal(out, matrix)
    assert_array_equal(through(boxes, staging, boxes.shape), boxes)


def test_a_boxed_tile_has_the_real_layout():
    x, raw = random((32, 16), np.float32), np.zeros((1, 512), np.float32)
    flat = tile("vec", "1x512xf32")
    lines = [
        "%zero = arith.constant 0 : i64",
        f"%boxed = pto.alloc_tile addr = %zero : {tile('vec', '32x16xf32', layout=NZ)}",
        f"%flat = pto.alloc_tile addr = %zero : {flat}",
        f"pto.tload ins(%x : !x) outs(%boxed : {tile('vec', '32x16xf32', layout=NZ)})",
        f"pto.tstore ins(%flat : {flat}) outs(%raw : !raw)",
    ]
    run(lines, check=False, x=x, raw=raw)
    assert_array_equal(raw.reshape(2, 32, 8), [x[:, :8], x[:, 8:]])


@pytest.mark.parametrize(
    ("dtype", "pad", "value"),
    [("f32", 1, 0), ("f32", 2, np.inf), ("f32", 3, -np.inf), ("i32", 3, -(2**31))],
)
def test_a_load_pads_to_the_next_block_and_no_further(dtype, pad, value):
    x, before = random((2, 5), DTYPES[dtype]), np.full((2, 16), 77, DTYPES[dtype])
    whole, part = (tile("vec", f"2x16x{dtype}", v, f"pad={pad}") for v in ("", "valid=2x5"))
    out = np.zeros_like(before)
    lines = [
        load("before", "t"),
        f"%part = pto.treshape %t : !t -> {part}",
        f"pto.tload ins(%x : !x) outs(%part : {part})",
        store("t", "out"),
    ]
    run(lines, x=x, before=before, out=out, t=whole)
    assert_array_equal(out, np.hstack([x, np.full((2, 3), value), before[:, 8:]]))


def test_a_small_window_leaves_the_rest_of_the_tile():
    x, before = random((3, 8), np.float32), random((4, 16), np.float32, seed=1)
    out, expected = np.zeros_like(before), before.copy()
    expected[:3, :8] = x
    lines = [load("before", "t"), load("x", "t"), store("t", "out")]
    run(lines, x=x, before=before, out=out, t=tile("vec", "4x16xf32"))
    assert_array_equal(out, expected)


def test_a_large_window_gives_only_its_corner():
    x = random((8, 32), np.float32)
    assert_array_equal(through(x, tile("vec", "4x16xf32"), (4, 16)), x[:4, :16])


def test_a_window_that_cannot_be_paired_is_a_fault():
    with pytest.raises(ptoc.KernelFault, match="cannot pair a window of 3x4x8 with 5x8"):
        through(random((3, 4, 8), np.float32), tile("vec", "5x8xf32"), (5, 8))


def test_an_empty_tile_stores_nothing():
    out = np.ones((4, 8), np.float32)
    run([store("t", "out")], out=out, t=tile("vec", "4x8xf32", "valid=0x8"))
    assert_array_equal(out, 1)


@pytest.mark.parametrize("dtype", ["i32", "f16", "bf16", "f32"])
def test_every_block_adds_to_one_window(dtype):
    x, out = random((2, 16), DTYPES[dtype]), np.ones((2, 16), DTYPES[dtype])
    run(
        [load("x", "t"), store("t", "out", ADD)],
        blocks=5,
        x=x,
        out=out,
        t=tile("vec", f"2x16x{dtype}"),
    )
    assert_array_equal(out, 1 + 5 * x.astype(np.float32))


def test_a_prefetch_checks_its_window_and_changes_no_result():
    x, out = random((4, 8), np.float32), np.zeros((4, 8), np.float32)
    prefetch = "pto.tprefetch ins(%x : !x) outs(%t : !t)"
    run([prefetch, load("x", "t"), store("t", "out")], x=x, out=out, t=tile("vec", "4x8xf32"))
    assert_array_equal(out, x)
    beyond = [
        "%v = pto.make_tensor_view %x.gm, shape = [%c8, %c8], strides = [%c8, %c1]"
        " : !pto.tensor_view<8x8xf32>",
        "%w = pto.partition_view %v, offsets = [%c4, %c0], sizes = [%c4, %c8]"
        " : !pto.tensor_view<8x8xf32>",
        prefetch.replace("%x", "%w"),
    ]
    with pytest.raises(ptoc.KernelFault, match="bounds"):
        run(beyond, x=x, t=tile("vec", "4x8xf32"))


def test_only_the_valid_part_of_a_subview_need_fit():
    def corner(row, then=""):
        lines = [
            load("x", "t"),
            f"%row = arith.addi %c{row}, %c0 : index",
            "%s = pto.subview %t[%row, %c0] sizes [8, 16] valid [%c2, %c16]",
            ": !t -> !pto.tile_buf<vec, 8x16xf32, valid=2x16, pad=1>",
            then.replace("!s", part := tile("vec", "8x16xf32", "valid=2x16", "pad=1")),
            f"pto.tstore ins(%s : {part}) outs(%y : !y)",
        ]
        run(lines, x=x, y=(y := np.zeros((2, 16), "f4")), t=tile("vec", "8x16xf32", "pad=1"))
        return y

    x = random((8, 16), np.float32)
    assert_array_equal(corner(6), x[6:])
    with pytest.raises(ptoc.KernelFault, match=r"takes 2x16 elements at \[7, 0\] of a 8x16"):
        corner(7)
    with pytest.raises(ptoc.KernelFault, match=r"writes 8x16 .* 2x16 where it lies within"):
        mask = "{maskPattern = #pto.mask_pattern<P1111>}"
        corner(6, f'pto.tscatter ins(%s, {mask} : !s, "row") outs(%s : !s)')
    assert_array_equal(corner(6, "pto.tfillpad ins(%s : !s) outs(%s : !s)"), x[6:])
