"""The signatures that ops share. Each family makes a `pl` op from the names of its PTO ops.

Their result types are left to be inferred, so that an editor shows each op's whole signature.
The destination comes first. Wherever a `tmp` is left out, the compiler supplies one.
"""

from collections.abc import Callable
from typing import ParamSpec

from ptoc.language.binding import bits, element, issue, op_named
from ptoc.language.emitter import expect, intrinsic, require
from ptoc.language.scalars import Numeric
from ptoc.language.tiles import Tile

_Parameters = ParamSpec("_Parameters")


def _as(op: str, function: Callable[_Parameters, None]) -> Callable[_Parameters, None]:
    function.__doc__ = op_named(op).__doc__
    return intrinsic(function)


def _tiles(*operands: Tile) -> list[Tile]:
    return [expect(operand, Tile) for operand in operands]


def unary(op: str):
    def call(out: Tile, src: Tile, tmp: Tile | None = None) -> None:
        issue(op, out, *_tiles(src), tmp)

    return _as(op, call)


def binary(op: str):
    def call(out: Tile, lhs: Tile, rhs: Tile, tmp: Tile | None = None) -> None:
        issue(op, out, *_tiles(lhs, rhs), tmp)

    return _as(op, call)


def ternary(op: str):
    def call(out: Tile, a: Tile, b: Tile, c: Tile, tmp: Tile | None = None) -> None:
        issue(op, out, *_tiles(a, b, c), tmp)

    return _as(op, call)


def indexed(op: str):
    def call(out: Tile, src: Tile, idx: Tile, tmp: Tile | None = None) -> None:
        issue(op, out, *_tiles(src, idx), tmp)

    return _as(op, call)


def with_number(op: str):
    def call(out: Tile, src: Tile, alpha: Numeric, tmp: Tile | None = None) -> None:
        issue(op, out, src, element(alpha, src), tmp)

    return _as(op, call)


def tile_or_number(on_tiles: str, on_number: str, *, bitwise: bool = False, **entries: str):
    def call(out: Tile, lhs: Tile, rhs: Tile | Numeric, tmp: Tile | None = None) -> None:
        if isinstance(rhs, Tile):
            issue(on_tiles, out, *_tiles(lhs, rhs), tmp, **entries)
        else:
            issue(on_number, out, lhs, (bits if bitwise else element)(rhs, lhs), tmp, **entries)

    return _as(on_tiles, call)


def comparison(mode: str):
    return tile_or_number("tcmp", "tcmps", bitwise=False, cmpMode=f"#pto<cmp {mode}>")


def _directed(on_rows: str, on_columns: str, dim: int) -> str:
    require(dim in (0, 1), f"`dim` is 0 for each row or 1 for each column, not {dim!r}")
    return on_columns if dim else on_rows


def reduction(on_rows: str, on_columns: str, *, columns_take_tmp: bool = False):
    def call(out: Tile, src: Tile, tmp: Tile | None = None, *, dim: int = 0) -> None:
        """Reduces each row if `dim` is 0, and each column if it is 1."""
        scratch = tmp if dim == 0 or columns_take_tmp else None
        issue(_directed(on_rows, on_columns, dim), out, *_tiles(src), scratch)

    return intrinsic(call)


def extremum(on_tiles: str, on_number: str, on_rows: str, on_columns: str):
    compare, reduce = tile_or_number(on_tiles, on_number), reduction(on_rows, on_columns)

    def call(
        out: Tile, lhs: Tile, rhs: Tile | Numeric | None = None, *, dim: int | None = None
    ) -> None:
        """Compares two operands. With `dim` it reduces instead, and `rhs` is the tmp."""
        if dim is not None:
            reduce(out, lhs, None if rhs is None else expect(rhs, Tile), dim=dim)
        elif rhs is None:
            require(False, "expected a second operand, or `dim`")
        else:
            compare(out, lhs, rhs)

    return intrinsic(call)


def broadcast(on_rows: str, on_columns: str):
    def call(out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
        """`scalar` has an element for each row if `dim` is 0, and for each column if it is 1."""
        issue(_directed(on_rows, on_columns, dim), out, *_tiles(src, scalar))

    return intrinsic(call)
