"""Floats of 8 and 4 bits, and the MX formats, against NumPy and ml_dtypes."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from chip_kernels import PRELUDE, tile, transfer
from click.testing import CliRunner
from harness import Tile, run
from official import assert_accepted

import ptoc
from ptoc.tools.ptoc import main

E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16
E2M1, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
FP4, HIF8 = "!pto.f4E2M1x2", "!pto.hif8"


def spread(shape, low=-12, high=18, seed=0):
    rng = np.random.default_rng(seed)
    return np.ldexp(rng.uniform(-2, 2, shape), rng.integers(low, high, shape)).astype("f4")


def packed(values):
    codes = values.astype(E2M1).view("u1")
    return codes[:, ::2] | codes[:, 1::2] << 4


def convert(src, dst, attributes="", arch="a5"):
    return run(f"pto.tcvt ins(%a {attributes} : !a) outs(%b : !b)", arch, a=src, b=dst)["b"]


def zeros(shape, dtype):
    return Tile(np.zeros(shape, "u1"), dtype=dtype)


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
@pytest.mark.parametrize("saturation", ["ON", "OFF"])
def test_fp8_rounds_to_even_whatever_the_mode(dtype, saturation):
    x = spread((8, 64))
    x[0, :4] = np.inf, -np.inf, np.nan, 1.0625
    how = f"{{rmode = #pto<round_mode CEIL>, satmode = #pto<saturation_mode {saturation}>}}"
    limit = float(ml_dtypes.finfo(dtype).max) if saturation == "ON" else np.inf
    got = convert(x, np.zeros(x.shape, dtype), how)
    np.testing.assert_array_equal(
        got.astype("f4"), x.clip(-limit, limit).astype(dtype).astype("f4")
    )
    np.testing.assert_array_equal(convert(got, x), got.astype("f4"))


def test_hif8_has_its_published_values_and_rounds_ties_away():
    codes = np.arange(256, dtype="u1").reshape(4, 64)
    values = convert(Tile(codes, dtype=HIF8), np.zeros((4, 64), "f4")).ravel()
    known = {0: 0, 1: 2**-22, 8: 1, 9: 1.125, 0x10: 2, 0x18: 0.5, 0x6E: 2**15, 0x7E: 2**-15}
    assert {code: values[code] for code in known} == known
    assert values[0x6F] == np.inf and values[0xEF] == -np.inf and np.isnan(values[0x80])
    finite = np.unique(values[np.isfinite(values)])
    assert len(finite) == 253
    ties = np.resize((finite[1:] + finite[:-1]) / 2, (4, 64))
    away = np.resize(np.where(finite[1:] > 0, finite[1:], finite[:-1]), (4, 64))
    np.testing.assert_array_equal(values[convert(ties, zeros((4, 64), HIF8))], away)
    exact = convert(
        values.reshape(4, 64), zeros((4, 64), HIF8), "{satmode = #pto<saturation_mode OFF>}"
    )
    np.testing.assert_array_equal(exact, codes)


def test_fp4_packs_two_values_to_a_byte():
    x = (np.arange(-256, 256).reshape(8, 64) / 32).astype(BF16)
    got = convert(x, zeros((8, 32), FP4))
    np.testing.assert_array_equal(got, packed(x.astype("f4")))
    np.testing.assert_array_equal(convert(Tile(got, dtype=FP4), x), x.astype(E2M1).astype(BF16))


def test_a_cast_to_fp4_clears_the_rest_of_its_rows():
    dst = Tile(np.full((8, 32), 0xFF, "u1"), (4, 10), dtype=FP4)
    want = dst.data.copy()
    want[:4, :10], want[:4, 10:] = 0x22, 0
    np.testing.assert_array_equal(convert(Tile(np.ones((8, 64), BF16), (4, 20)), dst), want)


@pytest.mark.parametrize("mode, rounding", [("RINT", np.rint), ("FLOOR", np.floor)])
def test_e1m2_is_quarters_and_follows_the_mode(mode, rounding):
    x, dtype = (np.arange(-256, 256).reshape(8, 64) / 64).astype(BF16), "!pto.f4E1M2x2"
    codes = convert(x, zeros((8, 32), dtype), f"{{rmode = #pto<round_mode {mode}>}}")
    want = rounding(x.astype("f4") * 4).clip(-7, 7) / 4
    np.testing.assert_array_equal(convert(Tile(codes, dtype=dtype), x).astype("f4"), want)


def test_a3_has_none_of_them():
    with pytest.raises(ptoc.CompileError, match="cannot move f8E5M2 on A3"):
        convert(spread((8, 64)), np.zeros((8, 64), E5M2), arch="a3")
    with pytest.raises(ptoc.CompileError, match="on A3"):
        ptoc.parse(product_text(), "a3")


def quantise(x, dst, exp, spare, attributes):
    body = (
        "pto.tquant.mx ins(%x : !x) outs(%q, %e, %m, %s : !q, !e, !m, !s) "
        f"{{{attributes}}}\npto.texpands ins(%zero.x : {Tile(x).element}) outs(%m : !m)"
    )
    zero = f"%zero.x = arith.constant 0.0 : {Tile(x).element}\n"
    again = body.splitlines()[-1].replace("%m : !m", "%s : !s")
    tiles = run(f"{zero}{body}\n{again}", "a5", x=x, q=dst, e=exp, m=spare, s=spare)
    return tiles["q"], tiles["e"]


@pytest.mark.parametrize("rule", ["ocp", "nv"])
def test_quantising_rows_to_e4m3(rule):
    x = spread((8, 256), -3, 3) * spread((8, 1), -20, 20)
    x[0, :32], x[1, 0] = 0, 448 * 2**40
    peaks = np.abs(x).reshape(8, 8, 32).max(2).astype("f8").clip(1e-300)
    power = np.floor(np.log2(peaks)) - 8 if rule == "ocp" else np.ceil(np.log2(peaks / 448))
    power = power.clip(-127)
    attributes = (
        f"quant_type = #pto<quant_type MXFP8>, quantScaleAlg = #pto<quant_scale_alg {rule}>"
    )
    exp, spare = Tile(np.zeros((8, 32), "u1"), (8, 8)), np.zeros((8, 8), "f4")
    q, e = quantise(x, np.zeros(x.shape, "u1"), exp, spare, attributes)
    np.testing.assert_array_equal(e[:, :8], power + 127)
    want = (x / 2 ** power.repeat(32, 1)).clip(-448, 448).astype(E4M3)
    np.testing.assert_array_equal(q, want.view("u1"))


@pytest.mark.parametrize("interleave", [False, True])
def test_quantising_columns_to_e2m1(interleave):
    x = (spread((64, 64), -2, 2) * spread((1, 64), -20, 20)).astype(BF16)
    power = np.floor(np.log2(np.abs(x.astype("f8")).reshape(2, 32, 64).max(1))) - 2
    attributes = (
        "quant_type = #pto<quant_type MXFP4_E2M1>, grpAxis = #pto<mx_group_axis axis0>, "
        f"interleave = {str(interleave).lower()}"
    )
    want = power.T.reshape(1, 128) if interleave else power
    exp, spare = np.zeros(want.shape, "u1"), np.zeros((2, 64), BF16)
    q, e = quantise(x, zeros((64, 32), FP4), exp, spare, attributes)
    np.testing.assert_array_equal(e, want + 127)
    np.testing.assert_array_equal(q, packed(x.astype("f8") / 2 ** power.repeat(32, 0)))


def boxed(scales):
    """A line of scales for each row of lhs, or column of rhs, as the cube reads them."""
    return scales.reshape(len(scales) // 16, 16, -1, 2).swapaxes(1, 2).copy()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_move_boxes_exponents(axis):
    e = np.random.default_rng(0).integers(0, 255, (32, 32), "u1")
    zz = "!pto.tile_buf<vec, 32x32xui8, slayout=row_major>"
    body = f"""%at = arith.constant 1024 : i64
%far = arith.constant 4096 : i64
%zz = pto.alloc_tile addr = %at : {zz}
%t = pto.alloc_tile addr = %far : !e
pto.tmov ins(%e : !e, %t : !e) outs(%zz : {zz}) {{grpAxis = #pto<mx_group_axis axis{axis}>}}"""
    got = run(body, "a5", e=e, out=np.zeros_like(e))["out"]
    np.testing.assert_array_equal(got.ravel(), boxed(e if axis else e.T).ravel())


M, K, N, STEP = 32, 256, 64, 128
NZ, ZN = "blayout=col_major, slayout=row_major", "slayout=col_major"
ZZ, NN = "slayout=row_major, fractal=32", "blayout=col_major, slayout=col_major, fractal=32"


def product_text(dtype="f8E4M3FN", binding="before", scales_first=False):
    """c = a @ b.T, a step of k at a time and a block to each 32 rows of b."""
    per_byte, e8 = 2 if dtype == FP4 else 1, "!pto.f8E8M0"

    def fetch(name, shape, strides, layout, offsets, size, element, forms):
        view, window = f"!pto.tensor_view<?x?x{element}>", f"{size[0]}x{size[1]}x{element}"
        types = [f"!pto.tile_buf<{space}, {window}, {form}>" for space, form in forms]
        return (
            f"""
    %{name}.view = pto.make_tensor_view %{name}, shape = [%c{shape[0]}, %c{shape[1]}],
      strides = [%c{strides[0]}, %c{strides[1]}] {{layout = #pto.layout<{layout}>}} : {view}
    %{name}.part = pto.partition_view %{name}.view, offsets = [{offsets}],
      sizes = [%c{size[0]}, %c{size[1]}] : {view}
    %{name}1 = pto.alloc_tile : {types[0]}
    %{name}0 = pto.alloc_tile : {types[1]}
    pto.tload ins(%{name}.part : !pto.partition_tensor_view<{window}>)
      outs(%{name}1 : {types[0]})""",
            types,
        )

    pitch, groups = K // per_byte, K // 32
    parts = {
        "a": (
            (M, K),
            (pitch, 1),
            "nd",
            "%c0, %k",
            (M, STEP),
            dtype,
            [("mat", NZ), ("left", NZ)],
        ),
        "b": (
            (K, N),
            (1, pitch),
            "dn",
            "%k, %n",
            (STEP, 32),
            dtype,
            [("mat", ZN), ("right", ZN)],
        ),
        "sa": (
            (M, groups),
            (groups, 1),
            "mx_a_zz",
            "%c0, %g",
            (M, 4),
            e8,
            [("mat", ZZ), ("scaling", ZZ)],
        ),
        "sb": (
            (groups, N),
            (N, 1),
            "mx_b_nn",
            "%g, %n",
            (4, 32),
            e8,
            [("mat", NN), ("scaling", NN)],
        ),
    }
    loads, types = zip(*(fetch(name, *part) for name, part in parts.items()), strict=True)
    t = dict(zip(parts, types, strict=True))
    moves = [f"pto.tmov ins(%{x}1 : {t[x][0]}) outs(%{x}0 : {t[x][1]})" for x in parts]
    moves = moves[::-1] if scales_first else moves
    binds = [
        f"pto.tget_scale_addr ins(%{x}0 : {t[x][1]}) outs(%s{x}0 : {t['s' + x][1]})" for x in "ab"
    ]
    steps = {"before": binds + moves, "after": moves + binds, "none": moves}[binding]
    factors = "%a0, %sa0, %b0, %sb0 : ", ", ".join(t[x][1] for x in ("a", "sa", "b", "sb"))
    sizes = {0, 1, 2, 4, 32, M, N, K, STEP, pitch, groups, STEP // per_byte}
    lines = "\n".join
    return f"""
!acc = !pto.tile_buf<acc, 32x32xf32, {NZ}, fractal=1024>
func.func @product(%a: !pto.ptr<{dtype}>, %b: !pto.ptr<{dtype}>, %sa: !pto.ptr<{e8}>,
    %sb: !pto.ptr<{e8}>, %c: !pto.ptr<f32>) {{
  {lines(f"%c{size} = arith.constant {size} : index" for size in sizes)}
  %block = pto.get_block_idx
  %index = arith.index_cast %block : i64 to index
  %n = arith.muli %index, %c32 : index
  %acc = pto.alloc_tile : !acc
  scf.for %i = %c0 to %c2 step %c1 {{
    %k = arith.muli %i, %c{STEP // per_byte} : index
    %g = arith.muli %i, %c4 : index
    {lines([*loads, *steps])}
    %first = arith.cmpi eq, %i, %c0 : index
    scf.if %first {{
      pto.tmatmul.mx ins({factors[0]}{factors[1]}) outs(%acc : !acc)
    }} else {{
      pto.tmatmul.mx.acc ins(%acc, {factors[0]}!acc, {factors[1]}) outs(%acc : !acc)
    }}
  }}
  %c.view = pto.make_tensor_view %c, shape = [%c{M}, %c{N}], strides = [%c{N}, %c1]
    : !pto.tensor_view<?x?xf32>
  %c.part = pto.partition_view %c.view, offsets = [%c0, %n], sizes = [%c32, %c32]
    : !pto.tensor_view<?x?xf32>
  pto.tstore ins(%acc : !acc) outs(%c.part : !pto.partition_tensor_view<32x32xf32>)
  return
}}"""


def check_product(kernel, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-6, 6, (rows, K)).astype(dtype) for rows in (M, N))
    sa, sb = (rng.integers(124, 130, (rows, K // 32), "u1").view(E8M0) for rows in (M, N))
    c, stored = np.zeros((M, N), "f4"), packed if dtype is E2M1 else np.asarray
    kernel[2](stored(a), stored(b), boxed(sa), boxed(sb), c)
    a, b = (x.astype("f8") * s.astype("f8").repeat(32, 1) for x, s in ((a, sa), (b, sb)))
    np.testing.assert_allclose(c, a @ b.T, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("name, dtype", [("f8E4M3FN", E4M3), ("f8E5M2", E5M2), (FP4, E2M1)])
def test_a_scaled_product(name, dtype):
    kernel = ptoc.compile(product_text(name), arch="a5")
    check_product(kernel, dtype)
    assert_accepted(kernel.ir, "a5")


@pytest.mark.parametrize("binding", ["before", "after", "none"])
@pytest.mark.parametrize("scales_first", [False, True])
def test_scales_end_up_beside_their_operands(binding, scales_first):
    text = product_text(binding=binding, scales_first=scales_first)
    check_product(ptoc.compile(text, arch="a5"), E4M3)


def test_scales_at_another_address_are_a_fault():
    one_slot = product_text().replace("}\n  %c.view", "} {pto.slots = 1}\n  %c.view")
    ir = ptoc.compile(one_slot, arch="a5").ir
    placed = "\n".join(line for line in ir.splitlines() if "tget_scale_addr" not in line)
    check_product(ptoc.compile(placed, arch="a5"), E4M3)
    far = r"%far = arith.constant 512 : i64\n\1%far"
    moved = re.sub(r"(%sa0 = pto.alloc_tile addr = )\S+", far, placed)
    with pytest.raises(ptoc.KernelFault, match="reads the scales of %a0 at 0, but %sa0 is at 512"):
        check_product(ptoc.compile(moved, arch="a5"), E4M3)


def test_an_accumulator_is_quantised_on_its_way_out():
    name, dtype = "f8E4M3FN", E4M3
    scale = int(np.float32(0.25).view("u4"))
    text = product_text().replace("%c: !pto.ptr<f32>", f"%c: !pto.ptr<{name}>")
    text = text.replace("?x?xf32", f"?x?x{name}").replace("view<32x32xf32", f"view<32x32x{name}")
    text = text.replace(
        "pto.tstore ins(%acc : !acc",
        f"%q = arith.constant {scale} : i64\npto.tstore ins(%acc : !acc, %q : i64",
    )
    a, b = (spread((rows, K), 0, 4, seed=rows).round().astype(E4M3) for rows in (M, N))
    ones, c = np.full(N * K // 32, 127, "u1"), np.zeros((M, N), dtype)
    ptoc.compile(text, arch="a5")[2](a, b, ones, ones, c)
    want = (a.astype("f4") @ b.astype("f4").T / 4).clip(-448, 448).astype(dtype)
    np.testing.assert_array_equal(c.view("u1"), want.view("u1"))


def test_the_command_reads_and_saves_fp8_as_its_bits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("product.pto").write_text(product_text("f8E5M2"))
    b = np.full((N, K), 2, E5M2).view("u1")
    np.savez("in.npz", b=b, sa=np.ones(M * K // 32, E8M0), sb=np.ones(N * K // 32, E8M0))
    np.ones((M, K), E5M2).tofile("a.bin")
    given = "--in a=a.bin --in b=in.npz --in sa=in.npz --in sb=in.npz --expect b=in.npz"
    command = f"run product.pto --arch a5 --blocks 2 {given} --out a=a.npy --out c=c.npy:{M}x{N}"
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0, result.output
    assert (np.load("c.npy") == 2 * K).all() and (np.load("a.npy").view(E5M2) == 1).all()


def test_4_bit_values_are_inserted_into_mat():
    """A product with the identity shows the bytes that arrive."""
    pairs, mat = f"!pto.tile_buf<vec, 32x32x{FP4}, {NZ}>", tile("mat", 32, 128, FP4)
    left, right = (tile(space, dtype="i8", arch="a5") for space in ("left", "right"))
    flat, boxed, acc = tile("vec", dtype="i8"), tile("mat", dtype="i8"), tile("acc", dtype="i32")
    text = f"""
    func.func @insert(%x: !pto.ptr<i8>, %eye: !pto.ptr<i8>, %y: !pto.ptr<i32>) {{
      {PRELUDE}
      %c64 = arith.constant 64 : index
      {" ".join(f"%at{n} = arith.constant {1024 * n} : i64" for n in range(3))}
      pto.section.vector {{
        %flat = pto.alloc_tile addr = %at1 : {flat}
        %pairs = pto.alloc_tile addr = %at1 : {pairs}
        %mat = pto.alloc_tile addr = %at0 : {mat}
        {transfer("tload", "%flat", flat, "%x")}
        pto.tinsert ins(%pairs, %c0, %c64 : {pairs}, index, index) outs(%mat : {mat})
        pto.set_intra_block <PIPE_MTE3>, 0
      }}
      pto.section.cube {{
        %a = pto.alloc_tile addr = %at1 : {boxed}
        %b = pto.alloc_tile addr = %at2 : {boxed}
        %l = pto.alloc_tile addr = %at0 : {left}
        %r = pto.alloc_tile addr = %at0 : {right}
        %acc = pto.alloc_tile addr = %at0 : {acc}
        {transfer("tload", "%b", boxed, "%eye")}
        pto.wait_intra_block <PIPE_MTE1>, 0
        pto.tmov ins(%a : {boxed}) outs(%l : {left})
        pto.tmov ins(%b : {boxed}) outs(%r : {right})
        pto.tmatmul ins(%l, %r : {left}, {right}) outs(%acc : {acc})
        {transfer("tstore", "%acc", acc, "%y")}
      }}
      return
    }}"""
    x = np.random.default_rng(0).integers(-128, 128, (32, 32), "i1")
    arrays = x, np.eye(32, dtype="i1"), np.zeros((32, 32), "i4")
    ptoc.compile(text, "a5")(*arrays, check=False)
    np.testing.assert_array_equal(arrays[2], x)
    with pytest.raises(ptoc.KernelFault, match="disagree on its 4-bit shape"):
        ptoc.compile(text, "a5")(*arrays)
    unboxed = text.replace(pairs, flat).replace(mat, tile("mat", 32, 128, "i8"))
    with pytest.raises(ptoc.KernelFault, match="does not box"):
        ptoc.compile(unboxed, "a5", "manual")(*arrays)
