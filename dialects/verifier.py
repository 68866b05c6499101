"""Verifies a module op by op, so that each error has its place."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import CompileError, Location, Unsupported
from ptoc.dialects.locations import location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.op import PTOOp
from ptoc.dialects.rules import require
from ptoc.dialects.types import MultiTileType

Locator = Callable[[Operation], Location | None]


def verify(module: ModuleOp, locator: Locator = location_of) -> None:
    """Raises CompileError at the first op that is not valid on the module's target."""
    target = target_of(module)
    ops = list(module.walk())
    for op in ops:
        try:
            _check_structure(op)
            op.verify_()
            if isinstance(op, PTOOp):
                op.check(target)
        except VerifyException as error:
            cause = " ".join(str(error).split())
            raise CompileError(locator(op) or location_of(op), f"{op.name} {cause}") from None
    for op in ops:
        types = op.function_type.inputs if isinstance(op, FuncOp) else op.result_types
        if any(map(_is_low_precision, types)):
            message = f"{op.name}: ptoc does not cover MX, 8-bit or 4-bit float formats"
            raise Unsupported(locator(op), message)


def _is_low_precision(type: Attribute) -> bool:
    dtype = getattr(type.slot if isinstance(type, MultiTileType) else type, "dtype", None)
    return dtype is not None and dtype.is_low_precision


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
