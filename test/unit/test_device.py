"""What the device gets wrong is reported in manual mode, and put right in auto mode."""

import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from chip_kernels import PRELUDE, SIGNATURE, arrays, expected, product, transfer
from chip_kernels import tile as chip_tile
from harness import DTYPES, Tile, kernel_text
from numpy.testing import assert_array_equal
from official import assert_accepted
from staged import NZ, ZN, load, move, random, run, store, tile

import ptoc
from ptoc.dialects.pto.bounded import Forks
from ptoc.passes.legalize.legalize import LegalizePass
from ptoc.passes.replan import ReplanPass

BY_COLUMN = "blayout=col_major"
FILL_PAD = "pto.tfillpad ins(%a : !a) outs(%b : !b)"
ROOT = Path(__file__).parents[2]


def repaired(body, why, arch="a3", **tiles):
    """Runs the ops in auto mode, once they have been reported in manual mode."""
    arrays = {n: (t.data.T if BY_COLUMN in t.extra else t.data).copy() for n, t in tiles.items()}
    text = kernel_text(body, tiles)
    with pytest.raises(ptoc.KernelFault, match=why) as caught:
        ptoc.compile(text, arch, "manual")(*(array.copy() for array in arrays.values()))
    assert caught.value.kind == "device"
    kernel = ptoc.compile(text, arch, "auto")
    kernel(*arrays.values())
    assert_accepted(kernel.ir, arch)
    return {n: array.T if BY_COLUMN in tiles[n].extra else array for n, array in arrays.items()}


def column(dtype=np.float32, seed=0):
    return Tile(random((32, 1), dtype, seed), (21, 1), BY_COLUMN)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_column_works_with_every_kind_of_elementwise_op(arch):
    a, b, mask = column(), column(seed=1), Tile(np.zeros((32, 32), np.uint8), (21, 1))
    body = """
        %two = arith.constant 2.0 : f32
        pto.tcmps ins(%a, %two {cmpMode = #pto<cmp gt>} : !a, f32) outs(%m : !m)
        pto.texpands ins(%two : f32) outs(%c : !c)
        pto.tmul ins(%a, %c : !a, !c) outs(%c : !c)
        pto.tabs ins(%c : !c) outs(%c : !c)
        pto.taxpy ins(%b, %two : !b, f32) outs(%c : !c)
        pto.tsel ins(%m, %c, %b : !m, !c, !b) outs(%c : !c)
        pto.tcvt ins(%c : !c) outs(%d : !d)
    """
    got = repaired(body, "row-major", arch, a=a, b=b, c=column(), d=column(np.int16), m=mask)
    expected = np.where(a.data > 2, np.abs(2 * a.data) + 2 * b.data, b.data)
    assert_array_equal(got["d"][:21], expected[:21])


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("pair", ["f32>i8", "bf16>ui8", "i8>f32", "i64>f16", "i32>i8", "f16>bf16"])
def test_a_conversion_in_steps_gives_what_one_step_would(pair, arch):
    src, dst = (DTYPES[name] for name in pair.split(">"))
    values = np.array([0.5, 1.5, 2.4999, -2.5, 126.5, 127.501, 255.5, 2049, -3000, 6e4, -0.6])
    data = np.resize(values.clip(-128, 127) if src is np.int8 else values, (2, 32)).astype(src)
    tiles = {"a": Tile(data), "b": Tile(np.zeros((2, 32), dst))}
    body = "pto.tcvt ins(%a {rmode = #pto<round_mode ROUND>} : !a) outs(%b : !b)"
    direct = [data.copy(), np.zeros((2, 32), dst)]
    ptoc.compile(kernel_text(body, tiles), arch, "manual")(*direct, check=False)
    assert_array_equal(repaired(body, "cannot convert", arch, **tiles)["b"], direct[1])


@pytest.mark.parametrize("mode", ["lt", "le", "gt", "ge"])
def test_i32_is_ordered(mode):
    a, b = (random((2, 64), np.int32, seed) for seed in range(2))
    body = f"pto.tcmp ins(%a, %b {{cmpMode = #pto<cmp {mode}>}} : !a, !b) outs(%m : !m)"
    mask = Tile(np.zeros((2, 32), np.uint8), (2, 8))
    got = repaired(body, "only for equality", a=Tile(a), b=Tile(b), m=mask)["m"]
    assert_array_equal(got[:, :8], np.packbits(getattr(a, f"__{mode}__")(b), 1, "little"))


def test_a_long_pitch_skips_no_repeat():
    a, b = Tile(random((4, 2048), np.float32), (4, 128)), Tile(np.zeros((4, 128), np.float32))
    got = repaired("pto.tabs ins(%a : !a) outs(%b : !b)", "skips whole repeats", a=a, b=b)
    assert_array_equal(got["b"], np.abs(a.data[:, :128]))


@pytest.mark.parametrize("cols", [1, 8])
def test_a_wide_tile_is_spread_along_rows(cols):
    a, s = Tile(random((4, 32), np.float32)), Tile(random((4, 16), np.float32, 1), (4, cols))
    got = repaired("pto.trowexpandmul ins(%a, %s : !a, !s) outs(%a : !a)", "block", a=a, s=s)
    assert_array_equal(got["a"], a.data * np.tile(s.data[:, :cols], 32 // cols))


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_a_subview_is_copied(dtype):
    a, b = Tile(random((8, 64), dtype)), Tile(np.zeros((4, 32), dtype))
    body = """
        %part = pto.subview %a[%one, %zero] sizes [4, 32] : !a -> !b
        pto.tmov ins(%part : !b) outs(%b : !b)
    """
    assert_array_equal(repaired(body, "parent's shape", a=a, b=b)["b"], a.data[1:5, :32])


def test_a_count_runs_down_and_leaves_the_next_op_whole():
    ids, a = Tile(np.zeros((1, 24), np.int32)), Tile(random((2, 64), np.float32))
    body = """
        %start = arith.constant 9 : i32
        pto.tci ins(%start : i32) outs(%ids : !ids) {descending = true}
        pto.tabs ins(%a : !a) outs(%a : !a)
    """
    assert_array_equal(repaired(body, "start", ids=ids, a=a)["ids"][0], 9 - np.arange(24))
    repaired(body.replace("true", "false"), "vector mask", ids=ids, a=a)


def test_a_bitcast_keeps_a_run_time_valid_shape():
    open = "!pto.tile_buf<vec, 2x8x{}, valid=?x?>".format
    body = f"""
        %t = pto.alloc_tile addr = %a.addr valid_row = %one valid_col = %a.cols : {open("f32")}
        %i = pto.bitcast %t : {open("f32")} -> {open("i32")}
        pto.tsub ins(%i, %i : {open("i32")}, {open("i32")}) outs(%i : {open("i32")})
    """
    got = repaired(body, "leaves unset", a=Tile(np.ones((2, 8), np.float32)))
    assert_array_equal(got["a"], [[0] * 8, [1] * 8])


def test_a_quantised_tile_can_be_read_again():
    scale = Tile(np.ones((8, 1), np.float32), None, BY_COLUMN)
    a, q = Tile(random((8, 32), np.float32)), Tile(np.zeros((8, 32), np.int8))
    body = """
        pto.tquant ins(%a, %s : !a, !s) outs(%q : !q) {quant_type = #pto<quant_type INT8_SYM>}
        pto.tabs ins(%a : !a) outs(%a : !a)
    """
    assert_array_equal(repaired(body, "read again", a=a, s=scale, q=q)["q"], a.data)


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(("mode", "padded"), [("manual", 5), ("auto", 8)])
def test_only_auto_mode_pads_the_rows_that_are_not_valid(mode, padded, arch):
    a, b = random((8, 16), np.float32), np.ones((8, 16), np.float32)
    tiles = {"a": Tile(a, (3, 8)), "b": Tile(b, (5, 16), "pad=1")}
    kernel = ptoc.compile(kernel_text(FILL_PAD, tiles), arch, mode)
    kernel(a, b)
    assert_array_equal(b[:padded], np.pad(a[:3, :8], [(0, padded - 3), (0, 8)]))
    assert (b[padded:] == 1).all()
    assert_accepted(kernel.ir, arch)


def test_a_result_with_fewer_valid_rows_than_its_source_is_padded():
    a = Tile(random((8, 16), np.float32), (6, 8))
    b = Tile(np.ones((8, 16), np.float32), (5, 16), "pad=1")
    got = repaired(FILL_PAD, "negative number of rows", "a5", a=a, b=b)["b"]
    assert_array_equal(got, np.pad(a.data[:6, :8], [(0, 2), (0, 8)]))


def test_padding_a_narrow_subview_would_cover_its_neighbours():
    a, b = np.ones((8, 8), np.float32), np.ones((8, 16), np.float32)
    part = "!pto.tile_buf<vec, 8x8xf32, pad=1>"
    body = f"""
        %part = pto.subview %b[%zero, %zero] sizes [8, 8] : !b -> {part}
        pto.tfillpad ins(%a : !a) outs(%part : {part})
    """
    with pytest.raises(ptoc.KernelFault, match="whole rows of the parent"):
        ptoc.compile(kernel_text(body, {"a": Tile(a), "b": Tile(b, None, "pad=1")}))(a, b)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_mask_down_the_columns_stays_within_its_result(arch):
    a, b = Tile(random((8, 16), np.float32)), Tile(np.zeros((4, 16), np.float32))
    body = 'pto.tgather ins(%a, {maskPattern = #pto.mask_pattern<P1010>} : !a, "col") outs(%b : !b)'
    assert_array_equal(repaired(body, "overruns", arch, a=a, b=b)["b"], a.data[1::2])


@pytest.mark.parametrize(
    ("arch", "dtype", "k", "why"),
    [
        ("a3", "f32", "0.5", "bits of k"),
        ("a3", "f32", "0.0", "beyond its end"),
        ("a3", "f16", None, "bits of k"),
        ("a5", "f32", "0.5", "must be unsigned"),
        ("a5", "i32", None, "must be unsigned"),
        ("a5", "ui16", None, "only for equality"),
        ("a5", "ui32", None, "numbers the rows"),
    ],
)
def test_greater_elements_are_listed(arch, dtype, k, why):
    data = (random((3, 128), np.float32) * 0.75).astype(np.int32 if "i" in dtype else np.float32)
    data, ks = data.astype(DTYPES[dtype]), np.resize([1, 0, -1], (1, 16)).astype(DTYPES[dtype])
    found = np.uint32 if arch == "a5" else np.int32
    at, counts = Tile(np.zeros((3, 64), found)), Tile(np.zeros((1, 8), found))
    given = f"%s : !a, {dtype}" if k else "%k : !a, !k"
    body = f"%s = arith.constant {k} : {dtype}\n" if k else ""
    body += f"pto.tgather ins(%a, {given}) outs(%at, %n : !at, !n) {{cmpMode = #pto<cmp gt>}}"
    got = repaired(body, why, arch, a=Tile(data, (3, 50)), k=Tile(ks), at=at, n=counts)
    for row in range(3):
        expected = 128 * row + np.flatnonzero(data[row, :50] > (float(k) if k else ks[0, row]))
        assert got["n"][0, row] == len(expected) * (4 if arch == "a5" else 1)
        assert_array_equal(got["at"][row, : len(expected)], expected)


def test_a_rewrite_that_has_no_room_is_reported():
    tiles = {"a": np.zeros((40, 960), np.float32), "b": np.zeros((40, 960), np.int8)}
    text = kernel_text(
        "pto.tcvt ins(%a : !a) outs(%b : !b)", {n: Tile(a) for n, a in tiles.items()}
    )
    with pytest.raises(ptoc.KernelFault, match="cannot convert"):
        ptoc.compile(text, mode="auto")(*tiles.values())


def test_a_transposed_array_is_loaded_and_a_column_is_stored_into_a_matrix():
    x, out = random((24, 8), np.float32).T, np.zeros((8, 4), np.float32)
    lines = [load("x", "t"), move("trowmax", "t", "c"), store("c", "out")]
    tiles = {"t": tile("vec", "8x24xf32"), "c": tile("vec", "8x1xf32", BY_COLUMN)}
    run(lines, x=x, out=out[:, :1], **tiles)
    assert_array_equal(out, np.pad(x.max(1, keepdims=True), [(0, 0), (0, 3)]))


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(("dtype", "layout"), [("f16", NZ), ("f32", ZN)])
def test_a_product_of_tails(dtype, layout, arch):
    a, b = random((20, 5), DTYPES[dtype]), random((5, 18), DTYPES[dtype], 1)
    a, out = a.T.copy().T if layout == ZN else a, np.zeros((20, 18), np.float32)
    tiles = {
        "ma": tile("mat", f"64x32x{dtype}", "valid=20x5", layout=layout),
        "mb": tile("mat", f"32x64x{dtype}", "valid=5x18"),
        "l": tile("left", f"64x32x{dtype}", "valid=20x5"),
        "r": tile("right", f"32x64x{dtype}", "valid=5x18"),
        "acc": tile("acc", "64x64xf32", "valid=20x18"),
    }
    lines = [load("a", "ma"), load("b", "mb"), move("tmov", "ma", "l"), move("tmov", "mb", "r")]
    lines += ["pto.tmatmul ins(%l, %r : !l, !r) outs(%acc : !acc)", store("acc", "out")]
    run(lines, arch, a=a, b=b, out=out, **tiles)
    assert_array_equal(out, a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize(
    ("arch", "top", "also", "is_right"),
    [("a3", 0, [], True), ("a3", 16, [], False), ("a5", 0, [], False)]
    + [("a3", 0, [store(name, "all")], False) for name in ("acc", "alias")],
)
def test_a_left_factor_at_another_pitch_spares_the_first_rows_on_a3(arch, top, also, is_right):
    m, k = (32, 16) if arch == "a3" else (16, 32)
    a, b = random((m, k), np.float16), random((k, 16), np.float16, 1)
    arrays = {"out": np.zeros((16, 16), np.float32), "all": np.zeros((m, 16), np.float32)}
    tiles = {
        "ma": tile("mat", "32x32xf16", f"valid={m}x{k}"),
        "mb": tile("mat", f"{k}x16xf16"),
        "l": tile("left", "32x32xf16", f"valid={m}x{k}"),
        "r": tile("right", f"{k}x16xf16"),
        **dict.fromkeys(["acc", "alias"], tile("acc", f"{m}x16xf32")),
    }
    part = tile("acc", "16x16xf32")
    lines = [load("a", "ma"), load("b", "mb"), move("tmov", "ma", "l"), move("tmov", "mb", "r")]
    lines += [
        "pto.tmatmul ins(%l, %r : !l, !r) outs(%acc : !acc)",
        f"%part = pto.subview %acc[%c{top}, %c0] sizes [16, 16] : !acc -> {part}",
        f"pto.tstore ins(%part : {part}) outs(%out : !out)",
    ]
    with nullcontext() if is_right else pytest.raises(ptoc.KernelFault, match="another pitch"):
        run(lines + also, arch, repairs="none", a=a, b=b, **arrays, **tiles)
        assert_array_equal(arrays["out"], a[:16].astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize("repairs", ["none", "failures"])
def test_what_a_tmp_of_the_compilers_would_spoil_is_always_repaired(repairs):
    out = np.zeros((1, 8), np.int32)
    count = "pto.tci ins(%five : i32) outs(%t : !t) {descending = true}"
    lines = ["%five = arith.constant 5 : i32", count, store("t", "out")]
    run(lines, repairs=repairs, out=out, t=tile("vec", "1x8xi32"))
    assert_array_equal(out[0], 5 - np.arange(8))


@pytest.mark.parametrize("repairs", ["none", "failures"])
def test_a_tmp_of_the_compilers_brings_no_other_repair(repairs):
    transpose = "pto.ttrans ins(%a : !a) outs(%b : !b)"
    x, columns = random((16, 16), np.float32), tile("vec", "16x16xf32", BY_COLUMN)
    lines = [load("x", "a"), transpose, store("b", "out")]
    with pytest.raises(ptoc.KernelFault, match="row-major"):
        run(lines, repairs=repairs, x=x, out=x.copy().T, a=tile("vec", "16x16xf32"), b=columns)


def test_a_row_sum_of_8_by_2048_fits_beside_its_result():
    x, out = random((8, 2048), np.float32), np.zeros((8, 2048), np.float32)
    lines = [load("x", "a"), move("tabs", "a", "b"), move("trowsum", "b", "s")]
    lines += ["pto.tadd ins(%a, %b : !a, !b) outs(%b : !b)"]
    lines += ["pto.trowexpandadd ins(%b, %s : !b, !s) outs(%b : !b)", store("b", "out")]
    whole = tile("vec", "8x2048xf32")
    run(lines, x=x, out=out, a=whole, b=whole, s=tile("vec", "8x1xf32", BY_COLUMN))
    assert_array_equal(out, x + np.abs(x) + np.abs(x).sum(1, keepdims=True))


@pytest.mark.parametrize("dst", ["a", "b"])
def test_only_the_author_divides_in_place(dst):
    x, out = random((8, 64), np.float32), np.zeros((8, 64), np.float32)
    divide = f"pto.tdivs ins(%a, %s : !a, f32) outs(%{dst} : !a)"
    lines = ["%s = arith.constant 7.0 : f32", load("x", "a"), divide, store(dst, "out")]
    run(lines, x=x, out=out, a=tile("vec", "8x64xf32"), b=tile("vec", "8x64xf32"))
    assert_array_equal(out, x * np.float32(1 / 7) if dst == "a" else x / np.float32(7))


def test_replanning_keeps_a_division_in_place():
    x = random((8, 64), np.float32)
    body = """
        %s = arith.constant 7.0 : f32
        %b = pto.alloc_tile addr = %a.addr : !a
        pto.tdivs ins(%a, %s : !a, f32) outs(%b : !a)
        pto.tstore ins(%b : !a) outs(%a.window : !pto.partition_tensor_view<8x64xf32>)
    """
    text = re.sub(r"pto.tstore ins\(%a.whole.*", "", kernel_text(body, {"a": Tile(x)}))
    ReplanPass().run(module := ptoc.parse(text))
    ptoc.compile(str(module))(got := x.copy())
    assert_array_equal(got, x * np.float32(1 / 7))


def phased(*steps):
    """Products and stores of one accumulator, with no flag between them."""
    drain = "pto.barrier <PIPE_ALL>"
    body = "%top = arith.constant 0 : index" + product("a5").split("pto.tmatmul")[0]
    body = body.replace("pto.tmov", f"{drain} pto.tmov") + drain
    for kind, phase in map(str.split, steps):
        if kind == "product":
            body += f"\npto.tmatmul{product('a5').split('pto.tmatmul')[1]}"
            body += f" {{accPhase = #pto<acc_phase {phase}>}}"
        else:
            given = f"{{stPhase = #pto<st_phase {phase}>}}"
            body += transfer("tstore", "%acc", chip_tile("acc"), "%out", attributes=given)
    text = f"func.func @kernel({SIGNATURE}) {{ {PRELUDE} {body} return }}"
    return ptoc.compile(text, "a5", "manual")


def test_phases_order_products_and_stores_with_no_flag():
    kernel = phased(*["product partial", "product final", "store partial", "store final"] * 2)
    a, b, out, *rest = arrays()
    kernel(a, b, out, *rest, 1)
    assert_array_equal(out[:32], expected(a, b, 32))
    assert kernel.profile(a, b, out, *rest, 1).cycles > 0
    assert not kernel.check().proved


@pytest.mark.parametrize(
    ("steps", "awaited"),
    [
        (["product partial", "store final"], "product"),
        (["product final", "store final", "store final"], "product"),
        (["product final", "store partial", "product final"], "store"),
    ],
)
def test_phases_that_do_not_match_hang(steps, awaited):
    with pytest.raises(ptoc.KernelFault, match=f"deadlock.*for ever for a {awaited}"):
        phased(*steps)(*arrays(), 1)


def test_a_print_follows_all_earlier_work_and_sees_the_scalar_cache(capsys):
    x = np.zeros((1, 8), np.float32)
    body = """
        %v = arith.constant 3.0 : f32
        pto.store %v, %a.gm[%one] : !pto.ptr<f32>, f32
        pto.tprint ins(%a.window : !pto.partition_tensor_view<1x8xf32>)
    """
    text = re.sub(r"pto.tstore.*", "pto.tprint ins(%a : !a)", kernel_text(body, {"a": Tile(x)}))
    text = text.replace("pto.barrier <PIPE_ALL>", "pto.tprint ins(%a : !a)", 1)
    kernel = ptoc.compile(text.replace("pto.barrier <PIPE_ALL>", ""), mode="manual")
    kernel(x)
    assert "0.0000   3.0000" in capsys.readouterr().out
    assert kernel.check(blocks=1).proved


def test_a_flag_of_id_0_cannot_be_held_across_an_op_that_uses_it():
    flag = "_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>]"
    body = f"pto.set{flag}\npto.trowexpand ins(%c : !c) outs(%t : !t)\npto.wait{flag}"
    tiles = {"c": column(), "t": Tile(np.zeros((32, 16), np.float32), (21, 16))}
    text, arrays = kernel_text(body, tiles), [t.data.ravel() for t in tiles.values()]
    ptoc.compile(text.replace("ID0", "ID1"))(*arrays)
    with pytest.raises(ptoc.KernelFault, match="already up"):
        ptoc.compile(text)(*arrays)


SHIPPED = [*(ROOT / "ptoc/kernels").glob("*.mlir"), *(ROOT / "examples").glob("*.mlir")]


@pytest.mark.parametrize("path", sorted(SHIPPED), ids=lambda path: path.name)
def test_a_shipped_kernel_is_legal_as_it_is(path):
    declared = re.search(r'pto.target_arch = "(\w+)"', path.read_text())
    for arch in [declared[1]] if declared else ["a3", "a5"]:
        module = ptoc.parse(path, arch)
        before = str(module)
        assert (LegalizePass().run(module), str(module)) == ([], before)


def test_a_predicate_is_asked_about_each_way_that_unknowns_can_go():
    forks = Forks()
    rows, same, other = (forks.integer(key, 0, 64) for key in "rro")

    def outcomes(predicate):
        return set(forks.outcomes(predicate))

    assert outcomes(lambda: rows > 255 or (rows + 15) // 16 != (same + 15) // 16) == {False}
    assert outcomes(lambda: rows > 16 and not rows > 16) == {False}
    assert outcomes(lambda: 0 <= 64 - rows <= 64) == {True}
    assert outcomes(lambda: max(1, rows // 2) * 8 <= 256) == {True}
    assert outcomes(lambda: rows == other) == outcomes(lambda: rows % 8) == {True, False}
