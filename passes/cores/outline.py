"""ptoas lowers all but `scf.for` and `scf.if` to branches, which a section cannot hold."""

from itertools import count

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc.dialects.asm.locations import clone, set_name
from ptoc.dialects.pto.attributes import KernelKindAttr
from ptoc.dialects.pto.extents import resizers
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.dialects.pto.ops.cross_core import SetFftsOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.purity import is_pure
from ptoc.passes.analysis.access_tree import blocks_in

_PIPE = "ptoc.pipe"


def replace_branching_sections(function: FuncOp) -> None:
    """Makes functions of them, or drops them if the whole function is for one kind of core."""
    holders = dict.fromkeys(block.parent_op() for block in blocks_in(function))
    sections = [op for op in holders if isinstance(op, SectionOp)]
    if not (branching := [section for section in sections if _branches(section)]):
        return
    if len({section.KIND for section in sections}) > 1:
        for section in branching:
            _outline(section, function)
        return
    function.attributes[KernelKindAttr.name] = KernelKindAttr(sections[0].KIND)
    for section in sections:
        Rewriter.inline_block(section.body.block, InsertPoint.before(section))
        Rewriter.erase_op(section)


def _branches(section: SectionOp) -> bool:
    holders = (block.parent_op() for block in blocks_in(section))
    return not all(isinstance(op, SectionOp | scf.ForOp | scf.IfOp) for op in holders)


def _outline(section: SectionOp, function: FuncOp) -> None:
    """What the section takes from outside is made again if it can be, and is otherwise passed."""
    block, names, passed = Block(), dict[SSAValue, SSAValue](), list[SSAValue]()
    setup = [op for op in function.body.blocks[0].ops if isinstance(op, SetFftsOp)]
    pending = [value for op in (*setup, *section.walk()) for value in op.operands]
    remade = set[Operation](setup)
    while pending:
        value = pending.pop()
        if section.is_ancestor(maker := value.owner) or maker in remade or value in names:
            continue
        if not all(map(section.is_ancestor, resizers(value))):
            return  # A copy would have another valid shape.
        if isinstance(maker, Operation) and (is_pure(maker) or isinstance(maker, AllocOp)):
            remade.add(maker)
            pending += maker.operands
        else:
            names[value] = block.insert_arg(value.type, len(passed))
            set_name(names[value], value.name_hint)
            passed.append(value)
    ops = [*(op for op in function.walk() if op in remade), *section.body.block.ops]
    block.add_ops([*(clone(op, names) for op in ops), ReturnOp()])
    _tell_pipes_apart(block)
    name = _unused_name(function, f"{function.sym_name.data}_{section.KIND}")
    callee = FuncOp(name, (block.arg_types, ()), Region(block), "private")
    callee.attributes[KernelKindAttr.name] = KernelKindAttr(section.KIND)
    call = CallOp(name, passed, [])
    callee.location = call.location = section.location
    Rewriter.insert_op(callee, InsertPoint.after(function))
    Rewriter.replace_op(section, call)


def _tell_pipes_apart(body: Block) -> None:
    """ptoas merges blocks that differ only in their operands, and then loses track of a pipe."""
    numbers = dict[SSAValue, int]()
    for op in body.walk():
        if isinstance(op, PipeTrafficOp) and op.handle:
            op.attributes[_PIPE] = IntegerAttr(numbers.setdefault(op.handle, len(numbers)), i32)


def _unused_name(beside: FuncOp, stem: str) -> str:
    assert beside.parent is not None
    taken = {op.sym_name.data for op in beside.parent.ops if isinstance(op, FuncOp)}
    return next(name for n in count() if (name := f"{stem}{n or ''}") not in taken)
