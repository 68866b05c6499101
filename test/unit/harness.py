"""Runs a few ops on tiles filled from NumPy arrays."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import ptoc

DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "ui8": np.uint8,
    "ui16": np.uint16,
    "ui32": np.uint32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
}
FP8 = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}
NAMES = {np.dtype(dtype): name for name, dtype in (DTYPES | FP8).items()}


@dataclass
class Tile:
    """A UB tile that starts as `data`, the whole of its physical shape."""

    data: np.ndarray
    valid: tuple[int, int] | None = None
    extra: str = ""
    """More of its type, such as `blayout=col_major`."""
    dtype: str = ""
    """For the element types whose arrays are of bytes."""

    @property
    def element(self):
        return self.dtype or NAMES[self.data.dtype]

    @property
    def shaped(self):
        return f"{self.data.shape[0]}x{self.data.shape[1]}x{self.element}"

    def type(self, whole=False):
        valid = "" if whole or self.valid is None else "valid={}x{}".format(*self.valid)
        return f"!pto.tile_buf<{', '.join(filter(None, ['vec', self.shaped, valid, self.extra]))}>"


def kernel_text(body, tiles):
    """`body` names each tile `%name` and its type `!name`; barriers follow each of its lines."""
    aliases, before, after, address = [], [], [], 0
    for name, tile in tiles.items():
        (rows, cols), whole = tile.data.shape, tile.type(whole=True)
        view = f"!pto.tensor_view<{tile.shaped}>"
        window = f"%{name}.window : !pto.partition_tensor_view<{tile.shaped}>"
        shape = f"[%{name}.rows, %{name}.cols]"
        by_column = "blayout=col_major" in tile.extra
        strides = f"[%one, %{name}.rows] {{layout = #pto.layout<dn>}}"
        strides = strides if by_column else f"[%{name}.cols, %one]"
        aliases.append(f"!{name} = {tile.type()}")
        before += [
            f"%{name}.rows = arith.constant {rows} : index",
            f"%{name}.cols = arith.constant {cols} : index",
            f"%{name}.addr = arith.constant {address} : i64",
            f"%{name}.view = pto.make_tensor_view %{name}.gm, shape = {shape}, strides = {strides}"
            f" : {view}",
            f"%{name}.window = pto.partition_view %{name}.view, offsets = [%zero, %zero], "
            f"sizes = {shape} : {view}",
            f"%{name}.whole = pto.alloc_tile addr = %{name}.addr : {whole}",
            f"%{name} = pto.alloc_tile addr = %{name}.addr : !{name}",
            f"pto.tload ins({window}) outs(%{name}.whole : {whole})",
        ]
        after.append(f"pto.tstore ins(%{name}.whole : {whole}) outs({window})")
        address += tile.data.nbytes
    pointers = ", ".join(f"%{n}.gm: !pto.ptr<{t.element}>" for n, t in tiles.items())
    barrier = "pto.barrier <PIPE_ALL>"
    return "\n".join(
        [
            *aliases,
            f"func.func @test({pointers}) {{",
            "%zero = arith.constant 0 : index",
            "%one = arith.constant 1 : index",
            *before,
            barrier,
            *(f"{line}\n{barrier}" for line in body.strip().splitlines()),
            *after,
            "return",
            "}",
        ]
    )


def run(body, arch="a3", check=True, **tiles):
    """Returns what each tile holds afterwards. A bare array stands for a `Tile` of it."""
    tiles = {name: t if isinstance(t, Tile) else Tile(t) for name, t in tiles.items()}
    by_column = {name for name, tile in tiles.items() if "blayout=col_major" in tile.extra}
    arrays = {n: (t.data.T if n in by_column else t.data).copy() for n, t in tiles.items()}
    ptoc.compile(kernel_text(body, tiles), arch=arch, mode="manual")(*arrays.values(), check=check)
    return {name: array.T if name in by_column else array for name, array in arrays.items()}
