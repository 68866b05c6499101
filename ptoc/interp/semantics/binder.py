"""How an op's semantics reach its operands.

The semantics are a function of an op and a `Binder`. It asks the binder for the memory that the op
reads and writes, and returns an action that does the work on it. Asking is what tells the checker
which bytes the op touches, so it asks for no more than the hardware would touch. It must not look
at tile data outside its action: it is bound once and run many times, or never run.

A view of a tile's bytes always works. An op that takes a `Region` instead can be spared a copy.
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.ir import SSAValue

from ptoc.diagnostics import FaultKind, KernelFault
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.types import PtrType, ShapedType, show_shape
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.accessors import Accessor, BoxedAccessor, ViewAccessor
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import Action, BoundOp, Narrowing
from ptoc.interp.machine.cores import FIRST_VECTOR, MIXED, VECTORS
from ptoc.interp.machine.deferral import Backlog, Call, Region
from ptoc.interp.machine.gm_accessors import ElementAccessor, WindowAccessor
from ptoc.interp.machine.grids import Grid, GridAxis
from ptoc.interp.machine.values import NO_ARRAY, NUMPY_TYPES, Array, TileDescriptor, View, uniform
from ptoc.interp.semantics import device
from ptoc.interp.semantics.small_floats import PackedAccessor
from ptoc.target import BLOCK_BYTES, Pipe, Space

Shape = tuple[int, int]

_Op = TypeVar("_Op", bound=PipeOp)

SEMANTICS = dict[type[PipeOp], Callable[[Any, "Binder"], Action]]()


def semantics(
    *ops: type[_Op],
) -> Callable[[Callable[[_Op, "Binder"], Action]], Callable[[_Op, "Binder"], Action]]:
    """Makes the decorated function the semantics of these ops."""

    def register(function: Callable[[_Op, Binder], Action]) -> Callable[[_Op, Binder], Action]:
        SEMANTICS.update(dict.fromkeys(ops, function))
        return function

    return register


def _prepared(action: Action, steps: Sequence[tuple[Backlog, Callable[[], None]]]) -> Action:
    backlogs = [*{id(backlog): backlog for backlog, _ in steps}.values()]

    def prepared() -> Any:
        for backlog in backlogs:
            if backlog:
                for _, step in steps:
                    step()
                break
        return action()

    return prepared if steps else action


class Binder:
    """Every array that it returns has the core as its first axis."""

    def __init__(
        self,
        op: PipeOp,
        batch: Batch,
        registers: Mapping[SSAValue, int],
        varying: Container[SSAValue],
    ) -> None:
        self._op = op
        self._batch = batch
        self._registers = registers
        self._varying = varying
        self._accesses = list[Access]()
        self._windows = list[tuple[int, WindowAccessor]]()
        self._scalars = list[tuple[int, Array]]()
        self._narrowing: tuple[int, Narrowing] | None = None
        self._in_place = list[tuple[Backlog, Callable[[], None]]]()
        """For each view that the action has of a tile's bytes, what brings them up to date."""
        self.inspected = set[SSAValue]()
        """The operands on which the binding depends. It serves for any value of the others."""
        self.console = batch.memory.console
        self.host = batch.memory.host
        self.target = batch.target
        self.cores = len(batch)
        self.is_mixed = batch.core in MIXED
        """Whether the block has both kinds of core."""
        self.vector_core = batch.core if batch.core in VECTORS else FIRST_VECTOR
        """In a mixed block, the one whose tiles in `vec` are meant."""

    def bind(self, is_known_legal: bool) -> BoundOp:
        op = self._op
        breaches = () if is_known_legal else device.breaches(op, self.target, self.value)
        action = _prepared(SEMANTICS[type(op)](op, self), self._in_place)
        thread, owner = self._batch.core.thread(op.pipe(self.target)), self._batch.core.index
        del self._batch  # An action may hold its binder, but must not keep the batch alive.
        if hidden := op.hidden_scratch(self.target):
            access = Access(None, True, Space.VEC, hidden.start, (), (), len(hidden), scratch=True)
            self._accesses.append(access._replace(owner=owner))
        moving = self._windows, self._scalars
        return BoundOp(op, thread, self._accesses, action, *moving, self._narrowing, breaches)

    def fault(self, kind: FaultKind, message: str) -> KernelFault:
        """A fault to raise, from the semantics or its action. The message reads on from the op."""
        return KernelFault(kind, location_of(self._op), f"{self._op.name} {message}")

    def value(self, operand: SSAValue) -> Any:
        self.inspected.add(operand)
        return self._batch.registers[self._registers[operand]]

    def tile(self, operand: SSAValue) -> TileDescriptor:
        return self.value(operand)

    def integer(self, operand: SSAValue) -> int:
        """An integer that decides which bytes are touched, and so must be one for the batch."""
        return uniform(self.value(operand))

    def scalar(self, operand: SSAValue, dtype: DType) -> Array:
        """A scalar as an element, shaped to broadcast against tiles. Only an action may look."""
        register, varies = self._registers[operand], operand in self._varying
        elements = np.empty(self.cores if varies else 1, NUMPY_TYPES[dtype])
        elements[:] = np.asarray(self._batch.registers[register])
        if varies:
            self._scalars.append((register, elements))
        return elements.reshape(-1, 1, 1)

    def read(self, operand: SSAValue, shape: Shape | None = None, at: Shape = (0, 0)) -> Array:
        """A view of a rectangle of an unboxed tile: by default, its valid region."""
        return self.in_place(self.region(operand, shape, at))

    def write(self, operand: SSAValue, shape: Shape | None = None, at: Shape = (0, 0)) -> Array:
        return self.in_place(self.region(operand, shape, at, writes=True))

    def reader(self, operand: SSAValue, shape: Shape | None = None, at: Shape = (0, 0)) -> Accessor:
        """Like `read`, for a tile of any layout and type."""
        return self._accessor(operand, shape, at, writes=False)

    def writer(self, operand: SSAValue, shape: Shape | None = None, at: Shape = (0, 0)) -> Accessor:
        return self._accessor(operand, shape, at, writes=True)

    def region(
        self,
        operand: SSAValue,
        shape: Shape | None = None,
        at: Shape = (0, 0),
        *,
        writes: bool = False,
    ) -> Region:
        """A rectangle of an unboxed tile, which may hold a value in place of its bytes."""
        tile = self.tile(operand)
        if tile.type.is_boxed:
            raise self.fault("bounds", f"cannot address {name_of(tile.origin)}, which is boxed")
        down, _, across, _ = tile.layout.strides
        shape = self._rectangle(tile, shape, at, writes)
        return self._strided(operand, writes, at[0] * down + at[1] * across, shape, (down, across))

    def in_place(self, region: Region | Array, *, overwrites: bool = False) -> Array:
        """A view of its bytes. An action that `overwrites` them writes every one."""
        if not isinstance(region, Region):
            return region
        assert region.view is not None
        self._in_place.append((region.backlog, region.release if overwrites else region.settle))
        return region.view

    def compute(
        self, function: Callable[..., object], *inputs: Region | Array, out: Region
    ) -> Action:
        """The action that calls `function(*inputs, out)`, which writes all of `out`."""
        regions = [out, *(x for x in inputs if isinstance(x, Region))]
        if not out.span or not any(region.defers for region in regions):
            views = (self.in_place(x) if isinstance(x, Region) else _lone(x) for x in inputs)
            return partial(function, *views, self.in_place(out, overwrites=True))
        view = out.view

        def action() -> None:
            values = [x.held() if isinstance(x, Region) else _lone(x).copy() for x in inputs]
            if all(isinstance(value, np.ndarray) for value in values):
                return out.hold(Call(function, cast(list[Array], values), out.dtype))
            arrays = [x.get() if isinstance(x, Region) else _lone(x) for x in inputs]
            out.release()
            function(*arrays, view)
            return None

        return action

    def flat(self, operand: SSAValue, count: int, start: int = 0, *, writes: bool = False) -> Array:
        """A view of consecutive elements of a tile's memory, whatever its rows are."""
        return self.in_place(self.line(operand, count, start, writes=writes))[:, 0]

    def line(
        self, operand: SSAValue, count: int, start: int = 0, *, writes: bool = False
    ) -> Region:
        """Those elements, as a region of one row."""
        tile = self.tile(operand)
        size = tile.type.dtype.size
        if not 0 <= start <= start + count <= tile.span // size:
            raise self.fault(
                "bounds",
                f"{'writes' if writes else 'reads'} elements {start}..{start + count} of "
                f"{name_of(tile.origin)}, which has {tile.span // size}",
            )
        view, backlog = self._on_chip(operand, writes, start * size, (count,), (size,))
        grid = _plain_grid(tile.address + start * size, size, (1, count), (0, size))
        return Region(backlog, grid, ViewAccessor(view[:, None]), self.cores, view.dtype)

    def scratch(self, operand: SSAValue | None, size: int | None = None) -> None:
        """Notes that the op overwrites the first bytes of its `tmp`: by default, all of it."""
        if operand is None or not self._op.uses_scratch(self.target):
            return
        tile = self.tile(operand)
        size = min(size or tile.type.size, tile.type.size)
        if tile.layout.strides == tile.type.strides or 1 in tile.type.shape:
            self.line(operand, size // tile.type.dtype.size, writes=True)
        else:
            self.writer(operand, tile.type.shape)
        self._accesses[-1] = self._accesses[-1]._replace(scratch=True)

    def _rectangle(
        self, tile: TileDescriptor, shape: Shape | None, at: Shape, writes: bool
    ) -> Shape:
        rows, cols = shape or tile.valid
        room = tile.room or tile.type.shape
        if not (0 <= at[0] <= room[0] - rows and 0 <= at[1] <= room[1] - cols):
            raise self.fault(
                "bounds",
                f"{'writes' if writes else 'reads'} {rows}x{cols} elements at {list(at)} of "
                f"{name_of(tile.origin)}, which is {show_shape(room)}"
                + (" where it lies within its parent" if tile.room else ""),
            )
        return rows, cols

    def _strided(
        self, operand: SSAValue, writes: bool, offset: int, shape: Shape, strides: Shape
    ) -> Region:
        view, backlog = self._on_chip(operand, writes, offset, shape, strides)
        grid = _plain_grid(self.tile(operand).address + offset, view.itemsize, shape, strides)
        return Region(backlog, grid, ViewAccessor(view), self.cores, view.dtype)

    def _accessor(
        self, operand: SSAValue, shape: Shape | None, at: Shape, writes: bool
    ) -> Accessor:
        tile = self.tile(operand)
        if (packing := tile.type.packing) != (1, 1):
            shape, axis = self._rectangle(tile, shape, at, writes), packing.index(2)
            if at[axis] % 2:
                raise self.fault("bounds", f"starts within a byte of {name_of(tile.origin)}")
            pairs = -(-shape[0] // packing[0]), -(-shape[1] // packing[1])
            stored = self._boxes(operand, pairs, (at[0] // packing[0], at[1] // packing[1]), writes)
            return PackedAccessor(stored, axis + 1, shape[axis])
        if not tile.type.is_boxed:
            return self.region(operand, shape, at, writes=writes)
        return self._boxes(operand, self._rectangle(tile, shape, at, writes), at, writes)

    def _boxes(self, operand: SSAValue, shape: Shape, at: Shape, writes: bool) -> Region:
        (rows, cols), tile = shape, self.tile(operand)
        layout = tile.layout.stored
        (height, width), (down, row, across, col) = (
            map(min, layout.box, layout.shape),
            layout.strides,
        )
        if down == height * row or layout.rows == 1:
            # Rows are evenly spaced, so the rectangle need not be widened to whole boxes down.
            height, down = 1, row
        (top, skipped_rows), (left, skipped_cols) = divmod(at[0], height), divmod(at[1], width)
        counts = math.ceil((skipped_rows + rows) / height), math.ceil((skipped_cols + cols) / width)
        boxes, backlog = self._on_chip(
            operand,
            writes,
            top * down + left * across,
            (counts[0], height, counts[1], width),
            (down, row, across, col),
        )
        part = slice(skipped_rows, skipped_rows + rows), slice(skipped_cols, skipped_cols + cols)
        axes = GridAxis(at[0], rows, height, down, row), GridAxis(at[1], cols, width, across, col)
        grid = Grid(tile.address, boxes.itemsize, *axes)
        return Region(backlog, grid, BoxedAccessor(boxes, *part), self.cores, boxes.dtype)

    def _on_chip(
        self,
        operand: SSAValue,
        writes: bool,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> tuple[Array, Backlog]:
        tile = self.tile(operand)
        space, dtype = tile.type.space, NUMPY_TYPES[tile.type.dtype]
        if 0 in shape:
            nothing = np.empty((self.cores, *shape), dtype)
            return nothing, Backlog(nothing, self.host)
        start, capacity = tile.address + offset, self.target.capacity[space]
        end = start + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if not self._batch.memory.holds(space, start, end + dtype.itemsize):
            raise self.fault(
                "bounds",
                f"touches {space} bytes {start}..{end + dtype.itemsize} of {name_of(tile.origin)}, "
                f"but {space} has {capacity} on {self.target}",
            )
        if tile.address % BLOCK_BYTES and self._op.pipe(self.target) is not Pipe.S:
            raise self.fault(
                "bounds",
                f"needs {name_of(tile.origin)} at a multiple of {BLOCK_BYTES} bytes, "
                f"not at {tile.address}",
            )
        owner = self.vector_core.index if self.is_mixed and space is Space.VEC else 0
        access = Access(
            operand, writes, space, start, shape, strides, dtype.itemsize, tile, owner=owner
        )
        self._accesses.append(access)
        backlog = self._batch.memory.backlog(owner, space, end + dtype.itemsize)
        strides = backlog.memory.shape[1], *strides
        return np.ndarray((self.cores, *shape), dtype, backlog.memory, start, strides), backlog

    def window_shape(self, operand: SSAValue) -> tuple[int, ...]:
        view: View = self.value(operand)
        return tuple(map(uniform, view.shape))

    def window(
        self,
        operand: SSAValue[ShapedType],
        shape: tuple[int, ...] | None = None,
        strides: tuple[int, ...] | None = None,
        *,
        writes: bool = False,
        atomic: bool = False,
    ) -> Accessor:
        """The corner of a window of GM that has this shape: by default, all of it."""
        view: View = self.value(operand)
        shape = shape or self.window_shape(operand)
        dtype = NUMPY_TYPES[operand.type.dtype]
        strides = tuple(uniform(stride) * dtype.itemsize for stride in strides or view.strides)
        if min(shape) == 0:
            return ViewAccessor(np.empty((self.cores, *shape), dtype))
        access = Access(operand, writes, NO_ARRAY, 0, shape, strides, dtype.itemsize, atomic=atomic)
        return self._placed(
            WindowAccessor(self._op, self.cores, dtype, access, self._registers[operand])
        )

    def element(
        self, operand: SSAValue[PtrType], index: SSAValue, *, writes: bool = False
    ) -> Accessor:
        """One element of GM for each core."""
        dtype = NUMPY_TYPES[operand.type.dtype]
        registers = self._registers[operand], self._registers[index]
        access = Access(operand, writes, NO_ARRAY, 0, (), (), dtype.itemsize)
        return self._placed(ElementAccessor(self._op, self.cores, dtype, access, *registers))

    def narrow(self, operand: SSAValue, narrowing: Narrowing) -> None:
        """Notes that indices choose which entries of a window the op touches."""
        for position, access in enumerate(self._accesses):
            if access.operand is operand:
                self._narrowing = position, narrowing
                return

    def _placed(self, window: WindowAccessor) -> WindowAccessor:
        self._windows.append((len(self._accesses), window))
        self._accesses.append(window.move(self._batch.registers))
        return window


def _plain_grid(address: int, size: int, shape: Shape, strides: Shape) -> Grid:
    return Grid(
        address,
        size,
        GridAxis(0, shape[0], 1, strides[0], 0),
        GridAxis(0, shape[1], 1, strides[1], 0),
    )


def _lone(array: Array) -> Array:
    """NumPy has a faster path for a lone value than for one that it must broadcast."""
    return array.reshape(()) if array.size == 1 else array
