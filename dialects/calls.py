"""Which function a call names, and how deep calls go."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.limits import MAX_NESTING
from ptoc.dialects.asm.locations import location_of


class Callees:
    """Finds callees in a table. xDSL would search the module for each call."""

    def __init__(self) -> None:
        self._tables = dict[Operation, dict[str, FuncOp]]()

    def of(self, call: CallOp) -> FuncOp | None:
        module = call.parent_op()
        while module is not None and not isinstance(module, ModuleOp):
            module = module.parent_op()
        if module is None:
            return None
        if module not in self._tables:
            self._tables[module] = {
                name.data: op
                for op in module.ops
                if isinstance(op, FuncOp)
                and isinstance(name := op.properties.get("sym_name"), StringAttr)
            }
        return self._tables[module].get(call.callee.string_value())


def check_depth(calls: list[CallOp], callees: Callees) -> None:
    """Refuses calls that, once inlined, would nest regions beyond the limit."""
    heights = dict[Operation, int]()

    def height(op: Operation, above: int) -> int:
        """How many regions there are, one within another, in an op that is in `above` others."""
        if op not in heights:
            heights[op] = 0  # Recursion is the inliner's to report.
            if isinstance(op, CallOp):
                callee = callees.of(op)
                inner = height(callee, above) if callee and above < MAX_NESTING else 1
                heights[op] = inner
            else:
                within = (child for r in op.regions for b in r.blocks for child in b.ops)
                nested = [child for child in within if child.regions or isinstance(child, CallOp)]
                heights[op] = 1 + max([height(child, above + 1) for child in nested], default=0)
        if above + heights[op] > MAX_NESTING:
            message = f"calls and regions are nested more than {MAX_NESTING} deep"
            raise CompileError(location_of(op), message)
        return heights[op]

    for call in calls:
        height(call, _ancestors(call))


def _ancestors(op: Operation) -> int:
    parent = op.parent_op()
    return 0 if parent is None else 1 + _ancestors(parent)
