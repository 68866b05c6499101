"""The module as a whole: its target, its functions and its text."""

from collections.abc import Iterator
from io import StringIO

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import CompileError, Location
from ptoc.dialects.asm.locations import clone, location_of
from ptoc.dialects.asm.printer import PTOPrinter
from ptoc.target import A3, TARGETS, Target

ARCH = "pto.target_arch"
ENTRY = "pto.entry"
INLINED = "ptoc.inlined"
"""Marks a public function whose calls have been replaced with its body."""


class Module(ModuleOp):
    """A module whose `str` is PTO text."""

    def text(self, *, locations: bool = False) -> str:
        stream = StringIO()
        PTOPrinter(stream, print_debuginfo=locations).print_op(self)
        return stream.getvalue() + "\n"

    def copy(self, arch: str | None = None) -> "Module":
        """A deep copy, verified, for this target or another."""
        from ptoc.dialects.verifier import verify

        copied = clone(self, {})
        if arch is not None:
            copied.attributes[ARCH] = StringAttr(target_named(arch).name)
        verify(copied)
        return copied

    def __str__(self) -> str:
        return self.text()


def target_named(name: str, location: Location | None = None) -> Target:
    if name not in TARGETS:
        raise CompileError(location, f"unknown architecture '{name}': expected a3 or a5")
    return TARGETS[name]


def target_of(op: Operation) -> Target:
    """The target of the outermost module that names one."""
    target, ancestor = A3, op
    while ancestor is not None:
        if isinstance(arch := ancestor.attributes.get(ARCH), StringAttr):
            target = target_named(arch.data, location_of(ancestor))
        ancestor = ancestor.parent_op()
    return target


def functions(module: ModuleOp) -> Iterator[FuncOp]:
    """The functions that have a body, in this module and those nested in it."""
    for op in module.ops:
        if isinstance(op, ModuleOp):
            yield from functions(op)
        elif isinstance(op, FuncOp) and op.body.blocks:
            yield op


def kernels(module: ModuleOp) -> list[FuncOp]:
    """The functions that may be launched: those marked `pto.entry`, and those that none calls."""
    defined = list(functions(module))
    called = {
        op.callee.string_value()
        for function in defined
        for op in function.walk()
        if isinstance(op, CallOp) and op.callee.string_value() != function.sym_name.data
    }
    helpers = {f for f in defined if f.sym_name.data in called or INLINED in f.attributes}
    return [f for f in defined if f not in helpers or ENTRY in f.attributes] or defined


def entry_function(module: ModuleOp, name: str | None = None) -> FuncOp:
    """The function with this name; else the one marked `pto.entry`; else the one not called."""
    defined = list(functions(module))
    if name is not None:
        candidates = [f for f in defined if f.sym_name.data == name.removeprefix("@")]
    else:
        candidates = [f for f in defined if ENTRY in f.attributes] or kernels(module)
    if len(candidates) == 1:
        return candidates[0]
    names = ", ".join(f.sym_name.data for f in defined) or "none"
    problem = f"no function is called '{name}'" if name else "it is not clear which function to run"
    raise CompileError(
        location_of(module), problem, help=f"name the entry; the functions are: {names}"
    )
