"""The vocabulary of verifiers. A message reads on from the op's name: "pto.tadd expects ..."."""

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.dtypes import ByArch
from ptoc.dialects.op import Tile
from ptoc.dialects.types import Extent, TileType, show_shape
from ptoc.target import BLOCK_BYTES, Space, Target


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def constant_of(value: SSAValue | None) -> int | None:
    """The value of an integer `arith.constant`."""
    if value is not None and isinstance(owner := value.owner, ConstantOp):
        return owner.value.value.data if isinstance(owner.value, IntegerAttr) else None
    return None


def differ(a: Extent, b: Extent) -> bool:
    """Whether two extents are known to be different."""
    return a is not None and b is not None and a != b


def exceeds(a: Extent, b: Extent) -> bool:
    """Whether one extent is known to be greater than another."""
    return a is not None and b is not None and a > b


def _present(tiles: dict[str, Tile | None]) -> list[tuple[str, TileType]]:
    return [(name, tile.type) for name, tile in tiles.items() if tile is not None]


def in_space(space: Space, /, **tiles: Tile | None) -> None:
    for name, tile in _present(tiles):
        if tile.space is not space:
            raise VerifyException(f"expects {name} in {space}, not in {tile.space}")


def row_major(**tiles: Tile | None) -> None:
    for name, tile in _present(tiles):
        if not tile.is_row_major or tile.is_boxed:
            raise VerifyException(f"expects {name} to be row-major and unboxed")


def same_dtype(**tiles: Tile | None) -> None:
    (first, model), *others = _present(tiles)
    for name, tile in others:
        if tile.dtype is not model.dtype:
            raise VerifyException(
                f"expects one element type, but {first} is {model.dtype} and {name} is {tile.dtype}"
            )


def same_valid_shape(**tiles: Tile | None) -> None:
    (first, model), *others = _present(tiles)
    for name, tile in others:
        if any(map(differ, tile.valid, model.valid)):
            raise VerifyException(
                f"expects one valid shape, but {first} is {show_shape(model.valid)} "
                f"and {name} is {show_shape(tile.valid)}"
            )


def dtype_in(allowed: ByArch, target: Target, /, **tiles: Tile | None) -> None:
    for name, tile in _present(tiles):
        if not allowed.allows(target, tile.dtype):
            raise VerifyException(
                f"takes {', '.join(allowed.names(target))} on {target}, but {name} is {tile.dtype}"
            )


def storable(tile: TileType) -> None:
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
    if (size := length * tile.dtype.size) % BLOCK_BYTES:
        raise VerifyException(
            f"expects each {line} to be a multiple of {BLOCK_BYTES} bytes, "
            f"but {length} x {tile.dtype} is {size}"
        )
