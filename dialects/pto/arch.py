"""Which target a module is for."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ptoc.diagnostics import CompileError, Location
from ptoc.dialects.asm.locations import location_of
from ptoc.target import A3, TARGETS, Target

ARCH = "pto.target_arch"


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


def set_target(module: Operation, target: Target) -> None:
    """Keeps the module's own spelling of the target, such as `a2a3`."""
    declared = module.attributes.get(ARCH)
    if not (isinstance(declared, StringAttr) and target.name in declared.data):
        module.attributes[ARCH] = StringAttr(target.name)
