"""`pto-form-sections`: which kind of core runs what. ptoas cannot tell once there are flags."""

from dataclasses import dataclass
from itertools import groupby

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import clone, location_of
from ptoc.dialects.placement import own_kind
from ptoc.dialects.pto.attributes import KernelKind, KernelKindAttr
from ptoc.dialects.pto.ops.buffers import AliasOp, AllocOp, TReshapeOp, is_resized
from ptoc.dialects.pto.ops.sections import SectionCubeOp, SectionOp, SectionVectorOp
from ptoc.dialects.purity import is_pure
from ptoc.passes.analysis.access_tree import blocks_in
from ptoc.passes.analysis.footprints import lineage
from ptoc.passes.base import Pass
from ptoc.passes.modes import Mode, is_manual

_SECTIONS = {section.KIND: section for section in (SectionCubeOp, SectionVectorOp)}


@dataclass(frozen=True)
class FormSectionsPass(Pass):
    """Divide a function for both kinds of core into sections, each with the views it needs."""

    name = "pto-form-sections"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> None:
        if (stretches := _stretches(function)) and not is_manual(function, self.mode):
            for kind, body in stretches:
                wrap_in_section(kind, body)
        if _has_sections(function):
            _sink_reshapes(function)


def name_core(function: FuncOp) -> None:
    """Marks a function that is all for one kind of core."""
    is_assigned = _is_marked(function) or _has_sections(function)
    if not is_assigned and len(kinds := _kinds(function)) == 1:
        function.attributes[KernelKindAttr.name] = KernelKindAttr(kinds.pop())


def require_sections(function: FuncOp) -> None:
    if _stretches(function):
        message = f"@{function.sym_name.data} is for both kinds of core, and has no sections"
        raise CompileError(location_of(function), message, help="run pto-form-sections first")


def _stretches(function: FuncOp) -> list[tuple[KernelKind, list[Operation]]]:
    """The ops of each section that a function lacks. Empty unless it has both kinds of core."""
    if len(function.body.blocks) > 1 or _is_marked(function):
        return []
    kinds = {op: found for op in function.body.block.ops if (found := _kinds(op))}
    if any(len(found) > 1 for found in kinds.values()):
        return []
    runs = [(kind, [*ops]) for kind, ops in groupby(kinds, key=lambda op: min(kinds[op]))]
    if len(runs) < 2 or _has_sections(function):
        return []
    stretches = [(kind, _body(ops[0], ops[-1])) for kind, ops in runs]
    return stretches if all(_keeps_its_results(body) for _, body in stretches) else []


def wrap_in_section(kind: KernelKind, body: list[Operation]) -> None:
    section = _SECTIONS[kind].create(regions=[Region(block := Block())], location=body[0].location)
    Rewriter.insert_op(section, InsertPoint.after(body[-1]))
    for op in body:
        op.detach()
    block.add_ops(body)


def _sink_reshapes(function: FuncOp) -> None:
    """Makes reshaped views anew in each section that uses them.

    ptoas takes one outside the sections for work, and hides it in a section of its own.
    """
    views = [op for op in function.walk() if isinstance(op, AliasOp) and not _section_of(op)]
    for view in reversed(views):
        tile = view.results[0]
        if not any(isinstance(name.owner, TReshapeOp) for name in lineage(tile)):
            continue
        uses = [(use, _section_of(use.operation)) for use in tile.uses]
        sections = dict.fromkeys(section for _, section in uses)
        if is_resized(view.aliased) or (is_resized(tile) and len(sections) > 1):
            continue  # A copy could have another valid shape.
        for section in filter(None, sections):
            copy = clone(view, {})
            Rewriter.insert_op(copy, InsertPoint.at_start(section.body.block))
            for use in (use for use, around in uses if around is section):
                use.operation.operands[use.index] = copy.results[0]
        if uses and None not in sections:
            Rewriter.erase_op(view)


def _section_of(op: Operation | None) -> SectionOp | None:
    while op is not None and not isinstance(op, SectionOp):
        op = op.parent_op()
    return op


def _is_marked(function: FuncOp) -> bool:
    return any(
        op and KernelKindAttr.name in op.attributes for op in (function, function.parent_op())
    )


def _has_sections(function: FuncOp) -> bool:
    return any(isinstance(block.parent_op(), SectionOp) for block in blocks_in(function))


def _kinds(op: Operation) -> set[KernelKind]:
    ops = op.walk() if op.regions else (op,)
    return {kind for inner in ops if (kind := own_kind(inner))}


def _body(first: Operation, last: Operation) -> list[Operation]:
    """The ops from one to another, less those that can stay outside for later code to use."""
    body, op = dict[object, Operation](), first
    while op is not None and op is not last.next_op:
        only_names = is_pure(op) or isinstance(op, AllocOp)
        if not only_names or any(v.owner in body or is_resized(v) for v in op.operands):
            body[op] = op
        op = op.next_op
    return list(body.values())


def _keeps_its_results(body: list[Operation]) -> bool:
    inside = {inner for op in body for inner in op.walk()}
    return all(use.operation in inside for op in body for value in op.results for use in value.uses)
