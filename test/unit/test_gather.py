"""Gathers and scatters within UB."""

import numpy as np
import pytest
from harness import DTYPES, Tile, run
from vector_data import assert_corner, blank, execute, sample

import ptoc

LANES = {
    "P0101": np.s_[0::2],
    "P1010": np.s_[1::2],
    "P0001": np.s_[0::4],
    "P0010": np.s_[1::4],
    "P0100": np.s_[2::4],
    "P1000": np.s_[3::4],
    "P1111": np.s_[:],
}


def masked(op, pattern, axis, src, dst):
    mask = f"{{maskPattern = #pto.mask_pattern<{pattern}>}}"
    body = f'pto.{op} ins(%src, {mask} : !src, "{axis}") outs(%dst : !dst)'
    return run(body, "a5", src=src, dst=dst)["dst"]


def indices(limit, shape, dtype="i32"):
    return np.random.default_rng(0).integers(limit, size=shape).astype(DTYPES[dtype])


@pytest.mark.parametrize("pattern", LANES)
@pytest.mark.parametrize("axis", ["row", "col"])
@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32"])
def test_masks_pick_and_spread_the_same_lanes(pattern, axis, dtype):
    lanes = (slice(None), LANES[pattern]) if axis == "row" else LANES[pattern]
    wide = sample(dtype, 0, (16, 160))
    kept = wide[:12, :128][lanes]
    narrow = blank(dtype, kept.shape, (16, kept.shape[1]))
    assert_corner(masked("tgather", pattern, axis, Tile(wide, (12, 128)), narrow), kept)

    spread = np.zeros_like(wide)
    spread[:12, :128][lanes] = kept
    got = masked("tscatter", pattern, axis, kept.copy(), blank(dtype, (12, 128), wide.shape))
    assert got.tobytes() == spread.tobytes()


@pytest.mark.parametrize(
    ("arch", "dtype", "index"), [("a3", "f32", "i32"), ("a3", "f16", "ui32"), ("a5", "i8", "i16")]
)
def test_indices_count_from_the_start_of_the_whole_tile(arch, dtype, index):
    src, chosen = sample(dtype, 0, (4, 64)), indices(256, (8, 32), index)
    ins = [Tile(src, (4, 40)), Tile(chosen, (5, 32))]
    (got,) = execute("tgather", ins, [blank(dtype, (5, 32), (8, 32))], arch)
    assert_corner(got, src.ravel()[chosen[:5]])


@pytest.mark.parametrize("op", ["tgather", "tscatter"])
@pytest.mark.parametrize("index", [-1, 64])
def test_an_index_outside_the_tile_is_a_fault(op, index):
    chosen = np.zeros((2, 32), np.int32)
    chosen[1, 7] = index
    with pytest.raises(ptoc.KernelFault, match=f"bounds.*element {index} of .* which has 64"):
        execute(op, [sample("f32", 0, (2, 32)), chosen], [blank("f32", None, (2, 32))])


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(("dtype", "index"), [("f32", "i32"), ("bf16", "i16"), ("i8", "ui16")])
def test_scatter_zeroes_dst_and_the_last_write_wins(arch, dtype, index):
    src, places = sample(dtype, 0, (4, 32)), indices(256, (4, 32), index)
    ins = [Tile(src, (3, 27)), Tile(places, (3, 27))]
    (got,) = execute("tscatter", ins, [blank(dtype, None, (8, 32))], arch)
    expected = np.zeros(256, src.dtype)
    for place, value in zip(places[:3, :27].flat, src[:3, :27].flat, strict=True):
        expected[place] = value
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(("mode", "compare"), [("gt", np.greater), ("eq", np.equal)])
@pytest.mark.parametrize("for_each_row", [False, True])
def test_compare_lists_the_positions_that_match(arch, mode, compare, for_each_row):
    src = sample("f32", 0, (3, 64))
    ks = np.array([[1, 0, -1, 9, 9, 9, 9, 9] if for_each_row else [1] * 8], np.float32)
    ins = [Tile(src, (3, 50)), ks if for_each_row else ("1.0", "f32")]
    outs = [blank("ui32", None, (3, 64)), blank("ui32", None, (1, 8))]
    attributes = f"{{cmpMode = #pto<cmp {mode}>, offset = 1000 : i32}}"
    positions, counts = execute("tgather", ins, outs, arch, attributes, check=False)
    found = [np.flatnonzero(compare(src[row, :50], ks[0, row])) for row in range(3)]
    assert_corner(
        counts, np.array([[len(columns) * (4 if arch == "a5" else 1) for columns in found]])
    )
    for row, columns in enumerate(found):
        assert_corner(positions[row], 1000 + 64 * row + columns)


def test_compare_faults_if_the_matches_do_not_fit():
    outs = [blank("ui32", None, (1, 8)), blank("ui32", None, (1, 8))]
    with pytest.raises(ptoc.KernelFault, match="32 matches in a row, but dst holds 8"):
        execute("tgather", [np.ones((1, 32), np.float32), ("1.0", "f32")], outs, check=False)


@pytest.mark.parametrize("dtype", ["i8", "f16", "f32"])
def test_gatherb_takes_a_block_for_each_offset(dtype):
    src = sample(dtype, 0, (4, 64))
    blocks, offsets = src.reshape(-1, 32 // src.itemsize), 32 * indices(src.nbytes // 32, (4, 8))
    dst = blank(dtype, (3, 43), (4, 64))
    (got,) = execute("tgatherb", [src, Tile(offsets, (3, 8))], [dst], "a3")
    assert_corner(got, blocks[offsets // 32].reshape(4, -1)[:3, :43])

    offsets[0, 0] = src.nbytes - 31
    with pytest.raises(ptoc.KernelFault, match=f"bounds.*byte {offsets[0, 0]} "):
        execute("tgatherb", [src, Tile(offsets, (3, 8))], [dst], "a3")


def test_each_block_indexes_its_own_tile():
    kernel = ptoc.compile("""
    !tile = !pto.tile_buf<vec, 1x32xi32>
    !view = !pto.tensor_view<?x?xi32>
    !row = !pto.partition_tensor_view<1x32xi32>
    func.func @invert_a_permutation(%p: !pto.ptr<i32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 32 : index
      %id = pto.get_block_idx
      %block = arith.index_cast %id : i64 to index
      %all = pto.make_tensor_view %p, shape = [%n, %n], strides = [%n, %c1] : !view
      %row = pto.partition_view %all, offsets = [%block, %c0], sizes = [%c1, %n] : !view -> !row
      %a = pto.alloc_tile : !tile
      %b = pto.alloc_tile : !tile
      %c = pto.alloc_tile : !tile
      pto.tload ins(%row : !row) outs(%a : !tile)
      pto.tgather ins(%a, %a : !tile, !tile) outs(%b : !tile)
      pto.tscatter ins(%a, %b : !tile, !tile) outs(%c : !tile)
      pto.tstore ins(%c : !tile) outs(%row : !row)
      return
    }""")
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(32), (32, 1)), axis=1)
    got = orders.astype(np.int32)
    kernel[32](got)
    np.testing.assert_array_equal(got, np.argsort(orders))
