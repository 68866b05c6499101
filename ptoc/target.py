"""The machines that ptoc compiles for: their pipes, memories and ordering rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

_Value = TypeVar("_Value")

KIB = 1024

BLOCK_BYTES = 32
"""On-chip addresses, and the rows of an unboxed tile, are multiples of this."""

REPEAT_BYTES = 256
"""What a vector instruction handles in one repeat."""

MAX_REPEATS = 255
"""The most repeats in one vector instruction."""

MAX_CUBE_EXTENT = 4095
"""The most rows or columns that a cube instruction can name."""

MAX_BLOCKS = 1 << 20
"""In one launch."""

EVENT_IDS = 8
"""Flags for each ordered pair of pipes."""

CROSS_CORE_IDS = 16
"""Counters through which cores signal one another."""

MAX_CROSS_CORE_COUNT = 15

CACHE_LINE_BYTES = 64
"""Scalar accesses to GM go through a write-back cache in each core."""

MX_GROUP = 32
"""Values that share one scale in the MX formats."""

OPERAND_BYTES_PER_SCALE = 16
"""The cube finds an MX operand's scales at its address divided by this."""

CHAINED_BYTES = 16 * REPEAT_BYTES
"""A V op that reads exactly what a V op of at least this size wrote needs no barrier."""

CHAINED_FRACTALS = 10
"""Nor does a matmul that follows another into an accumulator of this many 16x16 fractals."""


class Pipe(StrEnum):
    S = "PIPE_S"
    V = "PIPE_V"
    M = "PIPE_M"
    MTE1 = "PIPE_MTE1"
    MTE2 = "PIPE_MTE2"
    MTE3 = "PIPE_MTE3"
    FIX = "PIPE_FIX"
    ALL = "PIPE_ALL"


PIPES = tuple(pipe for pipe in Pipe if pipe is not Pipe.ALL)


class Space(StrEnum):
    GM = "gm"
    VEC = "vec"
    MAT = "mat"
    LEFT = "left"
    RIGHT = "right"
    ACC = "acc"
    BIAS = "bias"
    SCALING = "scaling"
    LEFT_SCALES = "left_scales"
    RIGHT_SCALES = "right_scales"
    """MX scales lie beside their operands. Text calls both `scaling`: the tile's layout decides."""


SCALES_OF = {Space.LEFT: Space.LEFT_SCALES, Space.RIGHT: Space.RIGHT_SCALES}


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    capacity: Mapping[Space, int]
    """Bytes in each on-chip space."""
    reserved: Mapping[Space, int]
    """Bytes at the top of a space that belong to the runtime."""
    in_order: frozenset[Pipe]
    """Pipes whose ops never overlap one another, and so need no barrier."""
    vector_cores: int
    cube_cores: int
    works_in_registers: bool
    """Whether vector ops go through registers. If not, they need scratch, and step along rows."""
    hidden_scratch: range | None
    """The UB bytes that some ops overwrite without naming them."""
    left_is_column_major: bool
    """The order of the boxes in L0A."""
    has_simt: bool
    """Whether the vector unit can follow indices itself. If not, the scalar unit does."""
    has_low_precision: bool
    """Floats of 8 bits or fewer, and the MX formats."""
    has_direct_links: bool
    """Whether the cores of a block can write one another's memories, and signal one at a time."""
    waits_stall_core: bool
    """Whether a wait for another core holds every pipe, and not only the one that it names."""
    has_tf32: bool
    has_l2_hints: bool

    def __str__(self) -> str:
        return self.name.upper()

    def plannable(self, space: Space) -> int:
        return self.capacity[space] - self.reserved.get(space, 0)


@dataclass(frozen=True)
class PerTarget(Generic[_Value]):
    """A fact about an op that differs from target to target: `SPACES[target]`."""

    a3: _Value
    a5: _Value

    def __getitem__(self, target: Target) -> _Value:
        return getattr(self, target.name)


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def alignment(space: Space) -> int:
    """What ptoas asks of a tile's address."""
    return 512 if space in (Space.LEFT, Space.RIGHT, Space.ACC) else BLOCK_BYTES


def _kib(**sizes: int) -> dict[Space, int]:
    return {Space(space): size * KIB for space, size in sizes.items()}


A3_HIDDEN_SCRATCH = range(184 * KIB, 192 * KIB)

A3 = Target(
    "a3",
    capacity=_kib(vec=192, mat=512, left=64, right=64, acc=128, bias=1, scaling=2)
    | _kib(left_scales=0, right_scales=0),
    reserved={},
    in_order=frozenset({Pipe.S}),
    vector_cores=48,
    cube_cores=24,
    works_in_registers=False,
    hidden_scratch=A3_HIDDEN_SCRATCH,
    left_is_column_major=False,
    has_simt=False,
    has_low_precision=False,
    has_direct_links=False,
    waits_stall_core=True,
    has_tf32=False,
    has_l2_hints=False,
)
A5 = Target(
    "a5",
    capacity=_kib(vec=256, mat=512, left=64, right=64, acc=256, bias=4, scaling=4)
    | _kib(left_scales=4, right_scales=4),
    reserved=_kib(vec=8),
    in_order=frozenset({Pipe.S, Pipe.V, Pipe.M, Pipe.FIX}),
    vector_cores=64,
    cube_cores=32,
    works_in_registers=True,
    hidden_scratch=None,
    left_is_column_major=True,
    has_simt=True,
    has_low_precision=True,
    has_direct_links=True,
    waits_stall_core=False,
    has_tf32=True,
    has_l2_hints=True,
)

TARGETS = {"a2": A3, "a2a3": A3, "a3": A3, "a5": A5}
