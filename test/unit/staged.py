"""Runs ops on windows of NumPy arrays, through tiles that the compiler places and orders."""

import numpy as np
from harness import NAMES

import ptoc

NZ = "blayout=col_major, slayout=row_major"
ZN = "blayout=row_major, slayout=col_major"
BOXES = {"mat": NZ, "left": "slayout=row_major", "right": ZN, "acc": f"{NZ}, fractal=1024"}


def tile(space, shaped, *fields, layout=None):
    """A tile type, by default in the usual layout of its space."""
    layout = BOXES.get(space, "") if layout is None else layout
    valid = [field for field in fields if field.startswith("valid")]
    rest = [field for field in fields if field not in valid]
    return f"!pto.tile_buf<{', '.join(filter(None, [space, shaped, *valid, layout, *rest]))}>"


def move(op, src, dst, attributes=""):
    return f"pto.{op} ins(%{src} : !{src}) outs(%{dst} : !{dst}) {attributes}"


def load(src, dst):
    return move("tload", src, dst)


def store(src, dst, attributes=""):
    return move("tstore", src, dst, attributes)


def random(shape, dtype, seed=0):
    """Small whole numbers, whose sums and products are exact in every order."""
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(dtype)


def run(lines, arch="a3", blocks=1, check=True, repairs="all", **operands):
    """An operand is a tile type, or an array that may be a view from the start of another.

    The lines call each `%name`, its type `!name`, and the index n `%cn`.
    """
    aliases, body, pointers, arrays, numbers = [], [], [], [], set(range(65))
    for name, operand in operands.items():
        if isinstance(operand, str):
            aliases.append(f"!{name} = {operand}")
            body.append(f"%{name} = pto.alloc_tile : !{name}")
            continue
        dtype, strides = NAMES[operand.dtype], [s // operand.itemsize for s in operand.strides]
        shaped = "x".join([*map(str, operand.shape), dtype])
        sizes, steps, zeros = (
            ", ".join(f"%c{n}" for n in ns) for ns in (operand.shape, strides, [0] * operand.ndim)
        )
        view = f"!pto.tensor_view<{shaped}>"
        aliases.append(f"!{name} = !pto.partition_tensor_view<{shaped}>")
        body += [
            f"%{name}.view = pto.make_tensor_view %{name}.gm, shape = [{sizes}], "
            f"strides = [{steps}] : {view}",
            f"%{name} = pto.partition_view %{name}.view, offsets = [{zeros}], "
            f"sizes = [{sizes}] : {view}",
        ]
        pointers.append(f"%{name}.gm: !pto.ptr<{dtype}>")
        arrays.append(operand if operand.base is None else operand.base)
        numbers |= {*operand.shape, *strides}
    constants = [f"%c{n} = arith.constant {n} : index" for n in numbers]
    header = f"func.func @test({', '.join(pointers)}) {{"
    text = "\n".join([*aliases, header, *constants, *body, *lines, "return", "}"])
    ptoc.Kernel.compiled(ptoc.parse(text, arch), None, None, False, repairs)[blocks](
        *arrays, check=check
    )
