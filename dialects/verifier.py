"""Verifies a module op by op, so that each error has its place."""

from collections.abc import Callable, Hashable, Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import IRDLOperation
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import CompileError, Location, Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.calls import Callees, check_depth
from ptoc.dialects.pto.arch import target_of
from ptoc.dialects.pto.op import PTOOp
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.pto.ops.structs import StructType
from ptoc.dialects.pto.ops.views import CastPtrOp
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.types import MultiTileBufType
from ptoc.dialects.regions import all_ops, forwardings

Locator = Callable[[Operation], Location | None]

_ENDINGS: dict[type[Operation], type[Operation]] = {
    scf.ForOp: scf.YieldOp,
    scf.IfOp: scf.YieldOp,
    scf.IndexSwitchOp: scf.YieldOp,
    scf.ParallelOp: scf.ReduceOp,
    scf.ReduceOp: scf.ReduceReturnOp,
}


def verify(module: ModuleOp, locator: Locator = location_of) -> None:
    """Raises CompileError at the first op that is not valid on the module's target."""
    target = target_of(module)
    ops, well_typed, callees = all_ops(module), set[Hashable](), Callees()
    for op in ops:
        if _uses_memrefs(op):
            continue
        try:
            _check_structure(op)
            if isinstance(op, CallOp):
                _check_call(op, callees)
            elif not isinstance(op, PTOOp) or op.regions:
                _check_flow(op)
                op.verify_()
                _check_predicate(op)
                _check_branch(op)
            elif (signature := _signature(op)) not in well_typed:
                op.verify_()
                well_typed.add(signature)
            if isinstance(op, PTOOp):
                op.check(target)
        except VerifyException as error:
            cause = " ".join(str(error).split())
            raise CompileError(locator(op) or location_of(op), f"{op.name} {cause}") from None
    check_depth([op for op in ops if isinstance(op, CallOp)], callees)
    # What is invalid is reported before what is only not covered.
    for op in ops:
        if feature := _uncovered_feature(op):
            raise Unsupported(locator(op), f"{op.name}: ptoc does not cover {feature}")


def _signature(op: PTOOp) -> Hashable:
    """All that an op's declared constraints look at. Few ops of a kernel differ in it."""
    types = (getattr(value.type, "spelling", value.type) for value in (*op.operands, *op.results))
    return type(op), len(op.results), len(op.successors), *types, *op.properties.items()


def _uses_memrefs(op: Operation) -> bool:
    """Whether the op is one of those to which ptoas still gives a memref."""
    if isinstance(op, LoadOp | StoreOp | CastPtrOp):
        return any(isinstance(type, MemRefType) for type in op.operand_types)
    return op.dialect_name() == "memref"


def _uncovered_feature(op: Operation) -> str | None:
    if _uses_memrefs(op):
        return "the memref dialect"
    for type in op.function_type.inputs if isinstance(op, FuncOp) else op.result_types:
        dtype = getattr(type.slot if isinstance(type, MultiTileBufType) else type, "dtype", None)
        if dtype is not None and not dtype.is_covered:
            return f"{dtype} data"
    if isinstance(op, LoadOp | StoreOp) and op.ptr.type.dtype.is_low_precision:
        return f"scalars of {op.ptr.type.dtype}"
    return None


def _check_call(call: CallOp, callees: Callees) -> None:
    named = isinstance(call.properties.get("callee"), SymbolRefAttr)
    require(named and not call.regions and not call.successors, "expects a callee and values")
    callee = callees.of(call)
    type = callee and callee.properties.get("function_type")
    if not isinstance(type, FunctionType):
        raise VerifyException(f"names {call.callee}, which is not a function of this module")
    _check_passed(call.operand_types, type.inputs.data)
    _check_passed(type.outputs.data, call.result_types)


def _check_flow(op: Operation) -> None:
    """The types that go into and out of regions, where xDSL does not check them, or crashes."""
    if isinstance(op, IRDLOperation) and (op.regions or op.get_irdl_definition().regions):
        op.get_irdl_definition().verify(op)
    if ending := _ENDINGS.get(type(op)):
        lasts = (block.last_op for region in op.regions for block in region.blocks)
        require(all(isinstance(last, ending) for last in lasts), f"must end with {ending.name}")
    match op:
        case scf.WhileOp():
            require(all(len(r.blocks) == 1 for r in op.regions), "expects one block in a region")
            before, after = op.before_region.block, op.after_region.block
            condition, again = before.last_op, after.last_op
            if not (isinstance(condition, scf.ConditionOp) and isinstance(again, scf.YieldOp)):
                raise VerifyException("expects scf.condition, then scf.yield, to end its regions")
            _check_forwarded(op, again, condition)
        case scf.ForOp():
            _check_forwarded(op)
        case scf.IfOp() | scf.ExecuteRegionOp():
            entries = [region.blocks[0] for region in op.regions if region.blocks]
            require(not any(block.args for block in entries), "gives no arguments to its regions")
            require(len(entries) == len(op.regions) or not op.results, "has results, but no else")
        case scf.YieldOp() if isinstance(op.parent_op(), scf.ExecuteRegionOp | scf.IfOp):
            _check_forwarded(op)
        case ModuleOp():
            require(not op.body.block.args, "takes no arguments")
        case FuncOp() if any(isinstance(type, StructType) for type in _types_of(op)):
            raise VerifyException(
                "cannot take or return a struct, which stays where it is declared"
            )
        case FuncOp() if not op.body.blocks:
            private = op.sym_visibility is not None and op.sym_visibility.data != "public"
            require(private, "has no body, and so must be private")
        case _:
            pass


def _types_of(function: FuncOp) -> Sequence[Attribute]:
    return *function.function_type.inputs, *function.function_type.outputs


def _check_predicate(op: Operation) -> None:
    """The generic form gives a comparison as a number."""
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
        is_float = isinstance(op, arith.CmpfOp)
        names = arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
        require(0 <= op.predicate.value.data < len(names), "has an unknown predicate")


def _check_branch(op: Operation) -> None:
    if op.successors:
        require(all(block.prev_block for block in op.successors), "cannot go to an entry block")
        _check_forwarded(op)


def _check_forwarded(*ops: Operation) -> None:
    for given, taken in (pair for op in ops for pair in forwardings(op)):
        _check_passed([value.type for value in given], [value.type for value in taken])


def _check_passed(given: Sequence[Attribute], expected: Sequence[Attribute]) -> None:
    shown = (", ".join(map(str, types)) for types in (given, expected))
    require([*given] == [*expected], "passes on ({}) where ({}) is expected".format(*shown))


def _check_structure(op: Operation) -> None:
    if isinstance(op.parent_op(), ModuleOp):
        require(isinstance(op, FuncOp | ModuleOp), "belongs inside a function")
    elif op.parent is not None:
        require(not isinstance(op, FuncOp | ModuleOp), "belongs directly inside a module")
    for region in op.regions:
        for block in region.blocks:
            _check_terminator(op, block)
        if len(region.blocks) > 1:
            _check_dominance(region)


def _check_terminator(op: Operation, block: Block) -> None:
    last = block.last_op
    ends = last is not None and last.has_trait(IsTerminator)
    require(ends or op.has_trait(NoTerminator), "has a block that ends without a terminator")


def _check_dominance(region: Region) -> None:
    from xdsl.irdl.dominance import DominanceInfo

    dominance = DominanceInfo(region)
    for block in region.blocks:
        for operand in (operand for op in block.walk() for operand in op.operands):
            home = operand.owner if isinstance(operand.owner, Block) else operand.owner.parent
            if home is not None and home.parent is region:
                require(dominance.dominates(home, block), "uses a value on a path that skips it")
