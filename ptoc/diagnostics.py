"""Errors, and how they are shown: the place, the source line, the cause and a remedy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from types import TracebackType
from typing import Literal, NamedTuple, ParamSpec, TypeVar

_SHOWN_COLUMNS = 160

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Location(NamedTuple):
    file: str
    line: int
    column: int
    text: str = ""
    """The source line, where it is known."""
    name: str = ""
    """What the author called the value defined here, such as `%tile`."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The source line, cut to a readable width, with a caret under the column."""
        if not self.text.strip():
            return []
        start = max(0, self.column - _SHOWN_COLUMNS // 2) if self.column > _SHOWN_COLUMNS else 0
        shown = "".join(c if c.isprintable() else " " for c in self.text[start:][:_SHOWN_COLUMNS])
        cut = " ..." if len(self.text) > start + _SHOWN_COLUMNS else ""
        return [shown.rstrip() + cut, " " * (self.column - 1 - start) + "^"]


@dataclass(frozen=True)
class Diagnostic:
    location: Location | None
    message: str
    severity: Literal["error", "warning", "note", "remark"] = "error"
    notes: Sequence["Diagnostic"] = field(default=())
    help: str = ""

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        lines = [f"{place}{self.severity}: {self.message}"]
        lines += self.location.excerpt() if self.location and self.severity != "remark" else []
        lines += map(str, self.notes)
        lines += [f"help: {self.help}"] if self.help else []
        return "\n".join(lines)


def note(location: Location | None, message: str) -> Diagnostic:
    return Diagnostic(location, message, "note")


class PtocError(Exception):
    """Anything that ptoc reports about a kernel or its arguments."""

    has_context = False
    """Whether the message says in which block and iteration it happened."""

    def __init__(
        self,
        location: Location | None,
        message: str,
        *,
        notes: Sequence[Diagnostic] = (),
        help: str = "",
    ) -> None:
        super().__init__(location, message)
        self.diagnostic = Diagnostic(location, message, notes=notes, help=help)

    def __str__(self) -> str:
        return str(self.diagnostic)

    def __reduce__(self) -> tuple[object, ...]:
        # By default pickle would call the constructor with `args`, which are not its arguments.
        return BaseException.__new__, (type(self), *self.args), vars(self)


class CompileError(PtocError):
    """The kernel is not valid PTO, or cannot be compiled."""


class Unsupported(CompileError):
    """The kernel is valid PTO that ptoc does not cover."""


class ArgumentError(PtocError, ValueError):
    """A launch was given arguments that do not fit the kernel."""


class ExecutionError(PtocError):
    """A run cannot go on: a trap, a division by zero, or a limit was passed."""


FaultKind = Literal["race", "deadlock", "flag", "leak", "bounds", "uninit", "alias", "device"]


class KernelFault(PtocError):
    """The kernel breaks a rule of the machine."""

    def __init__(
        self,
        kind: FaultKind,
        location: Location | None,
        message: str,
        *,
        notes: Sequence[Diagnostic] = (),
        help: str = "",
    ) -> None:
        super().__init__(location, f"{kind}: {message}", notes=notes, help=help)
        self.kind = kind


def user_facing(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For an entry point: an error's traceback shows the user's own frames, and not ptoc's."""

    @wraps(function)
    def entry(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except PtocError as error:
            error.__traceback__ = _users_frames(error.__traceback__)
            raise

    return entry


def _users_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = list[TracebackType]()
    while traceback is not None:
        if not traceback.tb_frame.f_globals.get("__name__", "").startswith(("ptoc.", "xdsl.")):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
