"""What PyPTO writes for ptoas 0.57 is read, runs, and comes out as 0.80's text."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from official import assert_accepted

import ptoc

X = np.random.default_rng(0).integers(-4, 5, (16, 64)).astype(np.float32)
TILES = {
    "x": "dtype=f32, rows=16, cols=64",
    "y": "dtype=f32, rows=16, cols=64, pad=1",
    "minus": "dtype=f32, rows=16, cols=64",
    "low": "dtype=f32, rows=8, cols=64",
    "top": "dtype=f32, rows=1, cols=64",
    "short": "dtype=f32, rows=1, cols=8",
    "small": "dtype=f32, rows=2, cols=64",
    "column": "dtype=f32, rows=16, cols=1, blayout=col_major",
    "mask": "dtype=ui8, rows=16, cols=32",
    "bytes": "dtype=ui8, rows=17, cols=32",
}


def typed(names):
    types = (
        f"!pto.tile_buf<loc=vec, {TILES[n]}, v_row=?, v_col=?>" if n in TILES else "f32"
        for n in names
    )
    return f"{', '.join(f'%{name}' for name in names)} : {', '.join(types)}"


def op(name, ins, out, inline="", attributes=""):
    operands = typed(ins.split()).replace(" :", f" {inline} :", 1)
    return f"pto.{name} ins({operands}) outs({typed([out])}) {attributes}\n"


def module(body, rows, arch="a2a3"):
    """Its tiles of 16 rows have `rows` valid. It loads `%x` and stores `%y`."""
    text = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 8, 16, 17, 32, 64))
    for number, (name, fields) in enumerate(TILES.items()):
        height, width = (field.split("=")[1] for field in fields.split(", ")[1:3])
        valid = rows if height == "16" else f"%c{height}"
        text += f"""%at{number} = arith.constant {4096 * number} : i64
        %{name} = pto.alloc_tile addr = %at{number} valid_row = {valid}
          valid_col = %c{width} : {typed([name]).split(" : ")[1]}\n"""
    for name in "src", "dst":
        text += f"""%{name}_view = pto.make_tensor_view %{name}, shape = [%c16, %c64],
          strides = [%c64, %c1] : !pto.tensor_view<?x?xf32>
        %{name}_all = pto.partition_view %{name}_view, offsets = [%c0, %c0], sizes = [%c16, %c64]
          : !pto.tensor_view<?x?xf32>\n"""
    return f"""module attributes {{pto.target_arch = "{arch}"}} {{
      func.func @kernel(%src: !pto.ptr<f32>, %dst: !pto.ptr<f32>, %rows: index) {{
        {text}
        %zero = arith.constant 0.0 : f32
        pto.tload ins(%src_all : !pto.partition_tensor_view<16x64xf32>) outs({typed(["x"])})
        {body}
        pto.tstore ins({typed(["y"])}) outs(%dst_all : !pto.partition_tensor_view<16x64xf32>)
        return
      }}
    }}"""


POSITIVE = op("tcmps", "x zero", "mask", "{cmpMode = #pto<cmp gt>}")
BINARY_SUM = op("tcolsum", "x low", "top", "{isBinary = true}") + op("tcolexpand", "top", "y")
TMPS = {
    "tsel": (
        POSITIVE + op("tneg", "x", "y") + op("tsel", "mask x y bytes", "y"),
        abs(X),
    ),
    "tsels": (POSITIVE + op("tsels", "mask x short zero", "y"), np.maximum(X, 0)),
    "tprelu": (
        op("tneg", "x", "minus") + op("tprelu", "x minus bytes", "y"),
        np.where(X > 0, X, -X * X),
    ),
    "tcolsum": (BINARY_SUM, np.tile(X.sum(0), (16, 1))),
    "trowexpandadd": (
        op("trowmax", "x y", "column") + op("trowexpandadd", "x column small", "y"),
        X + X.max(1, keepdims=True),
    ),
}


def result(text):
    kernel, y = ptoc.compile(text), np.zeros_like(X)
    kernel(X, y, 16)
    return kernel, y


@pytest.mark.parametrize("rows", ["%c16", "%rows"])
@pytest.mark.parametrize("name", TMPS)
def test_a_tmp_that_only_the_older_ptoas_takes(name, rows):
    body, expected = TMPS[name]
    kernel, y = result(module(body, rows))
    assert_array_equal(y, expected)
    assert_accepted(kernel.ir)
    with pytest.raises(ptoc.CompileError, match=f"pto.{name} .*tmp"):
        ptoc.parse(module(body, rows, "a3"))


def test_a_tmp_that_is_too_small_for_the_chip_is_still_refused():
    with pytest.raises(ptoc.CompileError, match="needs 512 bytes in tmp"):
        ptoc.parse(module(op("trowexpandadd", "x column short", "y"), "%c16"))


def test_a_sum_in_pairs_stays_one_where_the_rows_are_known():
    assert "isBinary = true" in str(ptoc.parse(module(BINARY_SUM, "%c16")))


@pytest.mark.parametrize(
    "planes, pitch, corner, is_right",
    [
        (2, 512, "%c0, %c0", True),
        (2, 512, "%c1, %c0", False),
        (4, 512, "%c0, %c1", False),
        (2, 576, "%c0, %c0", False),
    ],
)
def test_a_window_may_hold_the_rows_of_whole_planes(planes, pitch, corner, is_right):
    view, window = "!pto.tensor_view<?x?x?xf32>", "!pto.partition_tensor_view<1x16x64xf32>"
    body = f"""%planes = arith.constant {planes} : index
      %pitch = arith.constant {pitch} : index
      %v = pto.make_tensor_view %src, shape = [%planes, %c8, %c64], strides = [%pitch, %c64, %c1]
        : {view}
      %w = pto.partition_view %v, offsets = [{corner}, %c0], sizes = [%c1, %c16, %c64] : {view}
      pto.tload ins(%w : {window}) outs({typed(["y"])})"""
    if is_right:
        assert_array_equal(result(module(body, "%c16"))[1], X)
    else:
        with pytest.raises(ptoc.KernelFault, match="on axis 1"):
            result(module(body, "%c16"))


def test_older_spellings():
    precise = "{precisionType = #pto<div_precision high_precision>}"
    fill = f"pto.texpands ins(%two : f32) outs({typed(['low'])})\n"
    body = f"%two = arith.constant 2.0 : f32\n{fill}{op('tdiv', 'low low', 'low', '', precise)}"
    kernel, y = result(module(body + op("tfillpad_expand", "low", "y"), "%c16"))
    assert_array_equal(y, np.vstack([np.ones((8, 64)), np.zeros((8, 64))]))
    assert "diff_compensation" in kernel.ir
    assert_accepted(kernel.ir)
