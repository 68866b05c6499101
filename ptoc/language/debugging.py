"""Printing and asserting at run time.

`pto.print` takes one number, so a message is an op for each. The console joins them into a line.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple, NoReturn, cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr, f32, i64
from xdsl.ir import Block, Region, SSAValue

from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, FenceOp
from ptoc.dialects.pto.ops.debug import PrintOp, TPrintOp, TrapOp
from ptoc.dialects.pto.ops.sync import BarrierOp
from ptoc.dialects.pto.ops.views import PartitionViewOp
from ptoc.dialects.pto.types import PartitionType, show_shape
from ptoc.dialects.traps import explain_trap
from ptoc.language.emitter import describe, emit, emitter, expect, intrinsic, name_value, require
from ptoc.language.movement import getval, store
from ptoc.language.scalars import (
    INDEX,
    Numeric,
    Scalar,
    Truth,
    Whole,
    as_type,
    index,
    is_number,
    kind_of,
    static,
    stop_if,
    truth,
)
from ptoc.language.tensors import Ptr, Tensor, make_tensor
from ptoc.language.tiles import Tile
from ptoc.target import Pipe, Space

_FIELD = r"[-+ #0]*\d{0,3}(?:\.\d{1,3})?"
_DIRECTIVE = re.compile(rf"(%%|%{_FIELD}(?:hh?|ll?)?.?)")
_SPEC = re.compile(rf"({_FIELD})(?:hh?|ll?)?([diuxXoeEfFgG]?)")


class _Directive(NamedTuple):
    directive: str
    value: SSAValue


_Piece = str | _Directive


@dataclass(frozen=True)
class Template:
    """An f-string with run-time numbers in it."""

    pieces: Sequence[_Piece]

    def unknown(self, *_: object) -> NoReturn:
        raise emitter().error("this text is only known at run time, so it can only be printed")

    __str__ = __format__ = __eq__ = __hash__ = unknown


def formatted(number: Scalar, spec: str) -> Template:
    """`f"{number:spec}"`."""
    return Template([_field(number, spec)])


def joined(parts: Iterable[object]) -> str | Template:
    """An f-string, from its parts."""
    pieces = [p for part in parts for p in _pieces(part)]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(texts) if len(texts) == len(pieces) else Template(pieces)


def _field(number: Numeric, spec: str) -> _Directive:
    if (parsed := _SPEC.fullmatch(spec)) is None:
        help = "use flags, a width, a precision and one of d, i, u, x, o, e, f and g"
        raise emitter().error(f"a run-time number cannot be formatted with '{spec}'", help)
    field, kind = parsed.groups()
    if not kind and kind_of(number) == f32:
        field, kind = field if "." in field else f"{field}.7", "g"
    if kind and kind in "eEfFgG":
        return _Directive(f"%{field}{kind}", as_type(number, f32))
    return _Directive(f"%{field}ll{kind or 'd'}", as_type(number, i64))


def _pieces(value: object) -> Sequence[_Piece]:
    if isinstance(value, Scalar):
        return [_field(value, "")]
    if isinstance(value, Template):
        return value.pieces
    if (kind := type(value)) in (tuple, list):
        items = cast(Sequence[object], value)
        shown = [_pieces(repr(item) if isinstance(item, str) else item) for item in items]
        inner = [piece for item in shown for piece in (", ", *item)][1:]
        return ["[", *inner, "]"] if kind is list else ["(", *inner, "," * (len(items) == 1), ")"]
    return [str(value)]


def _name(data: Ptr | Tile) -> str:
    return name_of(data.value).removeprefix("%")


def _from_format(template: str, arguments: Sequence[object]) -> list[_Piece]:
    pieces, left = list[_Piece](), [*reversed(arguments)]
    for position, part in enumerate(_DIRECTIVE.split(expect(template, str))):
        if position % 2 == 0 or part == "%%":
            pieces.append(part.replace("%%", "%"))
            continue
        require(left and part[-1].isalpha(), f"the format has no value for {part}")
        if part == "%p":
            pieces.append(f"<{_name(expect(left.pop(), Ptr))}>")
        elif is_number(number := left.pop()):
            pieces.append(_field(number, part[1:]))
        else:
            raise emitter().error(f"{part} takes a number, not {describe(number)}")
    require(not left, f"the format takes {len(arguments) - len(left)} of {len(arguments)} values")
    return pieces


def _write(*pieces: _Piece) -> None:
    text, messages = "", list[_Directive]()
    for piece in pieces:
        if isinstance(piece, str):
            text += piece.replace("%", "%%")
        else:
            messages.append(piece._replace(directive=text + piece.directive))
            text = ""
    if text:
        last = messages.pop() if messages else _Directive("", as_type(0, i64))
        messages.append(last._replace(directive=last.directive + text))
    for template, value in messages:
        emit(PrintOp.from_parsed([value], {"format": StringAttr(template)}))


def _unless(condition: Truth, body: Callable[[], None]) -> None:
    if isinstance(condition, Scalar):
        with emitter().inside(block := Block()):
            body()
            emit(scf.YieldOp())
        emit(scf.IfOp(condition.value, [], Region(Block([scf.YieldOp()])), Region(block)))
    elif not condition:
        body()


def _repeat(count: Whole, body: Callable[[Scalar], None]) -> None:
    with emitter().inside(block := Block(arg_types=[INDEX])):
        body(Scalar(block.args[0]))
        emit(scf.YieldOp())
    emit(scf.ForOp(index(0), index(count), index(1), [], block))


def _dump_tensor(
    tensor: Tensor, offsets: Sequence[Whole], sizes: Sequence[Whole], name: str
) -> None:
    operands = [tensor.view((*range(len(sizes)),)), [*map(index, offsets)], [*map(index, sizes)]]
    type = PartitionType(tuple(static(size) or None for size in sizes), tensor.dtype)
    window = emit(PartitionViewOp.build(operands=operands, result_types=[type])).result
    name_value(window, name)
    # The core reads it through its scalar cache, which must agree with GM.
    emit(CacheFlushOp.of(None))
    emit(FenceOp.on_gm())
    emit(BarrierOp.on(Pipe.ALL))
    emit(TPrintOp.of([window], [], {}))


def _dump_elements(tile: Tile, offsets: Sequence[Whole], sizes: Sequence[Whole], name: str) -> None:
    """For what `pto.tprint` cannot show: any window, and any element type."""
    type = tile.value.type
    require(not type.is_boxed, "a boxed tile can only be printed whole, and not as bf16")
    (down, across), size = type.strides[::2], tile.dtype.size
    spec = "8.4f" if not tile.dtype.is_integer else "8u" if tile.dtype.is_unsigned else "8d"

    def print_row(row: Scalar) -> None:
        start = (offsets[0] + row) * (down // size) + offsets[1] * (across // size)
        _write("\n ")  # The console labels text that starts a line, and this does not.
        _repeat(
            sizes[1],
            lambda col: _write(_field(getval(tile, start + col * (across // size)), spec), " "),
        )

    _write(f"{name}: ", *_pieces(sizes[0]), "x", *_pieces(sizes[1]), f"x{tile.dtype}")
    _repeat(sizes[0], print_row)
    _write("\n")


@intrinsic
def dump_data(
    data: Tensor | Tile,
    offsets: Sequence[Whole] | None = None,
    shapes: Sequence[Whole] | None = None,
    *,
    workspace: Tensor | None = None,
    loc: bool = False,
    flag: str | None = None,
) -> None:
    """Prints a tensor, a tile's valid region, or a window of either. The line is always shown.

    An accumulator goes by way of `workspace`. `flag` is a line to print first.
    """
    name, shape = _name(expect(data, Tensor, Tile)), data.shape
    require((offsets is None) == (shapes is None), "`offsets` and `shapes` go together")
    corner = [0] * len(shape) if offsets is None else offsets
    sizes = shapes or (data.valid_shape if isinstance(data, Tile) else shape)
    require(len(corner) == len(sizes) == len(shape), f"a window of `{name}` has {len(shape)} axes")
    space = data.value.type.space if isinstance(data, Tile) else Space.GM
    require(
        space in ((Space.GM, Space.VEC) if workspace is None else (Space.ACC,)),
        f"a core prints tensors, tiles in vec, and with a `workspace` tiles in acc; not {space}",
        help="any tile can be recorded: see ptoc.Debug(record=...)",
    )
    if isinstance(data, Tile) and offsets is not None:
        for start, size, limit in zip(corner, sizes, shape, strict=True):
            reason = f"this window leaves `{name}`, which is {show_shape(data.shape)}"
            stop_if((start < 0) | (start + size > limit), reason, is_bounds=True)
    require(all((static(size) or 0) >= 0 for size in sizes), "`shapes` cannot be negative")
    if flag is not None:
        _write(f"{flag}\n")
    # The vendor's library waits for every pipe, before it prints and after.
    emit(BarrierOp.on(Pipe.ALL))
    if isinstance(data, Tensor):
        _dump_tensor(data, corner, sizes, name)
    elif workspace is not None:
        store(staged := make_tensor(workspace, shape), data, [0, 0])
        emit(BarrierOp.on(Pipe.ALL))
        _dump_tensor(staged, corner, sizes, name)
    elif offsets is None and TPrintOp.DTYPES.allows(emitter().target, data.dtype):
        emit(TPrintOp.of([data.value], [], {}))
    else:
        _dump_elements(data, corner, sizes, name)
    emit(BarrierOp.on(Pipe.ALL))


@intrinsic
def printf(format_str: str, *args: object, loc: bool = False) -> None:
    """Prints numbers through a format in the style of C's. The line is always shown."""
    _write(*_from_format(format_str, args))


@partial(intrinsic, name="print")
def print_values(*values: object, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    """Python's `print`, at run time. A tile or a tensor takes lines of its own."""
    for is_data, group in groupby(values or [""], lambda value: isinstance(value, Tile | Tensor)):
        if not is_data:
            _write(*[piece for value in group for piece in (sep, *_pieces(value))][1:], end)
        for value in group if is_data else ():
            dump_data(expect(value, Tile, Tensor))


@intrinsic
def pto_assert(
    condition: Truth, format_str: str | None = None, *args: object, loc: bool = False
) -> None:
    """Prints a message if the condition is false. As on the device, the kernel goes on."""
    written = emitter().location.text.strip()
    message = [": ", *_from_format(format_str.removesuffix("\n"), args)] if format_str else []
    _unless(truth(condition), lambda: _write(f"Assertion failed: {written}", *message, "\n"))


def assert_true(condition: object, message: object = None) -> None:
    """Python's `assert`, at run time. A message with run-time numbers in it is printed first."""
    text = joined([] if message is None else [message])

    def fail() -> None:
        if isinstance(text, Template):
            _write(*text.pieces, "\n")
        reason = f": {text}" if isinstance(text, str) and text else ""
        explain_trap(emit(TrapOp.create()), f"assertion failed{reason}", is_bounds=False)

    _unless(truth(condition), fail)


@intrinsic
def trap() -> None:
    """Stops the kernel with an error."""
    emit(TrapOp.create())
