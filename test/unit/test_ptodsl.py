"""Kernels in ptodsl run in ptoc, and ptoc's kernels get through ptodsl as far as the C++."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from command_tools import SCALE, command, refusal
from official import PTOAS, assert_accepted

import ptoc
import ptoc.language as pl

pto = pytest.importorskip("ptodsl.pto")

F32, I32 = pto.ptr(pto.f32, "gm"), pto.ptr(pto.i32, "gm")
RNG = np.random.default_rng(0)


@pto.jit(target="a3", kernel_kind="vector")
def clamp_rows(x: F32, y: F32, rows: pto.i64, floor: pto.f32, *, WIDTH: pto.const_expr = 64):
    xs = pto.make_tensor_view(x, shape=[rows, WIDTH], strides=[WIDTH, 1])
    ys = pto.make_tensor_view(y, shape=[rows, WIDTH], strides=[WIDTH, 1])
    for row in range(pto.get_block_idx() * 4, rows, pto.get_block_num() * 4):
        count = pto.min(rows - row, 4)
        tile = pto.alloc_tile(shape=[4, WIDTH], dtype=pto.f32, valid_shape=[count, WIDTH])
        pto.tile.load(pto.partition_view(xs, offsets=[row, 0], sizes=[count, WIDTH]), tile)
        pto.tile.maxs(tile, floor * 2.0, tile)
        pto.tile.store(tile, pto.partition_view(ys, offsets=[row, 0], sizes=[count, WIDTH]))


@pytest.mark.parametrize("width", [64, 128])
def test_a_tile_kernel_gives_numpys_result(width):
    kernel = ptoc.compile(clamp_rows if width == 64 else clamp_rows.compile(WIDTH=width))
    x = RNG.standard_normal((23, width), np.float32)
    y = np.empty_like(x)
    kernel[3](x, y, 23, 0.25)
    np.testing.assert_array_equal(y, np.maximum(x, 0.5))
    assert_accepted(kernel.ir)


def truncated(a, b):
    return int(a / b)


def unsigned(value):
    return pto.cast(value, pto.ui32)


INTEGER_OPS = [
    (lambda a, b: -(a * b + a - b), lambda a, b: -(a * b + a - b)),
    (lambda a, b: a // b, lambda a, b: a // b),
    (lambda a, b: a / b, truncated),
    (lambda a, b: a % b, lambda a, b: a - b * truncated(a, b)),
    (pto.ceildiv, lambda a, b: -(-a // b)),
    (lambda a, b: (a & b) + (a | 8) * (a ^ b), lambda a, b: (a & b) + (a | 8) * (a ^ b)),
    (lambda a, b: pto.shr(pto.shl(a, 3), 1), lambda a, b: a * 4),
    (lambda a, b: pto.shr(unsigned(a), 28), lambda a, b: a % 2**32 >> 28),
    (lambda a, b: unsigned(a) < unsigned(b), lambda a, b: a % 2**32 < b % 2**32),
    (lambda a, b: pto.abs(a) + pto.abs(unsigned(b)), lambda a, b: abs(a) + b),
    (lambda a, b: pto.select(a >= b, a, b) - pto.min(a, b), lambda a, b: abs(a - b)),
    (lambda a, b: pto.cast(a * 100, pto.i8), lambda a, b: (a * 100 + 128) % 256 - 128),
    (lambda a, b: pto.cast(pto.cast(a, pto.f32) / 2.0, pto.i32), lambda a, b: truncated(a, 2)),
]
FLOAT_OPS = [
    (lambda f, g: -(f * g + f - g) / g, lambda f, g: -(f * g + f - g) / g),
    (lambda f, g: pto.abs(f), lambda f, g: abs(f)),
    (pto.max, np.fmax),
    (pto.minimum, np.minimum),
    (lambda f, g: pto.select(f != g, f, g), lambda f, g: f if f < g or f > g else g),
    (lambda f, g: pto.cast(pto.cast(f, pto.f16), pto.f32), lambda f, g: np.float16(f)),
]


@pto.jit(target="a3", ast_rewrite=False)
def scalars(integers: I32, floats: F32, a: pto.i32, b: pto.i32, f: pto.f32, g: pto.f32):
    for place, (op, _) in enumerate(INTEGER_OPS):
        pto.store(op(a, b), integers, place)
    for place, (op, _) in enumerate(FLOAT_OPS):
        pto.store(op(f, g), floats, place)


@pytest.mark.parametrize("a, b, f", [(7, 2, 0.1), (-7, 2, -3.0), (7, -2, np.nan), (-6, -3, -0.0)])
def test_scalar_ops(a, b, f):
    integers, floats = np.zeros(len(INTEGER_OPS), np.int32), np.zeros(len(FLOAT_OPS), np.float32)
    f, g = np.float32(f), np.float32(1.5)
    ptoc.compile(scalars)(integers, floats, a, b, f, g)
    assert integers.tolist() == [reference(a, b) for _, reference in INTEGER_OPS]
    np.testing.assert_array_equal(floats, [reference(f, g) for _, reference in FLOAT_OPS])
    assert not np.signbit(floats[1])


def double(x, address=None):
    view = pto.make_tensor_view(x, shape=[1, 64], strides=[64, 1])
    part = pto.partition_view(view, offsets=[0, 0], sizes=[1, 64])
    tile = pto.alloc_tile(shape=[1, 64], dtype=pto.f32, addr=address)
    pto.tile.load(part, tile)
    pto.tile.add(tile, tile, tile)
    pto.tile.store(tile, part)


def test_an_explicit_kernel_is_not_synchronised():
    @pto.jit(target="a3", mode="explicit")
    def racy(x: F32):
        double(x, address=0)

    with pytest.raises(ptoc.KernelFault, match=r"<racy>:\d+:\d+: error: race"):
        ptoc.compile(racy)(np.ones(64, np.float32))


def test_a_call_reaches_another_module():
    @pto.jit(target="a3", entry=False, kernel_kind="vector")
    def callee(x: F32):
        double(x)

    @pto.jit(target="a3", backend="emitc")
    def caller(x: F32):
        callee(x)
        callee(x)

    x = np.ones(64, np.float32)
    ptoc.compile(caller)(x)
    assert (x == 4).all()


def test_the_commands_take_a_kernel_in_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kernels.py").write_text(
        "from ptodsl import pto\n"
        "@pto.jit(target='a5')\n"
        "def fill(out: pto.ptr(pto.i32, 'gm'), n: pto.i32):\n"
        "    pto.store(n * n, out, 0)\n"
        "@pto.jit(target='a5')\n"
        "def broken(n: pto.i32):\n"
        "    n.missing\n"
    )
    command("ptoc run kernels.py:fill --in n=7 --out out=out.npy:1")
    assert np.load("out.npy").tolist() == [49]
    assert "AttributeError" in refusal("ptoc compile kernels.py:broken", 1)


def test_the_way_to_an_npu_ends_at_the_vendors_compiler(tmp_path, monkeypatch):
    kernel = ptoc.compile(SCALE)

    @pto.jit(
        source=command("ptoc compile - --emit npu", input=SCALE).stdout,
        name="scale",
        target="a3",
        kernel_kind="vector",
        backend="emitc",
        mode="explicit",
    )
    def on_npu(x: F32, y: F32, rows: pto.index):
        pass

    monkeypatch.setenv("PATH", os.fspath(PTOAS.parent))
    monkeypatch.setenv("PTODSL_CACHE_DIR", os.fspath(tmp_path))
    monkeypatch.delenv("PTODSL_NO_CACHE", raising=False)
    monkeypatch.setenv("ASCEND_HOME_PATH", os.fspath(tmp_path))
    with pytest.raises(FileNotFoundError, match="bisheng compiler not found"):
        on_npu.compile().native_library()
    sources = [path.read_text() for path in tmp_path.rglob("*.cpp")]
    assert len(sources) == 2  # The kernel, and the host's call of it.
    assert all('extern "C" __global__ AICORE void scale(' in source for source in sources)
    (built,) = (source for source in sources if "TLOAD" in source)
    flags = re.compile(r"(?:set|wait)_flag\(.*\)")
    assert flags.findall(built) == flags.findall(kernel.cpp)


def test_cpp_of_a_python_kernel_with_a_while_loop():
    @pl.jit
    def halve(out: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32], n: int):
        while n > 1:
            n //= 2
            out[0] = n

    (signature,) = re.findall("__global__.*", halve.cpp)
    assert re.findall(r"/\* (\w+) \*/", signature) == ["out", "n", "out_dim0"]


def test_cpp_is_refused_for_a_certain_fault_in_auto_mode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    beyond = "%far = arith.muli %cols, %cols : index\n"
    beyond += "pto.tsetval ins(%far, %two : index, f32) outs(%a : !tile)\n"
    faulty = SCALE.replace("  scf.for", f"{beyond}  scf.for")
    with pytest.raises(ptoc.KernelFault, match="bounds"):
        _ = ptoc.compile(faulty).cpp
    assert "bounds" in command("ptoc compile - --emit cpp", 1, faulty).stderr
    assert "TMULS" in command("ptoc compile - --emit cpp --no-check", 0, faulty).stdout


def test_each_of_several_kernels_is_launchable():
    text = "func.func @a() { return }\nfunc.func @b() { return }"
    assert re.findall(r"__global__ AICORE void (\w+)", ptoc.compile(text).cpp) == ["a", "b"]
    assert re.findall(r"__global__ AICORE void (\w+)", ptoc.compile(text, entry="b").cpp) == ["b"]


def test_the_halves_of_a_mixed_kernel_get_one_entry():
    half = "func.func @k_%s() attributes {pto.kernel_kind = #pto.kernel_kind<%s>} { return }\n"
    text = half % ("aic", "cube") + half % ("aiv", "vector")
    assert re.findall(r"__global__ AICORE void (\w+)", ptoc.compile(text).cpp) == ["k"]
