"""Makes one module of those that ptodsl nests in a container, one for each kernel or backend."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of

_BACKEND, _KIND = "pto.backend", "pto.kernel_kind"


def link(container: ModuleOp) -> None:
    """Moves their functions up, where a definition takes the place of its declarations."""
    ops = [op for block in container.body.blocks for op in block.ops]
    children = [op for op in ops if isinstance(op, ModuleOp) and _BACKEND in op.attributes]
    if not children or len(children) < len(ops):
        return
    linked = dict[object, Operation]()
    for child in children:
        for op in [op for region in child.regions for block in region.blocks for op in block.ops]:
            op.detach()
            if _KIND in child.attributes and _is_definition(op):
                op.attributes.setdefault(_KIND, child.attributes[_KIND])
            name = op.properties.get("sym_name", op)
            if (other := linked.setdefault(name, op)) is op:
                continue
            if other.properties.get("function_type") != op.properties.get("function_type") or (
                _is_definition(op) and _is_definition(other) and not _is_copy(op, other)
            ):
                shown = name.data if isinstance(name, StringAttr) else name
                raise CompileError(location_of(op), f"two modules differ on what @{shown} is")
            if _is_definition(op):
                linked[name] = op
        child.detach()
    container.body.blocks[0].add_ops(linked.values())


def _is_definition(op: Operation) -> bool:
    return isinstance(op, FuncOp) and any(region.blocks for region in op.regions)


def _is_copy(op: Operation, other: Operation) -> bool:
    """Each module has its own copy of the helpers that it calls."""
    return op.is_structurally_equivalent(other)
