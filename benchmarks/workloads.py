"""Kernels of any size for `speed.py`, each with its arguments and the same job in NumPy."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "ui32": np.uint32,
}


@dataclass
class Job:
    text: str
    blocks: int
    arguments: list
    by_numpy: Callable[[], object]
    arch: str = "a3"


def noise(shape, dtype="f32"):
    """Between 1 and 9, so that any op takes it, even as an index."""
    return (1 + 8 * np.random.default_rng(0).random(shape, np.float32)).astype(DTYPES[dtype])


def _softmax(x, y):
    np.subtract(x, x.max(axis=1, keepdims=True), out=y)
    np.exp(y, out=y)
    np.divide(y, y.sum(axis=1, keepdims=True), out=y)


def _gemm(a, b, c):
    np.matmul(a.astype(np.float32), b.astype(np.float32), out=c)


BENCH = {
    "add": (32, (4096, 4096), "f32 f32 f32", np.add),
    "softmax": (32, (4096, 1024), "f32 f32", _softmax),
    "transpose": (32, (4096, 4096), "f16 f16", lambda x, y: np.copyto(y, x.T)),
    "gemm": (16, (1024, 1024), "f16 f16 f32", _gemm),
}
"""For each kernel of the --bench folder: its blocks, its arrays' shape and types, and its job."""


def bench(folder, name):
    blocks, shape, dtypes, by_numpy = BENCH[name]
    arrays = [noise(shape, dtype) for dtype in dtypes.split()]
    return Job((folder / f"{name}.pto").read_text(), blocks, arrays, partial(by_numpy, *arrays))


def _function(arguments, lines):
    """Defines each `%cN` that the lines use as the index N."""
    body = "\n".join(lines)
    numbers = sorted(set(re.findall(r"%c(\d+)\b", body)))
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in numbers)
    return f"func.func @job({', '.join(arguments)}) {{\n{constants}{body}\nreturn\n}}\n"


def add(blocks, trips, tile=(8, 256), dtype="f32", valid=None, paths=1, depth=0, in_place=False):
    """z = x + y, with the tiles dealt to the blocks in turn.

    Only `valid` columns of a tile are used. The blocks take `paths` different branches, and the
    work lies `depth` loops deep. `in_place` writes x.
    """
    rows, cols = tile[0], valid or tile[1]
    total, part = blocks * trips * rows, f"!pto.partition_tensor_view<{rows}x{cols}x{dtype}>"
    buf = f"!pto.tile_buf<vec, {rows}x{tile[1]}x{dtype}, valid={rows}x{cols}>"
    view, names = f"!pto.tensor_view<?x?x{dtype}>", "xy" if in_place else "xyz"
    summing = f"pto.tadd ins(%tx, %ty : {buf}, {buf}) outs(%tz : {buf})"
    lines = [
        "%id = pto.get_block_idx",
        "%block = arith.index_cast %id : i64 to index",
        f"%first = arith.muli %block, %c{rows} : index",
        f"%path = arith.remui %block, %c{paths} : index",
        *(f"%t{name} = pto.alloc_tile : {buf}" for name in "xyz"),
        *(
            f"%v{name} = pto.make_tensor_view %{name}, shape = [%c{total}, %c{cols}], "
            f"strides = [%c{cols}, %c1] : {view}"
            for name in names
        ),
        *(f"scf.for %outer{level} = %c0 to %once step %c1 {{" for level in range(depth)),
        f"scf.for %row = %first to %c{total} step %c{blocks * rows} {{",
        *(
            f"%p{name} = pto.partition_view %v{name}, offsets = [%row, %c0], "
            f"sizes = [%c{rows}, %c{cols}] : {view} -> {part}"
            for name in names
        ),
        *(f"pto.tload ins(%p{name} : {part}) outs(%t{name} : {buf})" for name in "xy"),
        *(
            f"%is{path} = arith.cmpi eq, %path, %c{path} : index\n"
            f"scf.if %is{path} {{\n{summing}\n}} else {{"
            for path in range(1, paths)
        ),
        summing + "}" * (paths - 1),
        f"pto.tstore ins(%tz : {buf}) outs(%p{'x' if in_place else 'z'} : {part})",
        "}" * (depth + 1),
    ]
    text = _function([*(f"%{name}: !pto.ptr<{dtype}>" for name in names), "%once: index"], lines)
    arrays = [noise((total, cols), dtype) for _ in names]
    by_numpy = partial(np.add, *arrays[:2], out=arrays[0 if in_place else 2])
    return Job(text, blocks, [*arrays, 1], by_numpy, "a5" if dtype == "bf16" else "a3")


class Family(NamedTuple):
    op: str
    """Its tiles are %a, %b, ... and the last is the result."""
    tiles: str
    """The shape and type of each, for R rows and C columns. T is the type under test."""
    by_numpy: Callable
    dtypes: str = "f32 f16"


def _into(function):
    return lambda *arrays: np.copyto(arrays[-1], function(*arrays[:-1]), casting="unsafe")


def _sort32(values, indices, out):
    runs = values.reshape(-1, 32)
    np.take_along_axis(runs, np.argsort(-runs, kind="stable"), axis=1)


def _gather(values, indices, tmp):
    return np.take_along_axis(values.reshape(len(values), 1, -1), indices, axis=2)


FAMILIES = {
    "binary": Family("tadd ins(%a, %b)", "RxCxT RxCxT RxCxT", np.add, "f32 f16 bf16"),
    "unary": Family("texp ins(%a)", "RxCxT RxCxT", np.exp),
    "scalar": Family("tmuls ins(%a, %two)", "RxCxT RxCxT", lambda a, c: np.multiply(a, 2, c)),
    "bitwise": Family("tand ins(%a, %b)", "RxCxT RxCxT RxCxT", np.bitwise_and, "i16"),
    "partial": Family("tpartmax ins(%a, %b)", "RxCxT RxCxT RxCxT", _into(np.maximum)),
    "compare": Family(
        "tcmp ins(%a, %b {cmpMode = #pto<cmp lt>})",
        "RxCxT RxCxT Rx32xi8",
        lambda a, b, c: np.packbits(a < b, axis=2, bitorder="little"),
    ),
    "convert": Family(
        "tcvt ins(%a {rmode = #pto<round_mode RINT>})", "RxCxf32 RxCxT", _into(np.asarray),
        "f16 bf16",
    ),
    "reduce": Family(
        "trowsum ins(%a, %b)", "RxCxT RxCxT Rx1xT", lambda a, b, c: a.sum(2, out=c, keepdims=True)
    ),
    "expand": Family("trowexpandmul ins(%a, %b)", "RxCxT Rx1xT RxCxT", np.multiply),
    "move": Family("tmov ins(%a)", "RxCxT RxCxT", _into(np.asarray), "f32"),
    "rearrange": Family("ttrans ins(%a, %b)", "RxCxT RxCxT CxRxT", _into(lambda a, b: a.mT)),
    "gather": Family(
        "tgather ins(%a, %b, %c)", "RxCxT RxCxi32 RxCxi32 RxCxT", _into(_gather), "f32"
    ),
    "sort": Family("tsort32 ins(%a, %b)", "RxCxT RxCxui32 RxDxT", _sort32, "f32"),
}  # fmt: skip


def repeated(family, dtype, blocks, trips, tile):
    """One op over and over, on tiles that are loaded once. NumPy makes one call for each trip."""
    spelled = family.tiles.replace("T", dtype)
    for letter, size in zip("RCD", (*tile, 2 * tile[1]), strict=True):
        spelled = spelled.replace(letter, str(size))
    shapes = dict(zip("abcd", spelled.split(), strict=False))
    types, arrays = {"two": dtype}, []
    for name, shape in shapes.items():
        rows, cols, element = shape.split("x")
        types[name] = f"!pto.tile_buf<vec, {shape}{', blayout=col_major' * (cols == '1')}>"
        arrays.append(noise((blocks, int(rows), int(cols)), element))
    *sources, result = shapes
    lines = [f"%two = arith.constant {'2.0' if 'f' in dtype else 2} : {dtype}"]
    lines += [f"%{name} = pto.alloc_tile : {types[name]}" for name in shapes]
    lines += [_load(name, shapes[name], types[name]) for name in sources]
    ins = ", ".join(types[name] for name in re.findall(r"%(\w+)", family.op))
    op = f"pto.{family.op[:-1]} : {ins}) outs(%{result} : {types[result]})"
    lines.append(f"scf.for %trip = %c0 to %c{trips} step %c1 {{\n{op}\n}}")
    pointers = [f"%{name}.gm: !pto.ptr<{shapes[name].split('x')[2]}>" for name in sources]

    call = partial(family.by_numpy, *arrays)

    def by_numpy():
        for _ in range(trips):
            call()

    arch = "a5" if dtype == "bf16" else "a3"
    return Job(_function(pointers, lines), blocks, arrays[:-1], by_numpy, arch)


def _load(name, shape, type):
    rows, cols, _ = shape.split("x")
    sizes, view = f"[%c{rows}, %c{cols}]", f"!pto.tensor_view<{shape}>"
    strides = f"[%c1, %c{rows}] {{layout = #pto.layout<dn>}}" if cols == "1" else f"[%c{cols}, %c1]"
    part = f"!pto.partition_tensor_view<{shape}>"
    return f"""\
%{name}.all = pto.make_tensor_view %{name}.gm, shape = {sizes}, strides = {strides} : {view}
%{name}.part = pto.partition_view %{name}.all, offsets = [%c0, %c0], sizes = {sizes}
    : {view} -> {part}
pto.tload ins(%{name}.part : {part}) outs(%{name} : {type})"""


def scalar_copy(count):
    """y = x, an element at a time on the scalar unit, by way of a tile."""
    tile = "!pto.tile_buf<vec, 1x256xi32>"
    lines = [
        f"%t = pto.alloc_tile : {tile}",
        f"scf.for %i = %c0 to %c{count} step %c1 {{",
        "%at = arith.remui %i, %c256 : index",
        "%given = pto.load %x[%i] : !pto.ptr<i32> -> i32",
        f"pto.tsetval ins(%at, %given : index, i32) outs(%t : {tile})",
        f"%kept = pto.tgetval ins(%t, %at : {tile}, index) outs : i32",
        "pto.store %kept, %y[%i] : !pto.ptr<i32>, i32",
        "}",
    ]
    x, y = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)

    def by_numpy():
        held = np.zeros(256, np.int32)
        for i in range(count):
            held[i % 256] = x[i]
            y[i] = held[i % 256]

    return Job(_function(["%x: !pto.ptr<i32>", "%y: !pto.ptr<i32>"], lines), 1, [x, y], by_numpy)
