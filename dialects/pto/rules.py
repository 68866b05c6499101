"""The vocabulary of verifiers. A message reads on from the op's name: "pto.tadd expects ..."."""

from collections.abc import Callable, Sequence
from itertools import combinations

from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto.dtypes import ByArch
from ptoc.dialects.pto.extents import constant_of as constant_of
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.types import Extent, TileBufType, show_shape
from ptoc.target import BLOCK_BYTES, Space, Target


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def differ(a: Extent, b: Extent) -> bool:
    """Whether two extents are known to be different."""
    return a is not None and b is not None and a != b


def exceeds(a: Extent, b: Extent) -> bool:
    """Whether one extent is known to be greater than another."""
    return a is not None and b is not None and a > b


def _present(tiles: dict[str, TileValue | None]) -> list[tuple[str, TileBufType]]:
    return [(name, tile.type) for name, tile in tiles.items() if tile is not None]


def in_space(space: Space, /, **tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if tile.space is not space:
            raise VerifyException(f"expects {name} in {space}, not in {tile.space}")


def row_major(**tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if not tile.is_row_major or tile.is_boxed:
            raise VerifyException(f"expects {name} to be row-major and unboxed")


def rows_first(**tiles: TileValue | None) -> None:
    """Row-major, whether boxed or not."""
    for name, tile in _present(tiles):
        if not tile.is_row_major:
            raise VerifyException(f"expects {name} to be row-major")


def rows_first_or_columns(**tiles: TileValue | None) -> None:
    """ptoas refuses the columns, but `pto-legalize` makes rows of them."""
    if not all(tile.is_column for _, tile in _present(tiles)):
        rows_first(**tiles)


def vectors(**tiles: TileValue | None) -> None:
    in_space(Space.VEC, **tiles)
    rows_first(**tiles)


def unboxed(**tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if tile.is_boxed:
            raise VerifyException(f"expects {name} to be unboxed (slayout=none_box)")


def same_dtype(**tiles: TileValue | None) -> None:
    (first, model), *others = _present(tiles)
    for name, tile in others:
        if tile.dtype is not model.dtype:
            raise VerifyException(
                f"expects one element type, but {first} is {model.dtype} and {name} is {tile.dtype}"
            )


def same_element_size(src: TileValue, dst: TileValue) -> None:
    require(
        src.type.dtype.size == dst.type.dtype.size,
        f"expects elements of one size, but src is {src.type.dtype} and dst is {dst.type.dtype}",
    )


def _agree(
    what: str,
    measure: Callable[[TileBufType], Sequence[Extent]],
    tiles: dict[str, TileValue | None],
) -> None:
    (first, a), *others = _present(tiles)
    for second, b in others:
        if any(map(differ, measure(a), measure(b))):
            raise VerifyException(
                f"expects one {what}, but {first} is {show_shape(measure(a))} "
                f"and {second} is {show_shape(measure(b))}"
            )


def same_shape(**tiles: TileValue | None) -> None:
    _agree("shape", lambda tile: tile.shape, tiles)


def same_valid_shape(**tiles: TileValue | None) -> None:
    _agree("valid shape", lambda tile: tile.valid, tiles)


def same_valid_rows(**tiles: TileValue | None) -> None:
    _agree("number of valid rows", lambda tile: tile.valid[:1], tiles)


def same_valid_cols(**tiles: TileValue | None) -> None:
    _agree("number of valid columns", lambda tile: tile.valid[1:], tiles)


def not_empty(**tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if 0 in tile.valid:
            raise VerifyException(
                f"expects {name} to hold data, but its valid shape is {show_shape(tile.valid)}"
            )


def valid_at_least(rows: Extent, cols: Extent, /, **tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if any(map(exceeds, (rows, cols), tile.valid)):
            raise VerifyException(
                f"expects {name} to have a valid shape of at least {show_shape((rows, cols))}, "
                f"not {show_shape(tile.valid)}"
            )


def holds_bytes(size: int, /, **tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if tile.size < size:
            raise VerifyException(f"needs {size} bytes in {name}, which has {tile.size}")


def distinct(**tiles: TileValue | None) -> None:
    for (first, a), (second, b) in combinations(tiles.items(), 2):
        if a is b is not None:
            raise VerifyException(f"expects {first} and {second} to be different tiles")


def dtype_in(allowed: ByArch, target: Target, /, **tiles: TileValue | None) -> None:
    for name, tile in _present(tiles):
        if not allowed.allows(target, tile.dtype):
            raise VerifyException(
                f"takes {', '.join(allowed[target])} on {target}, but {name} is {tile.dtype}"
            )


def storable(tile: TileBufType) -> None:
    """The rules for a tile that owns its memory."""
    require(tile.space is not Space.GM, "expects a tile on chip, not in gm")
    if any(map(exceeds, tile.valid, tile.shape)):
        raise VerifyException(
            f"has valid shape {show_shape(tile.valid)}, beyond its shape {show_shape(tile.shape)}"
        )
    if tile.is_boxed:
        height, width = tile.box
        any_height = tile.space is Space.VEC or tile.fractal == 32 or tile.rows == 1
        require(
            tile.cols % width == 0 and (any_height or tile.rows % height == 0),
            f"expects whole {height}x{width} boxes, but the tile is {show_shape(tile.shape)}",
        )
        return
    line, length = ("row", tile.cols) if tile.is_row_major else ("column", tile.rows)
    # ptoas and the library take each 4-bit value in vec for a byte here.
    unit = BLOCK_BYTES // 2 if tile.dtype.is_packed and tile.space is Space.VEC else BLOCK_BYTES
    if (size := length * tile.dtype.size) % unit:
        raise VerifyException(
            f"expects each {line} to be a multiple of {unit} bytes, "
            f"but {length} x {tile.dtype} is {size}"
        )
