"""Gives each kind of core one section, which holds its slice of the whole program."""

from collections.abc import Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, Region, SSAValue

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of, name_of, set_name
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.dialects.pto.ops.cross_core import SetFftsOp
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp, ReserveBufferOp
from ptoc.dialects.pto.ops.scalar import GetSubblockIdxOp, GetSubblockNumOp
from ptoc.dialects.pto.ops.sections import SectionCubeOp, SectionVectorOp
from ptoc.dialects.purity import is_pure, may_trap
from ptoc.dialects.regions import forwardings, sources_of
from ptoc.passes.analysis.footprints import is_tile, passed_on, roots_of
from ptoc.passes.builder import Builder, erase_unused
from ptoc.passes.cores.sequential import SequentialProgram, Slice, Worker

_Names = dict[SSAValue, SSAValue]


def distribute(program: SequentialProgram) -> None:
    block, is_once = program.function.body.block, not program.uses_both_vector_cores()
    zero = program.constants(0, i64)
    common = _common(program)
    *ops, returning = (op for op in block.ops if op not in common)
    for value in returning.operands:
        if value.owner is not block and value.owner not in common:
            message = f"{name_of(value)} is returned, but is worked out by one core of several"
            raise Unsupported(location_of(returning), message, help="store it in GM")
    cube, vector = Block(), Block()
    cube.add_ops(_copies(ops, program.slice_of(Worker.CUBE), {}))
    if is_once:
        _fill_once(vector, ops, program, zero)
    else:
        vector.add_ops(_copies(ops, program.slice_of(Worker.VECTOR), {}))
    for op in reversed(ops):
        op.detach()
        op.erase(safe_erase=False)
    builder = Builder(program.constants, returning, program.function)
    builder.insert(SectionCubeOp.create(regions=[Region(cube)]))
    builder.insert(SectionVectorOp.create(regions=[Region(vector)]))
    erase_unused(reversed(common))


def _fill_once(
    section: Block, ops: list[Operation], program: SequentialProgram, zero: SSAValue
) -> None:
    """The first vector core does the work. What the two set up alike comes before they part."""
    first, second, names = program.slice_of(Worker.VECTOR), program.slice_of(Worker.IDLE), _Names()
    ends = [op for op in ops if isinstance(op, InitializePipeOp) and op in second]
    section.add_ops(_copies(ends, second, names))
    rest = [op for op in ops if op not in ends]
    working, idling = (_copies(rest, needed, names.copy()) for needed in (first, second))
    then = Region(Block([*working, scf.YieldOp()]))
    otherwise = Region(Block([*idling, scf.YieldOp()])) if idling else Region()
    index = GetSubblockIdxOp.create(result_types=[i64])
    test = arith.CmpiOp(index, zero, "eq")
    set_name(index.result, "subblock")
    set_name(test.result, "is_first")
    section.add_ops([index, test, scf.IfOp(test, [], then, otherwise)])


def _common(program: SequentialProgram) -> dict[Operation, None]:
    """What stays ahead of the sections: values that every core has alike, and shared tiles."""
    block = program.function.body.block
    shared = [root.owner for root in _shared_tiles(program) if isinstance(root.owner, AllocOp)]
    for alloc in shared:
        _hoist(alloc, alloc, block)
    common = dict[Operation, None]()
    for op in block.ops:
        is_settled = all(value.owner is block or value.owner in common for value in op.operands)
        is_plain = _is_uniform(op) and not is_tile(op.results[0])
        if is_settled and (is_plain or op in shared or isinstance(op, ReserveBufferOp | SetFftsOp)):
            common[op] = None
    return common


def _is_uniform(op: Operation) -> bool:
    differs = isinstance(op, GetSubblockIdxOp | GetSubblockNumOp)
    return is_pure(op) and not (differs or may_trap(op))


def _shared_tiles(program: SequentialProgram) -> list[SSAValue]:
    """Those that one core moves straight into the memory of another."""
    roots = {worker: dict[SSAValue, None]() for worker in Worker}
    for op, workers in program.workers.items():
        for tile in filter(is_tile, op.operands):
            for worker in workers:
                roots[worker] |= dict.fromkeys(roots_of(tile))
    return [root for root in roots[Worker.CUBE] if root in roots[Worker.VECTOR]]


def _hoist(op: Operation | Block, alloc: AllocOp, top: Block) -> None:
    if op is top:
        return
    is_carried = alloc.parent is not top and alloc.results[0] in passed_on(_blocks_round(alloc))
    if isinstance(op, Block) or is_carried or not (op is alloc or _is_uniform(op)):
        message = f"{name_of(alloc.results[0])} is used by both kinds of core"
        help = "make it at the top of the kernel, from constants and arguments"
        raise Unsupported(location_of(alloc), message, help=help)
    for value in op.operands:
        _hoist(value.owner, alloc, top)
    if (outer := top.find_ancestor_op_in_block(op)) is not op:
        assert outer is not None
        op.detach()
        top.insert_op_before(op, outer)


def _blocks_round(op: Operation | None) -> list[Block]:
    return [op.parent, *_blocks_round(op.parent_op())] if op and op.parent else []


def _copies(ops: Sequence[Operation], needed: Slice, names: _Names) -> list[Operation]:
    return [_copy(op, needed, names) for op in ops if op in needed]


def _copy(op: Operation, needed: Slice, names: _Names) -> Operation:
    """Leaves out the ops that are not needed, and the values that regions would hand to none."""

    def kept(values: tuple[SSAValue, ...]) -> list[SSAValue]:
        return [value for value in values if value in needed or not sources_of(value)]

    def rename(old: list[SSAValue], new: tuple[SSAValue, ...]) -> None:
        for value, copy in zip(old, new, strict=True):
            names[value] = copy
            set_name(copy, value.name_hint)

    regions = [Region() for _ in op.regions]
    for region, original in zip(regions, op.regions, strict=True):
        for old in original.blocks:
            arguments = kept(old.args)
            region.add_block(block := Block(arg_types=[value.type for value in arguments]))
            rename(arguments, block.args)
            block.add_ops(_copies([*old.ops], needed, names))
    _, takers = next(iter(forwardings(op)), ((), ()))
    keeps = [True] * (len(op.operands) - len(takers)) + [value in needed for value in takers]
    results = kept(op.results)
    copy = op.create(
        operands=[names.get(v, v) for v, keep in zip(op.operands, keeps, strict=True) if keep],
        result_types=[value.type for value in results],
        properties=op.properties.copy(),
        attributes=op.attributes.copy(),
        regions=regions,
        location=op.location,
    )
    rename(results, copy.results)
    return copy
