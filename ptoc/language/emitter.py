"""Where the ops of the kernel that is being built go, and the Python line that they come from."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Hashable, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from numbers import Real
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerAttr, IntegerType
from xdsl.ir import Block, Operation, SSAValue

from ptoc.diagnostics import CompileError, Location, note
from ptoc.dialects.asm.locations import locate, location_of, set_name
from ptoc.language.object_graph import ObjectGraph
from ptoc.target import Target

if TYPE_CHECKING:
    from ptoc.dialects.pto.ops.sections import SectionOp
    from ptoc.language.scalars import Scalar
    from ptoc.language.structs import StructLayout
    from ptoc.language.tiles import Tile

Variables = dict[Hashable, object]

_Op = TypeVar("_Op", bound=Operation)
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_SHOWN_CALLERS = 4


class PyptoBuild:
    """What only a kernel that is built by PyPTO's rules has."""

    def __init__(self, takes_locks: bool) -> None:
        self.takes_locks = takes_locks
        self.sections = set[type["SectionOp"]]()
        """The kinds that have been met, whether they were read or passed over."""
        self.mutexes = dict[int, tuple["Tile", tuple[int, ...]]]()
        """The slots of groups, by number, with their ids."""


class Emitter:
    def __init__(self, target: Target, entry: Block, location: Location) -> None:
        self.target = target
        self.location = location
        self.pypto: PyptoBuild | None = None
        self.section: type[SectionOp] | None = None
        self.structs: dict[StructLayout, list[int]] = {}
        """The identities of the structs of each type."""
        self.restrided = set[object]()
        """The tensors that `set_stride` has been given."""
        self.extents: dict[str, Scalar] = {}
        """The run-time extents of the parameters, by name."""
        self.callers = list[Location]()
        self.intrinsic: Callable[..., object] | None = None
        """The `pl` function that the kernel is calling."""
        self.state = Variables()
        """Variables without a Python name, such as cursors. Loops and branches carry them too."""
        self.scopes = list[Variables]()
        """The variables of each call in progress."""
        self.choices: dict[int, Tile] = {}
        """The tiles with an open valid shape that a loop or a branch gave, by number."""
        self.last_checks = list[Callable[[], None]]()
        """What cannot be judged until the kernel is whole."""
        self.keys = dict[str, object]()
        """Constants that the launch chose. The kernel and its helpers see them as globals."""
        self.has_mutexes = False
        self._identities = 0
        self._outside: list[object] | None = None
        self._blocks = [entry]
        self._constants = dict[str, SSAValue]()

    def error(
        self, message: str, help: str = "", kind: type[CompileError] = CompileError
    ) -> CompileError:
        callers = self.callers[::-1][:_SHOWN_CALLERS]
        notes = [note(caller, "called from here") for caller in callers]
        return kind(self.location, message, notes=notes, help=help)

    def usage(self) -> str:
        """For an error in the arguments of the `pl` function that the kernel is calling."""
        if self.intrinsic is None:
            return ""
        parameters = inspect.signature(self.intrinsic).parameters.values()
        plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        return f"it is called as {self.intrinsic.__qualname__}{plain}"

    def sees(self, value: SSAValue) -> bool:
        """Whether the value is in scope."""
        home = value.owner if isinstance(value.owner, Block) else value.owner.parent
        return home in self._blocks

    def may_repeat(self, value: SSAValue | None) -> bool:
        """Whether a value was made within a run-time loop that is still being built."""
        loops = (block for block in self._blocks[1:] if block.args)
        return value is not None and any(block.is_ancestor(value.owner) for block in loops)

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

    def constant(
        self, attribute: IntegerAttr[IntegerType | IndexType] | FloatAttr[AnyFloat]
    ) -> SSAValue:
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

    def reserve_identities(self, count: int) -> int:
        """The first of some numbers that no other tile has."""
        self._identities += count
        return self._identities - count

    @contextmanager
    def conditional(self) -> Generator[None]:
        """For code that Python sees once, but that may run any number of times."""
        outer, self._outside = self._outside, [v for scope in self.scopes for v in scope.values()]
        yield
        self._outside = outer

    def natively(
        self, function: Callable[..., _Result], /, *args: object, **named: object
    ) -> _Result:
        """Lets Python make a call, unless it changes what outlives the loop or branch it is in."""
        if self._outside is None:
            return function(*args, **named)
        given = ObjectGraph([function, *args, *named.values()])
        result = function(*args, **named)
        if changed := [*given.changed()]:
            older = ObjectGraph(self._outside).objects
            for value in changed:
                require(
                    id(value) not in older,
                    f"this changes {describe(value)} from outside a run-time loop or branch",
                    help="Python would change it once, while compiling; keep the state in numbers",
                )
        return result

    @contextmanager
    def active(self) -> Generator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)


_ACTIVE = ContextVar[Emitter | None]("emitter", default=None)


def emitter(user: str = "this value") -> Emitter:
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
    return emitter().emit(op)


def require(condition: object, message: str, help: str = "") -> None:
    if not condition:
        raise emitter().error(message, help)


def describe(value: object) -> str:
    return repr(value) if isinstance(value, Real | str | None) else f"a {type(value).__name__}"


def expect(value: object, *kinds: type[_Result]) -> _Result:
    """The value, if it is of one of these classes."""
    if not isinstance(value, kinds):
        wanted = " or a ".join(kind.__name__ for kind in kinds)
        raise emitter().error(f"expected a {wanted}, not {describe(value)}", emitter().usage())
    return value


def _rename(function: object, name: str) -> None:
    while function is not None:
        function = cast(Callable[..., object], function)
        function.__name__, function.__qualname__ = name, f"pl.{name}"
        function = getattr(function, "__wrapped__", None)


def name_intrinsics(names: Mapping[str, object]) -> None:
    """Calls each public function of a module by the name that it has there."""
    for name, function in names.items():
        if not name.startswith("_"):
            _rename(function, name)


def intrinsic(
    function: Callable[_Parameters, _Result], name: str | None = None
) -> Callable[_Parameters, _Result]:
    """Makes a function a part of the language, which only a kernel may call."""
    _rename(function, name or function.__name__)

    @wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        active = emitter(function.__qualname__)
        outer, active.intrinsic = active.intrinsic, active.intrinsic or function
        result = function(*args, **kwargs)
        active.intrinsic = outer  # An exception leaves it set, for the report.
        return result

    return checked


def name_value(value: SSAValue, name: str) -> None:
    """Gives a value its first Python name, for the text of the kernel and for reports."""
    if value.name_hint is None:
        set_name(value, name.replace("[", "_").rstrip("]") if name.isascii() else None)
        if isinstance(value.owner, Operation) and (location := location_of(value.owner)):
            locate(value.owner, location._replace(name=name))
