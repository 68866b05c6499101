"""One op of each family over and over, against as many NumPy calls."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from measures import Benchmark, Figures, compare, noise

import ptoc


def _function(arguments, lines):
    """Defines each `%cN` that the lines use as the index N."""
    body = "\n".join(lines)
    numbers = sorted(set(re.findall(r"%c(\d+)\b", body)))
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in numbers)
    return f"func.func @job({', '.join(arguments)}) {{\n{constants}{body}\nreturn\n}}\n"


class Family(NamedTuple):
    op: str
    """Its tiles are %a, %b, ... and the last is the result."""
    tiles: str
    """The shape and type of each, for R rows and C columns. T is the type under test."""
    by_numpy: Callable
    dtypes: str = "f32 f16"


def _into(function):
    return lambda *arrays: np.copyto(arrays[-1], function(*arrays[:-1]), casting="unsafe")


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
}  # fmt: skip


def repeated(family, dtype, blocks, trips, tile) -> Figures:
    """One op over and over, on tiles that are loaded once. NumPy makes one call for each trip."""
    spelled = family.tiles.replace("T", dtype)
    for letter, size in zip("RC", tile, strict=True):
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
    # Until a tile's bytes are needed, ops on it are put off, and these would never be done.
    first = f"pto.tgetval ins(%a, %c0 : {types['a']}, index) outs : {shapes['a'].split('x')[2]}"
    lines.append(f"%first = {first}")
    ins = ", ".join(types[name] for name in re.findall(r"%(\w+)", family.op))
    op = f"pto.{family.op[:-1]} : {ins}) outs(%{result} : {types[result]})"
    lines.append(f"scf.for %trip = %c0 to %c{trips} step %c1 {{\n{op}\n}}")
    pointers = [f"%{name}.gm: !pto.ptr<{shapes[name].split('x')[2]}>" for name in sources]

    call = partial(family.by_numpy, *arrays)

    def by_numpy():
        for _ in range(trips):
            call()

    kernel = ptoc.compile(_function(pointers, lines), "a5" if dtype == "bf16" else "a3")
    return compare(
        partial(
            kernel[blocks],
            *arrays[:-1],
        ),
        by_numpy,
    )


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


SIZES = (1, 20_000, (16, 32)), (48, 100, (16, 256))
"""Blocks, trips and a tile."""
OPS = [
    Benchmark(f"{name} {dtype}, {size[0]} x {size[2]}", partial(repeated, family, dtype, *size))
    for name, family in FAMILIES.items()
    for dtype in family.dtypes.split()
    for size in SIZES
]
