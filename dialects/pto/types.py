"""Tiles, pointers and views."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, StrEnum
from functools import cached_property
from typing import Self, TypeVar

from xdsl.ir import Attribute, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ptoc.dialects.asm.internals import PlainAttribute, resume_at
from ptoc.dialects.asm.limits import MAX_TYPE_CHARACTERS, TYPE_TOO_LONG
from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.concrete import Concrete
from ptoc.dialects.pto.dtypes import DType
from ptoc.target import BLOCK_BYTES, Space, Target, alignment, round_up

_Enum = TypeVar("_Enum", bound=Enum)

Extent = int | None
"""A static size, or None for `?`."""

TYPE_BODY = re.compile(r"\s*<((?:[^<>]+|<[^<>]*>)*+)>")
"""What follows the name of a PTO type. Types nest one deep at most."""

_ALIAS = re.compile(r"![\w$-]++(?![.<])")
_SHAPED = re.compile(r"((?:(?:\d+|\?)x)*)(.+)")
_OTHER_ELEMENT = re.compile(r"i1|[su]?i4|f[468]E\w+|vector<.*>|!pto\.\w+x\d")
_POINTER_SPACES = {
    "ub": Space.VEC,
    "l1": Space.MAT,
    "l0a": Space.LEFT,
    "l0b": Space.RIGHT,
    "l0c": Space.ACC,
    "bt": Space.BIAS,
    "fb": Space.SCALING,
}

MAX_SLOTS = 16

_MAX_ELEMENTS = 1 << 40
"""In a tile: far more than fit, but few enough that sums of sizes stay within 64 bits."""


class Layout(StrEnum):
    ROW_MAJOR = "row_major"
    COL_MAJOR = "col_major"
    NONE_BOX = "none_box"


class Pad(IntEnum):
    NULL = 0
    ZERO = 1
    MAX = 2
    MIN = 3


class Compact(IntEnum):
    NULL = 0
    NORMAL = 1
    ROW_PLUS_ONE = 2


_SCALE_SPACES = {Layout.ROW_MAJOR: Space.LEFT_SCALES, Layout.COL_MAJOR: Space.RIGHT_SCALES}
"""Where a `scaling` tile of e8m0 lies, by the order within its boxes."""


def _choice(kind: type[_Enum], text: str | int, what: str) -> _Enum:
    try:
        return kind(text)
    except ValueError:
        options = ", ".join(str(member.value) for member in kind)
        raise ValueError(f"unknown {what} '{text}': expected one of {options}") from None


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise ValueError(f"expected a size, not '{text}'")
    return int(text)


def _extent(text: str) -> Extent:
    return None if text in ("?", "-1") else _number(text)


def _dtype(text: str) -> DType:
    if _OTHER_ELEMENT.fullmatch(text) and text not in list(DType):
        raise NotImplementedError(f"elements of type {text}")
    return _choice(DType, text, "element type")


def _shaped(text: str) -> tuple[tuple[Extent, ...], DType]:
    """Reads `4x?xf32`."""
    match = _SHAPED.fullmatch(text)
    sizes, element = match.groups() if match else ("", "")
    return tuple(map(_extent, sizes.split("x")[:-1])), _dtype(element)


def show_shape(shape: Sequence[Extent]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)


@dataclass(frozen=True)
class PTOType(PlainAttribute, TypeAttribute, metaclass=Concrete):
    """A type whose parameters are plain Python values, which are quick to read and compare."""

    @classmethod
    @abstractmethod
    def from_text(cls, body: str) -> Self:
        """Reads what stands between the angle brackets, without spaces.

        Raises ValueError, or NotImplementedError for what is valid but not covered.
        """

    @abstractmethod
    def text(self) -> str: ...

    @cached_property
    def spelling(self) -> str:
        return f"!{self.name}<{self.text()}>"

    def __str__(self) -> str:
        return self.spelling

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        start = parser.pos
        body = TYPE_BODY.match(parser.lexer.input.content, start)
        if body is None:
            parser.raise_error(f"expected the parameters of !{cls.name} between '<' and '>'")
        if len(body[1]) > MAX_TYPE_CHARACTERS:
            parser.raise_error(TYPE_TOO_LONG)
        aliases = parser.attribute_aliases
        spelt = _ALIAS.sub(lambda name: str(aliases.get(name[0], name[0])), body[1])
        try:
            parsed = cls.from_text(re.sub(r"//.*|\s", "", spelt))
        except ValueError as error:
            parser.raise_error(f"in !{cls.name}: {error}", start)
        resume_at(parser, body.end())
        return [parsed]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.text()}>")

    def for_target(self, target: Target) -> Self:
        """The type that this spelling stands for on a target."""
        return self


@dataclass(frozen=True)
class TileBufType(PTOType):
    """A rows x cols buffer on chip, of which the top-left `valid` rectangle holds data."""

    name = "pto.tile_buf"

    space: Space
    dtype: DType
    rows: int
    cols: int
    valid: tuple[Extent, Extent]
    blayout: Layout = Layout.ROW_MAJOR
    """The order of the boxes, or of the elements in an unboxed tile."""
    slayout: Layout = Layout.NONE_BOX
    """The order of the elements within a box."""
    fractal: int = 512
    pad: Pad = Pad.NULL
    compact: Compact = Compact.NULL

    @classmethod
    def full(cls, dtype: DType, rows: int, cols: int, space: Space = Space.VEC) -> Self:
        """A row-major tile that is valid throughout."""
        return cls(space, dtype, rows, cols, (rows, cols))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def largest_valid(self) -> tuple[int, int]:
        return self.at_most(self.valid)

    def at_most(self, valid: tuple[Extent, Extent]) -> tuple[int, int]:
        """A valid shape, with each `?` at its limit."""
        rows, cols = valid
        return self.rows if rows is None else rows, self.cols if cols is None else cols

    @property
    def is_boxed(self) -> bool:
        return self.slayout is not Layout.NONE_BOX

    @property
    def is_row_major(self) -> bool:
        return self.blayout is Layout.ROW_MAJOR

    @property
    def is_column(self) -> bool:
        """Whether it is one dense column, as a row reduction gives."""
        return self.cols == 1 and not (self.is_row_major or self.is_boxed)

    @cached_property
    def packing(self) -> tuple[int, int]:
        """The rows and columns in a byte. Outside vec, a shape counts 4-bit values one by one."""
        if self.space is Space.VEC or not self.dtype.is_packed:
            return 1, 1
        order = self.slayout if self.is_boxed else self.blayout
        return (1, 2) if order is Layout.ROW_MAJOR else (2, 1)

    @cached_property
    def stored(self) -> TileBufType:
        """The same memory as a tile whose elements are whole bytes."""
        if self.packing == (1, 1):
            return self
        rows, cols = (-(-size // each) for size, each in zip(self.shape, self.packing, strict=True))
        return replace(self, dtype=DType.UI8, rows=rows, cols=cols, valid=(rows, cols))

    @cached_property
    def size(self) -> int:
        """Bytes occupied, whatever the valid shape."""
        if self.stored is not self:
            return self.stored.size
        lines = self.rows if self.is_row_major else self.cols
        gaps = lines - 1 if self.compact is Compact.ROW_PLUS_ONE else 0
        return (self.rows * self.cols + gaps) * self.dtype.size

    @cached_property
    def box(self) -> tuple[int, int]:
        """Rows and columns in a box. An unboxed tile is made of 1x1 boxes."""
        if not self.is_boxed:
            return 1, 1
        if self.fractal == 1024:
            return 16, 16
        line = 2 if self.fractal == 32 else BLOCK_BYTES // self.dtype.size
        return (16, line) if self.slayout is Layout.ROW_MAJOR else (line, 16)

    @cached_property
    def strides(self) -> tuple[int, int, int, int]:
        """Bytes from a box to the next down, a row to the next in a box, and the same across."""
        height, width = min(self.box[0], self.rows), min(self.box[1], self.cols)
        gap = self.compact is Compact.ROW_PLUS_ONE and not self.is_boxed
        row, col = (1, height) if self.slayout is Layout.COL_MAJOR else (width, 1)
        if self.is_row_major:
            down, across = (self.cols + gap) * height, height * width
        else:
            down, across = height * width, (self.rows + gap) * width
        size = self.dtype.size
        return down * size, row * size, across * size, col * size

    def for_target(self, target: Target) -> Self:
        """The order of the boxes in L0A is the target's, whatever the text says."""
        order = Layout.COL_MAJOR if target.left_is_column_major else Layout.ROW_MAJOR
        return replace(self, blayout=order) if self.space is Space.LEFT else self

    def offset(self, row: int, col: int) -> int:
        """Bytes from the start of the tile to an element."""
        if self.stored is not self:
            return self.stored.offset(row // self.packing[0], col // self.packing[1])
        steps = (*divmod(row, self.box[0]), *divmod(col, self.box[1]))
        return sum(step * stride for step, stride in zip(steps, self.strides, strict=True))

    @classmethod
    def from_text(cls, body: str) -> Self:
        items = body.split(",")
        fields = dict(item.split("=", 1) for item in items if "=" in item)
        match [item for item in items if "=" not in item]:
            case []:
                if missing := [
                    key for key in ("loc", "dtype", "rows", "cols") if key not in fields
                ]:
                    raise ValueError(f"'{missing[0]}' is missing")
                space, dtype = fields.pop("loc"), _dtype(fields.pop("dtype"))
                shape = _extent(fields.pop("rows")), _extent(fields.pop("cols"))
            case [space, shaped]:
                shape, dtype = _shaped(shaped)
            case _:
                raise ValueError("expected a space and a shape, as in <vec, 16x64xf32>")
        if len(shape) != 2 or not shape[0] or not shape[1]:
            raise ValueError("a tile has a static, positive number of rows and of columns")
        if shape[0] * shape[1] > _MAX_ELEMENTS:
            raise ValueError(f"a tile has at most {_MAX_ELEMENTS:,} elements")
        valid = f"{fields.pop('v_row', shape[0])}x{fields.pop('v_col', shape[1])}"
        valid_rows, _, valid_cols = fields.pop("valid", valid).partition("x")
        tile = cls(
            _choice(Space, space, "memory space"),
            dtype,
            shape[0],
            shape[1],
            (_extent(valid_rows), _extent(valid_cols)),
            _choice(Layout, fields.pop("blayout", Layout.ROW_MAJOR), "blayout"),
            _choice(Layout, fields.pop("slayout", Layout.NONE_BOX), "slayout"),
            _number(fields.pop("fractal", "512")),
            _choice(Pad, _number(fields.pop("pad", "0")), "pad"),
            _choice(Compact, _number(fields.pop("compact", "0")), "compact"),
        )
        if fields:
            raise ValueError(f"unknown parameter '{next(iter(fields))}'")
        if tile.blayout is Layout.NONE_BOX:
            raise ValueError("blayout is row_major or col_major")
        if tile.fractal not in (32, 512, 1024):
            raise ValueError(f"fractal is 32, 512 or 1024, not {tile.fractal}")
        if any((valid or 0) > size for valid, size in zip(tile.valid, tile.shape, strict=True)):
            raise ValueError(
                f"valid shape {show_shape(tile.valid)} is beyond the shape {show_shape(tile.shape)}"
            )
        if tile.space in _SCALE_SPACES.values():
            raise ValueError(f"{tile.space} is written {Space.SCALING}")
        if tile.space is Space.SCALING and dtype is DType.F8E8M0 and tile.blayout is tile.slayout:
            return replace(tile, space=_SCALE_SPACES[tile.slayout])
        return tile

    def text(self) -> str:
        plain = self.full(self.dtype, self.rows, self.cols)
        space = Space.SCALING if self.space in _SCALE_SPACES.values() else self.space
        items = [space, f"{self.rows}x{self.cols}x{self.dtype}"]
        if self.valid != plain.valid:
            items.append(f"valid={show_shape(self.valid)}")
        for key in ("blayout", "slayout", "fractal", "pad", "compact"):
            if getattr(self, key) != getattr(plain, key):
                items.append(f"{key}={getattr(self, key)}")
        return ", ".join(items)


@dataclass(frozen=True)
class MultiTileBufType(PTOType):
    """`count` tiles of one type, end to end."""

    name = "pto.multi_tile_buf"

    slot: TileBufType
    count: int

    @property
    def stride(self) -> int:
        """Bytes from one slot to the next."""
        return round_up(self.slot.size, alignment(self.slot.space))

    @property
    def size(self) -> int:
        return (self.count - 1) * self.stride + self.slot.size

    def for_target(self, target: Target) -> Self:
        return replace(self, slot=self.slot.for_target(target))

    @classmethod
    def from_text(cls, body: str) -> Self:
        slot, found, count = body.rpartition(",count=")
        if not found:
            raise ValueError("'count' is missing")
        if not 2 <= _number(count) <= MAX_SLOTS:
            raise ValueError(f"count is from 2 to {MAX_SLOTS}, not {count}")
        if _ALIAS.fullmatch(slot):
            raise ValueError(f"undefined alias {slot}")
        slot = slot.removeprefix("!pto.tile_buf<").removesuffix(">")
        return cls(TileBufType.from_text(slot), _number(count))

    def text(self) -> str:
        return f"{self.slot}, count={self.count}"


@dataclass(frozen=True)
class PtrType(PTOType):
    name = "pto.ptr"

    dtype: DType
    space: Space = Space.GM

    @classmethod
    def from_text(cls, body: str) -> Self:
        element, _, space = body.partition(",")
        space = space.removeprefix("#pto.address_space<").removesuffix(">") or Space.GM
        return cls(_dtype(element), _choice(Space, _POINTER_SPACES.get(space, space), "space"))

    def text(self) -> str:
        if self.space is Space.GM:
            return self.dtype
        synonyms = {space: synonym for synonym, space in _POINTER_SPACES.items()}
        return f"{self.dtype}, {synonyms[self.space]}"


@dataclass(frozen=True)
class ShapedType(PTOType):
    shape: tuple[Extent, ...]
    dtype: DType
    layout: TensorLayout | None = None

    @classmethod
    def from_text(cls, body: str) -> Self:
        shaped, _, layout = body.removesuffix(">").partition(",#pto.layout<")
        shape, dtype = _shaped(shaped if layout else body)
        if not shape:
            raise ValueError("expected a shape, as in <16x?xf32>")
        return cls(shape, dtype, _choice(TensorLayout, layout, "layout") if layout else None)

    def text(self) -> str:
        layout = f", #pto.layout<{self.layout}>" if self.layout else ""
        return f"{show_shape(self.shape)}x{self.dtype}{layout}"


@dataclass(frozen=True)
class TensorViewType(ShapedType):
    """A strided tensor in GM."""

    name = "pto.tensor_view"


@dataclass(frozen=True)
class PartitionType(ShapedType):
    """A window of a tensor view: what a load reads or a store writes."""

    name = "pto.partition_tensor_view"


@dataclass(frozen=True)
class LocalArrayType(ShapedType):
    """An array of scalars on the scalar unit's stack."""

    name = "pto.local_array"


@dataclass(frozen=True)
class EventIdArrayType(PTOType):
    name = "pto.eventid_array"

    count: int

    @classmethod
    def from_text(cls, body: str) -> Self:
        if not _number(body):
            raise ValueError("expected at least one element")
        return cls(_number(body))

    def text(self) -> str:
        return str(self.count)
