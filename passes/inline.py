"""`pto-inline`."""

from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import IRNode, Operation, SSAValue

from ptoc.diagnostics import CompileError, Unsupported
from ptoc.dialects.asm.locations import clone, location_of
from ptoc.dialects.calls import Callees
from ptoc.dialects.module import ENTRY, INLINED, functions
from ptoc.dialects.placement import kinds_in
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.dialects.pto.ops.pipe_setup import FieldsOp
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.types import PtrType, ShapedType, TileBufType
from ptoc.dialects.regions import all_ops
from ptoc.passes.base import Pass, Remark
from ptoc.passes.cores.sections import wrap_in_section

MAX_INLINED_OPS = 200_000


@dataclass(frozen=True)
class InlinePass(Pass):
    """Inline the functions that touch memory, whose tiles and flags are their callers' too."""

    name = "pto-inline"

    def run(self, module: ModuleOp) -> list[Remark]:
        inliner = _Inliner()
        for function in functions(module):
            inliner.expand(function, ())
        inliner.finish(module)
        return []

    def rewrite(self, function: FuncOp) -> None:
        _Inliner().expand(function, ())


def inline_as_sections(function: FuncOp) -> None:
    """Also inlines the functions for one kind of core, which the pass leaves apart."""
    inliner = _Inliner(keeps_cores_apart=False)
    inliner.expand(function, ())
    inliner.finish(function.get_toplevel_object())


class _Inliner:
    def __init__(self, keeps_cores_apart: bool = True) -> None:
        self._keeps_cores_apart = keeps_cores_apart
        self.inlined = set[FuncOp]()
        self._touches_memory = dict[FuncOp, bool]()
        self._callees = Callees()
        self._is_mixed = cache(_is_mixed)
        self._budget = MAX_INLINED_OPS

    def finish(self, module: IRNode) -> None:
        """Marks the inlined functions, and drops the private ones that none calls any more."""
        ops = module.walk() if self.inlined and isinstance(module, Operation) else ()
        called = {self._callees.of(op) for op in ops if isinstance(op, CallOp)}
        for function in self.inlined:
            function.attributes[INLINED] = UnitAttr()
            is_private = function.sym_visibility == StringAttr("private")
            if is_private and ENTRY not in function.attributes and function not in called:
                function.detach()
                function.erase()

    def expand(self, function: FuncOp, callers: tuple[FuncOp, ...]) -> bool:
        """Inlines into a function, and says whether it touches memory."""
        if function not in self._touches_memory:
            for call in [op for op in all_ops(function) if isinstance(op, CallOp)]:
                callee = self._callees.of(call)
                if callee is function or callee in callers:
                    message = f"{call.callee} calls itself, which a core cannot do"
                    raise CompileError(location_of(call), message)
                if callee and callee.body.blocks and self.expand(callee, (*callers, function)):
                    self._expand_call(call, callee, function)
            self._touches_memory[function] = _touches_memory(function)
        return self._touches_memory[function]

    def _expand_call(self, call: CallOp, callee: FuncOp, caller: FuncOp) -> None:
        """A function for one kind of core stays a function, unless its caller has tiles too."""
        kind = declared_kind(callee)
        if kind and kind is not declared_kind(call) and self._is_mixed(call.get_toplevel_object()):
            has_tiles = any(isinstance(op, AllocOp) for op in caller.walk())
            if call.results or (self._keeps_cores_apart and not has_tiles):
                return
            wrap_in_section(kind, [call])
        self._inline(call, callee)

    def _inline(self, call: CallOp, callee: FuncOp) -> None:
        if len(callee.body.blocks) > 1:
            message = f"ptoc cannot inline {call.callee}, which branches with the cf dialect"
            raise Unsupported(location_of(call), message)
        self._budget -= sum(1 for _ in callee.walk())
        if self._budget < 0:
            message = f"inlining calls would add more than {MAX_INLINED_OPS:,} ops"
            raise CompileError(location_of(call), message)
        assert call.parent is not None
        mapping: dict[SSAValue, SSAValue] = dict(zip(callee.args, call.arguments, strict=True))
        *body, returning = callee.body.block.ops
        for op in body:
            call.parent.insert_op_before(clone(op, mapping), call)
        for result, returned in zip(call.results, returning.operands, strict=True):
            result.replace_all_uses_with(mapping[returned])
        call.detach()
        call.erase()
        self.inlined.add(callee)


def _is_mixed(module: IRNode) -> bool:
    return isinstance(module, Operation) and len(kinds_in([*module.walk()])) > 1


def _touches_memory(function: FuncOp) -> bool:
    returned = function.function_type.outputs
    return any(isinstance(type, TileBufType | PtrType | ShapedType) for type in returned) or any(
        isinstance(op, PipeOp | SyncOp | AllocOp | FieldsOp) for op in all_ops(function)
    )
