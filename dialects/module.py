"""The module as a whole: its target, its functions and its text."""

from collections.abc import Callable, Iterator
from io import StringIO

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import Location
from ptoc.dialects.asm.locations import clone, defined_by, locate, location_of, set_name
from ptoc.dialects.asm.printer import PTOPrinter
from ptoc.dialects.asm.reader import PTOParser
from ptoc.dialects.pto.arch import ARCH as ARCH
from ptoc.dialects.pto.arch import set_target
from ptoc.dialects.pto.arch import target_named as target_named
from ptoc.dialects.pto.arch import target_of as target_of
from ptoc.dialects.verifier import verify

ENTRY = "pto.entry"
INLINED = "ptoc.inlined"
"""Marks a public function whose calls have been replaced with its body."""


_Origin = tuple[Location | None, list[str | None]]


class Module(ModuleOp):
    """A module whose `str` is PTO text."""

    def text(self, *, locations: bool = False) -> str:
        stream = StringIO()
        PTOPrinter(stream, print_debuginfo=locations).print_op(self)
        return stream.getvalue() + "\n"

    def copy(self, arch: str | None = None) -> "Module":
        """A deep copy, verified, for this target or another."""
        if arch is None or target_named(arch) is target_of(self):
            copied = clone(self, {})
            if arch is not None:
                set_target(copied, target_of(self))
        else:  # Types depend on the target, wherever they stand, and the parser knows how.
            copied = _read_back(self.text(locations=True), arch, self._origins())
        verify(copied)
        return copied

    def _origins(self) -> list[_Origin]:
        """What the text leaves out: the author's lines, and names that it had to make unique."""
        return [(location_of(op), [v.name_hint for v in defined_by(op)]) for op in self.walk()]

    def __reduce__(self) -> tuple[Callable[..., "Module"], tuple[object, ...]]:
        # Pickle would follow the links from op to op, and run out of stack.
        return _read_back, (self.text(locations=True), target_of(self).name, self._origins())

    def __deepcopy__(self, memo: dict[int, object]) -> "Module":
        return clone(self, {})

    def __str__(self) -> str:
        return self.text()


def _read_back(text: str, arch: str | None, origins: list[_Origin]) -> Module:
    """Parses what a module printed, and gives its ops and values their own places and names."""
    module = PTOParser(text, arch, "<kernel>").module(Module)
    for op, (location, names) in zip(module.walk(), origins, strict=True):
        op.location = UnknownLoc()
        if location is not None:
            locate(op, location)
        for value, name in zip(defined_by(op), names, strict=True):
            set_name(value, name)
    return module


def functions(module: ModuleOp) -> Iterator[FuncOp]:
    """The functions that have a body, in this module and those nested in it."""
    for op in module.ops:
        if isinstance(op, ModuleOp):
            yield from functions(op)
        elif isinstance(op, FuncOp) and op.body.blocks:
            yield op
