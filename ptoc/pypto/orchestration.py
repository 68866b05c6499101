"""The part of a PyPTO program that submits tasks, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ptoc.diagnostics import Location
from ptoc.dialects.pto.dtypes import DType


class Intent(Enum):
    """What a program or a task declares that it does to a tensor."""

    IN = auto()
    OUT = auto()
    INOUT = auto()
    NEW = auto()
    """The runtime allocates it for the task."""
    NONE = auto()
    """It is a scalar, or a tensor that is to order nothing."""


@dataclass(frozen=True, eq=False)
class Variable:
    name: str


@dataclass(frozen=True)
class Apply:
    """One of the orchestrator's operators."""

    operator: str
    operands: Sequence["Expression"] = ()


@dataclass(frozen=True, eq=False)
class Create:
    name: str
    shape: "Expression"
    dtype: DType
    fill: float | None = None
    is_tracked: bool = True
    """Whether the runtime orders the tasks that use it."""


class KernelSource(NamedTuple):
    path: Path
    functions: Sequence[str]
    """One, or one for the cube and one for the vector cores."""
    lanes: int = 1
    """How many of a block's vector cores run it."""
    loops: Sequence[Sequence[Location | None]] = ()
    """Where each function's loops are in Python, in order. The text does not say."""

    @property
    def name(self) -> str:
        return self.path.stem if len(self.functions) > 1 else self.functions[0]


class Argument(NamedTuple):
    value: "Expression"
    """None for the ring of a pipe, which each launch is given afresh."""
    intent: Intent = Intent.NONE


class DispatchTest(NamedTuple):
    """A comparison of an element with a number, which is made when the task is ready."""

    operator: str
    tensor: "Expression"
    element: "Expression"
    number: int


@dataclass(frozen=True)
class Submit:
    """Gives the id of the task."""

    kernel: KernelSource
    arguments: Sequence[Argument]
    """In the order of the kernel's own."""
    blocks: "Expression" = 1
    after: Sequence[Variable] = ()
    """Ids, or tuples of them. A tensor stands for the tasks that have written it."""
    predicate: DispatchTest | None = None


Expression = Variable | Apply | Create | Submit | DType | int | float | None


@dataclass(frozen=True)
class Let:
    target: Variable
    value: Expression
    location: Location | None = None


@dataclass(frozen=True)
class Body:
    statements: Sequence["Statement"]
    yields: Sequence[Expression] = ()


class Carry(NamedTuple):
    initial: Expression
    inside: Variable
    result: Variable
    gathers: bool = False
    """Whether it holds a task id for each trip, and a trip yields only its own."""


@dataclass(frozen=True)
class For:
    index: Variable
    bounds: tuple[Expression, Expression, Expression]
    body: Body
    carries: Sequence[Carry] = ()
    location: Location | None = None


@dataclass(frozen=True)
class If:
    condition: Expression
    then: Body
    otherwise: Body
    results: Sequence[Variable] = ()
    location: Location | None = None


@dataclass(frozen=True)
class Manual:
    """Within it, a task waits only for those that it names."""

    body: Body
    location: Location | None = None


Statement = Let | For | If | Manual


class ProgramParameter(NamedTuple):
    variable: Variable
    dtype: DType
    intent: Intent
    """`NONE` for a scalar."""
    location: Location | None = None


@dataclass(frozen=True)
class Orchestration:
    name: str
    parameters: Sequence[ProgramParameter]
    body: Body
