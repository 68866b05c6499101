"""Where the ops of the kernel that is being built go, and the Python line that they come from."""

from collections.abc import Callable, Generator, Hashable
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from ptoc.diagnostics import CompileError, Location, note
from ptoc.dialects.asm.locations import locate, location_of, set_name
from ptoc.target import Target

_Op = TypeVar("_Op", bound=Operation)
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_SHOWN_CALLERS = 4


class Builder:
    def __init__(self, target: Target, entry: Block, location: Location) -> None:
        self.target = target
        self.location = location
        self.callers = list[Location]()
        self.state = dict[Hashable, Any]()
        """Variables without a Python name, such as cursors. Loops and branches carry them too."""
        self.has_mutexes = False
        self._blocks = [entry]
        self._constants = dict[str, SSAValue]()

    def error(self, message: str, help: str = "") -> CompileError:
        callers = self.callers[::-1][:_SHOWN_CALLERS]
        notes = [note(caller, "called from here") for caller in callers]
        return CompileError(self.location, message, notes=notes, help=help)

    def sees(self, value: SSAValue) -> bool:
        """Whether the value is in scope."""
        home = value.owner if isinstance(value.owner, Block) else value.owner.parent
        return home in self._blocks

    def emit(self, op: _Op) -> _Op:
        if not all(map(self.sees, op.operands)):
            raise self.error(
                "this uses a value from a loop, branch or section that has ended",
                help="make the value before it",
            )
        locate(op, self.location)
        self.place(op)
        return op

    def place(self, op: Operation) -> None:
        self._blocks[-1].add_op(op)

    def constant(self, attribute: IntegerAttr[Any] | FloatAttr[Any]) -> SSAValue:
        """Constants stand at the top of the function, once each."""
        if (key := str(attribute)) not in self._constants:
            op, entry = arith.ConstantOp(attribute), self._blocks[0]
            locate(op, self.location)
            set_name(op.result, "c" + key.replace(" : index", "").replace(" : ", "_"))
            if entry.first_op is None:
                entry.add_op(op)
            else:
                entry.insert_op_before(op, entry.first_op)
            self._constants[key] = op.result
        return self._constants[key]

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        location = self.location
        self._blocks.append(block)
        yield
        self._blocks.pop()
        self.location = location

    @contextmanager
    def active(self) -> Generator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE = ContextVar[Builder | None]("builder", default=None)


def builder(user: str = "this value") -> Builder:
    if (active := _ACTIVE.get()) is None:
        raise OutsideKernel(
            None,
            f"{user} can only be used inside a kernel",
            help="use it in a function that has the @pl.jit decorator, and launch that",
        )
    return active


class OutsideKernel(CompileError, RuntimeError):
    """A `pl` op was called from ordinary Python."""


def emit(op: _Op) -> _Op:
    return builder().emit(op)


def require(condition: object, message: str, help: str = "") -> None:
    if not condition:
        raise builder().error(message, help)


def intrinsic(
    function: Callable[_Parameters, _Result], name: str | None = None
) -> Callable[_Parameters, _Result]:
    """Makes a function a part of the language, which only a kernel may call."""
    function.__name__ = name or function.__name__
    function.__qualname__ = f"pl.{function.__name__}"

    @wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        builder(function.__qualname__)
        return function(*args, **kwargs)

    return checked


def christen(value: SSAValue, name: str) -> None:
    """Gives a value its first Python name, for the text of the kernel and for reports."""
    if value.name_hint is None:
        set_name(value, name if name.isascii() else None)
        if isinstance(value.owner, Operation) and (location := location_of(value.owner)):
            locate(value.owner, location._replace(name=name))
