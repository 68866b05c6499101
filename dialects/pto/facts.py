"""What the text of a function says about the operands of an op."""

from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.conditions import Facts, TileFacts, WindowFacts
from ptoc.dialects.pto.extents import (
    Size,
    constant_of,
    equal,
    resizers,
    resolved,
    valid_shape_at,
    window_shape,
)
from ptoc.dialects.pto.layouts import emitted_layout, emitted_type, view_maker
from ptoc.dialects.pto.ops.buffers import AllocOp, BitcastOp, ReinterpretOp, SubviewOp, TReshapeOp
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.dialects.pto.types import PartitionType, TileBufType
from ptoc.target import Target

_LIMIT = 1 << 40


class StaticFacts(Facts):
    def __init__(self, op: Operation, target: Target) -> None:
        super().__init__(op, target)
        self._unknowns = list[Size]()
        self._tiles = dict[SSAValue, TileFacts]()
        self._windows = dict[SSAValue, WindowFacts]()

    @property
    def core(self) -> KernelKind | None:
        return declared_kind(self.op)

    def _number(self, size: Size, low: int, high: int) -> int:
        if isinstance(size := resolved(size), int):
            return size
        same = (n for n, other in enumerate(self._unknowns) if equal(size, other))
        if (number := next(same, len(self._unknowns))) == len(self._unknowns):
            self._unknowns.append(size)
        return self.forks.integer(("unknown", number), low, high)

    def tile(self, tile: SSAValue) -> TileFacts:
        if (known := self._tiles.get(tile)) is None:
            known = self._tiles[tile] = self._read_tile(tile)
        return known

    def _read_tile(self, tile: SSAValue) -> TileFacts:
        return self._written_tile(self.op, tile)

    def _written_tile(self, op: Operation, value: SSAValue) -> TileFacts:
        tile = SSAValue.get(value, type=TileBufType)
        rows, cols = valid_shape_at(op, tile)
        valid = self._number(rows, 0, tile.type.rows), self._number(cols, 0, tile.type.cols)
        return TileFacts(emitted_type(tile), *valid, _address(tile), tile)

    def tile_at(self, other: Operation, tile: SSAValue) -> TileFacts:
        value = SSAValue.get(tile, type=TileBufType)
        shapes = (valid_shape_at(op, value) for op in (self.op, other))
        is_same = tile in self.op.operands and (not resizers(tile) or all(map(equal, *shapes)))
        return self.tile(tile) if is_same else self._written_tile(other, tile)

    def window(self, window: SSAValue) -> WindowFacts:
        if (known := self._windows.get(window)) is None:
            known = self._windows[window] = self._read_window(window)
        return known

    def _read_window(self, window: SSAValue) -> WindowFacts:
        shape, maker = window_shape(SSAValue.get(window, type=PartitionType)), view_maker(window)
        strides = maker.strides if maker else [None] * len(shape)
        return WindowFacts(
            tuple(self._number(size, 0, _LIMIT) for size in shape),
            tuple(self._number(stride, -_LIMIT, _LIMIT) for stride in strides),
            emitted_layout(window),
        )

    def integer(self, value: SSAValue) -> int:
        return self._number(value, -_LIMIT, _LIMIT)

    def is_unset(self, tile: SSAValue) -> bool:
        view = tile.owner
        is_open = isinstance(view, TReshapeOp | BitcastOp) and None in view.result.type.valid
        return is_open and not resizers(tile)


def _address(tile: SSAValue) -> int:
    """Where that is not plain, a number that no other tile has. The planner keeps those apart."""
    while isinstance(alias := tile.owner, ReinterpretOp) or (
        isinstance(alias, SubviewOp) and all(constant_of(at) == 0 for at in alias.offsets)
    ):
        tile = alias.source
    address = constant_of(tile.owner.addr) if isinstance(tile.owner, AllocOp) else None
    return -id(tile) if address is None else address
