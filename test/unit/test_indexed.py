import numpy as np
import pytest
from numpy.testing import assert_array_equal
from staged import load, random, run, store, tile

import ptoc

INDICES = np.array([[4, 0, 4, 9, -1, 2, 6, 1]], np.int32)
"""The table has 6 rows, or in the element forms 6 elements."""

UNSIGNED = INDICES[0].astype(np.uint32)


def gather(table, indices, shape, attributes, arch="a3"):
    out = np.ones(shape, np.float32)
    op = f"pto.mgather ins(%table, %i : !table, !i) outs(%t : !t) {{{attributes}}}"
    tiles = {"i": tile("vec", "1x8xi32"), "t": tile("vec", "8x8xf32", "valid={}x{}".format(*shape))}
    run([load("at", "i"), op, store("t", "out")], arch, table=table, at=indices, out=out, **tiles)
    return out


def scatter(table, indices, values, attributes, arch="a3"):
    op = f"pto.mscatter ins(%t, %i : !t, !i) outs(%table : !table) {{{attributes}}}"
    valid = "valid={}x{}".format(*values.shape)
    tiles = {"i": tile("vec", "1x8xi32"), "t": tile("vec", "8x8xf32", valid)}
    run([load("at", "i"), load("x", "t"), op], arch, table=table, at=indices, x=values, **tiles)


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("beyond", ["clamp", "wrap", "zero"])
def test_gathers_by_row_and_by_element(arch, beyond):
    def expected(entries):
        if beyond == "wrap":
            return entries[UNSIGNED % 6]
        padded = np.concatenate([entries, entries[-1:] * (beyond == "clamp")])
        return padded[np.minimum(UNSIGNED, 6)]

    rows, elements = random((6, 9), np.float32)[:, :5], random((2, 4), np.float32)[:, :3]
    mode = f"gatherOob = #pto<gather_oob {beyond}>, coalesce = #pto<coalesce "
    assert_array_equal(gather(rows, INDICES, (8, 5), mode + "row>", arch), expected(rows))
    found = gather(elements, INDICES, (1, 8), mode + "elem>", arch)
    assert_array_equal(found[0], expected(elements.ravel()))


def test_an_unchecked_index_beyond_the_table_is_a_fault():
    table, by_row = random((6, 8), np.float32), "coalesce = #pto<coalesce row>"
    with pytest.raises(ptoc.KernelFault, match="index 9, but the table has 6 entries"):
        gather(table, INDICES, (8, 8), by_row)
    with pytest.raises(ptoc.KernelFault, match="index 9, but the table has 6 entries"):
        scatter(table, INDICES, random((8, 8), np.float32), by_row)


def test_rows_are_gathered_into_mat_by_indices_in_gm():
    table, out = random((40, 16), np.float16), np.zeros((16, 16), np.float16)
    indices = np.arange(31, 0, -2, dtype=np.int32)[None].copy()
    op = "pto.mgather ins(%table, %at : !table, !at) outs(%m : !m) {coalesce = #pto<coalesce row>}"
    run(
        [op, store("m", "out")],
        table=table,
        at=indices,
        out=out,
        m=tile("mat", "16x16xf16"),
        check=False,
    )
    assert_array_equal(out, table[indices[0]])


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(
    ("combine", "function"),
    [("none", lambda old, new: new), ("add", np.add), ("max", np.maximum), ("min", np.minimum)],
)
def test_scattered_rows_combine_in_order(arch, combine, function):
    table, values = random((6, 5), np.float32), random((8, 5), np.float32, seed=1)
    expected = table.copy()
    for index, row in zip(UNSIGNED, values, strict=True):
        if index < 6:
            expected[index] = function(expected[index], row)
    attributes = (
        "coalesce = #pto<coalesce row>, scatterOob = #pto<scatter_oob skip>, "
        f"scatterAtomicOp = #pto<scatter_atomic_op {combine}>"
    )
    scatter(table, INDICES, values, attributes, arch)
    assert_array_equal(table, expected)


def test_indices_of_the_same_shape_scatter_elements():
    table, values = np.zeros((2, 5), np.float32), np.arange(1, 9, dtype=np.float32)[None].copy()
    scatter(table, np.abs(INDICES), values, "")
    assert_array_equal(table, [[2, 8, 6, 0, 3], [0, 7, 0, 0, 4]])


def scatter_from_blocks(spacing, attributes="", arch="a3", step=1):
    """Block b writes b to the 8 elements from b * spacing."""
    table = np.full((1, 64), -1, np.int32)
    lines = [
        "%id = pto.get_block_idx",
        "%b = arith.trunci %id : i64 to i32",
        f"%spacing = arith.constant {spacing} : i32",
        f"%step = arith.constant {step} : i32",
        "%first = arith.muli %b, %spacing : i32",
        "pto.tci ins(%first : i32) outs(%i : !i)",
        "pto.tadds ins(%i, %b : !i, i32) outs(%t : !t)",
        "pto.tmuls ins(%i, %step : !i, i32) outs(%i : !i)",
        "pto.mscatter ins(%t, %i : !t, !i) outs(%table : !table) "
        f"{{coalesce = #pto<coalesce elem>{attributes}}}",
    ]
    run(lines, arch, 3, table=table, i=tile("vec", "1x8xi32"), t=tile("vec", "1x8xi32"))
    return table[0]


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_scatters_race_only_on_the_entries_that_they_share(arch):
    assert_array_equal(scatter_from_blocks(8, arch=arch)[:24], np.arange(24) + np.arange(24) // 8)
    with pytest.raises(ptoc.KernelFault, match=r"race: pto.mscatter .* bytes 28\.\.32"):
        scatter_from_blocks(7, arch=arch)
    summed = scatter_from_blocks(0, ", scatterAtomicOp = #pto<scatter_atomic_op add>", arch)
    assert_array_equal(summed[:8], 3 * np.arange(8) + 2)


def test_a_scatter_with_no_order_races_with_itself():
    with pytest.raises(ptoc.KernelFault, match=r"race: .* different values to one entry"):
        scatter_from_blocks(8, ", scatterConflict = #pto<scatter_conflict default>", "a5", step=0)


def test_elements_are_gathered_into_mat_by_a_wider_window_of_indices():
    table, out = random((4, 16), np.float16), np.zeros((16, 16), np.float16)
    indices = np.random.default_rng(0).integers(0, 64, (16, 24), np.int32)
    op = (
        "pto.mgather ins(%table, %at, %via : !table, !at, !via) outs(%m : !m) "
        "{coalesce = #pto<coalesce elem>}"
    )
    arrays = {"table": table, "at": indices, "via": out.copy(), "out": out}
    run([op, store("m", "out")], **arrays, m=tile("mat", "16x16xf16"), check=False)
    assert_array_equal(out, table.ravel()[indices[:, :16]])


@pytest.mark.parametrize("mode", ["elem>", "row>, gatherOob = #pto<gather_oob zero>"])
def test_some_gathers_into_mat_clear_the_rest_of_the_tile(mode):
    table, out = np.ones((4, 16), np.float16), np.full((16, 16), 7, np.float16)
    via, part = ["%via", "!via"] if mode == "elem>" else [], tile("mat", "16x16xf16", "valid=2x5")
    names, types = ", ".join(["%table", "%at", *via[:1]]), ", ".join(["!table", "!at", *via[1:]])
    lines = [
        load("out", "m"),
        f"%part = pto.subview %m[%c0, %c0] sizes [16, 16] valid [%c2, %c5] : !m -> {part}",
        f"pto.mgather ins({names} : {types}) outs(%part : {part})",
        f"{{coalesce = #pto<coalesce {mode}}}",
        store("m", "out"),
    ]
    operands = {"table": table, "at": np.zeros((2, 5), np.int32), "m": tile("mat", "16x16xf16")}
    run(lines, via=out.copy(), out=out, **operands, check=False)
    assert_array_equal(out, np.pad(np.ones((2, 5)), [(0, 14), (0, 11)]))
    if via:
        with pytest.raises(ptoc.KernelFault, match="its scratch holds 32"):
            run(lines, via=out[:2].copy(), out=out, **operands, check=False)
