"""Run-time loops and branches, and the variables that they carry."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from xdsl.dialects import arith, scf
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.ops.sections import SectionCubeOp, SectionOp, SectionVectorOp
from ptoc.dialects.pto.rules import constant_of
from ptoc.language.builder import builder, emit, intrinsic, require
from ptoc.language.scalars import (
    INDEX,
    Scalar,
    as_type,
    choose,
    index,
    is_natural,
    is_number,
    kind_of,
    truth,
)
from ptoc.language.tiles import Tile

Variables = dict[Hashable, Any]

_DIVISIONS = arith.DivUIOp, arith.RemUIOp, arith.FloorDivSIOp
_GOES_ON = "goes.on"

UNSET = object()
"""The value of a variable on a path that will never read it."""


class Unavailable(NamedTuple):
    """Stands in for a variable that has no one value here."""

    reason: str


@dataclass(frozen=True)
class Range:
    start: Any
    stop: Any
    step: Any

    def __iter__(self) -> NoReturn:
        raise builder().error("pl.range belongs directly in a `for` statement of a kernel")


@intrinsic
def range(start: Any, stop: Any = None, step: Any = 1, /) -> Any:
    """Like Python's `range`, but the loop stays a loop, and its bounds may be run-time values."""
    require(isinstance(step, Scalar) or step != 0, "the step of pl.range must not be zero")
    return Range(0, start, step) if stop is None else Range(start, stop, step)


@dataclass(frozen=True)
class Section:
    op: type[SectionOp]

    def build(self, body: Callable[[], None]) -> None:
        with builder().inside(block := Block()):
            body()
        emit(self.op.create(regions=[Region(block)]))


@intrinsic
def section_vector() -> Any:
    """Opens, in a `with` statement, code for the vector core."""
    return Section(SectionVectorOp)


@intrinsic
def section_cube() -> Any:
    """Opens, in a `with` statement, code for the cube core."""
    return Section(SectionCubeOp)


def _snapshot(names: Variables) -> Variables:
    return names | builder().state


def _restore(names: Variables, snapshot: Variables) -> None:
    for variables in (names, builder().state):
        variables.clear()
    for key, value in snapshot.items():
        (names if isinstance(key, str) else builder().state)[key] = value


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


def _common_type(*values: Any) -> Attribute | None:
    """The type of a run-time value that could hold any of these."""
    if all(map(is_number, values)):
        return kind_of(*values)
    types = {value.value.type if isinstance(value, Tile) else None for value in values}
    return types.pop() if len(types) == 1 else None


def _lower(value: Any, type: Attribute) -> SSAValue:
    return value.value if isinstance(value, Tile) else as_type(value, type)


def _lift(value: SSAValue, key: Hashable, like: Any) -> Any:
    set_name(value, key if isinstance(key, str) and key.isascii() else None)
    # Cursors and valid shapes are never negative.
    return Tile(value) if isinstance(like, Tile) else Scalar(value, not isinstance(key, str))


def _loop_body(
    block: Block, names: Variables, assigned: Collection[str], body: Callable[[], None]
) -> tuple[list[SSAValue], Callable[[Sequence[SSAValue]], None]]:
    """Fills a loop's block, which gains an argument for each variable that the body changes.

    Gives their first values, and a function to call with their last.
    """
    line, before = builder().location.line, _snapshot(names)
    changing = [key for key in before if key in assigned or not isinstance(key, str)]
    types = {key: type for key in changing if (type := _common_type(before[key]))}
    lost = Unavailable(f"is set in the loop on line {line}, which cannot carry it here")
    arguments = {key: block.insert_arg(type, len(block.args)) for key, type in types.items()}
    entering = {key: _lift(value, key, before[key]) for key, value in arguments.items()}
    _restore(names, before | dict.fromkeys(changing, lost) | entering)
    with builder().inside(block):
        body()
    after, carried = _snapshot(names), list[Hashable]()
    outside = before | dict.fromkeys([*assigned, *changing], lost)
    for key, argument in arguments.items():
        if after[key] is entering[key]:
            argument.replace_all_uses_with(_lower(before[key], types[key]))
            outside[key] = before[key]
        elif _common_type(entering[key], after[key]) == types[key]:
            carried.append(key)
            continue
        require(
            argument.first_use is None,
            f"`{key}` changes its type from one round of this loop to the next",
            help="start it with a value of the type that the loop gives it",
        )
        block.erase_arg(argument)
    with builder().inside(block):
        emit(scf.YieldOp(*(_lower(after[key], types[key]) for key in carried)))

    def finish(results: Sequence[SSAValue]) -> None:
        last = zip(carried, results, strict=True)
        _restore(names, outside | {key: _lift(value, key, before[key]) for key, value in last})

    return [_lower(before[key], types[key]) for key in carried], finish


def for_loop(
    bounds: Range, names: Variables, assigned: Collection[str], body: Callable[[Scalar], None]
) -> None:
    """Builds an `scf.for`. `body` may rebind the `assigned` names, and any unnamed state."""
    start, stop, step = bounds.start, bounds.stop, bounds.step
    sign = 1 if is_natural(step) else choose(step < 0, -1, 1)
    # A counter that starts at zero is the same on all cores, wherever each starts.
    origin, first = (start, 0) if isinstance(start, Scalar) else (0, start)
    lower, upper, stride = (index(limit * sign) for limit in (first, stop - origin, step))
    block = Block(arg_types=[INDEX])
    counter = Scalar(block.args[0], is_natural(first) and is_natural(step))
    initial, finish = _loop_body(block, names, assigned, lambda: body(origin + counter * sign))
    loop = emit(scf.ForOp(lower, upper, stride, initial, block))
    _solve_counters(loop)
    finish(loop.results)


def _solve_counters(loop: scf.ForOp) -> None:
    """Works out from the round whatever grows by a constant, so that the compiler can follow it."""
    block = loop.body.block
    counter, *carried = block.args
    assert block.last_op is not None
    for argument, first, last in zip(carried, loop.iter_args, block.last_op.operands, strict=True):
        growth = 0
        while isinstance(last.owner, arith.AddiOp) and (more := constant_of(last.owner.rhs)):
            last, growth = last.owner.lhs, growth + more
        if growth and last is argument:
            with builder().inside(block), builder().inside(prologue := Block()):
                travelled = Scalar(emit(arith.SubiOp(counter, loop.lb)).result, natural=True)
                rounds = travelled // Scalar(loop.step, natural=True)
                argument.replace_all_uses_with(index(Scalar(first) + rounds * growth))
            Rewriter.inline_block(prologue, InsertPoint.at_start(block))


def while_loop(
    condition: Scalar, names: Variables, assigned: Collection[str], body: Callable[[], Any]
) -> None:
    """Builds an `scf.while`. `body` gives the condition for the next round."""
    # As the first of the variables, the condition is the first value that the loop carries.
    _restore(names, {_GOES_ON: condition} | _snapshot(names) | {_GOES_ON: condition})
    initial, finish = _loop_body(
        block := Block(), names, {_GOES_ON, *assigned}, lambda: names.update({_GOES_ON: body()})
    )
    with builder().inside(test := Block(arg_types=block.arg_types)):
        emit(scf.ConditionOp(test.args[0], *test.args))
    finish(emit(scf.WhileOp(initial, block.arg_types, Region(test), Region(block))).results)


def branch(condition: Scalar, names: Variables, *arms: Callable[[], None]) -> None:
    """Builds an `scf.if` of two arms, or selects if they only do arithmetic."""
    line, before = builder().location.line, _snapshot(names)
    blocks, ends = [Block(), Block()], list[Variables]()
    for block, arm in zip(blocks, arms, strict=True):
        with builder().inside(block):
            arm()
        ends.append(_snapshot(names))
        _restore(names, before)
    yes, no = ends
    for ours, theirs in (yes, no), (no, yes):
        for key in [key for key in theirs if ours.get(key) is UNSET]:
            ours[key] = False if isinstance(theirs[key], Scalar) else theirs[key]
    differing = [key for key in yes | no if not _same(yes.get(key, yes), no.get(key, no))]
    types = {key: type for key in differing if (type := _common_type(yes.get(key), no.get(key)))}
    lost = Unavailable(f"needs a number, or a tile of one type, from both arms on line {line}")
    merged = yes | {key: lost for key in differing if isinstance(key, str)}

    ops = [op for block in blocks for op in block.ops]
    if all(map(_is_harmless, ops)) and all(is_number(yes[key]) for key in types):
        for op in ops:
            op.detach()
            builder().place(op)
        merged |= {key: choose(condition, yes[key], no[key]) for key in types}
    else:
        for block, end in zip(blocks, ends, strict=True):
            with builder().inside(block):
                emit(scf.YieldOp(*(_lower(end[key], type) for key, type in types.items())))
        otherwise = Region(blocks[1] if types or len(blocks[1].ops) > 1 else [])
        op = emit(scf.IfOp(condition.value, [*types.values()], Region(blocks[0]), otherwise))
        for key, result in zip(types, op.results, strict=True):
            merged[key] = _lift(result, key, yes[key])
    # State that is born in an arm dies with it.
    _restore(names, {k: v for k, v in merged.items() if isinstance(k, str) or k in before})


def either(test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """`yes() if test else no()`."""
    condition = truth(test)
    if not isinstance(condition, Scalar):
        return yes() if condition else no()
    names = Variables()
    branch(condition, names, lambda: names.update(choice=yes()), lambda: names.update(choice=no()))
    chosen = names["choice"]
    require(not isinstance(chosen, Unavailable), "expected two numbers, or two tiles of one type")
    return chosen


def pick(items: Sequence[Any], position: Any, first: int = 0) -> Any:
    """One of some numbers or tiles. A run-time position that is out of range picks the last."""
    if first == len(items) - 1:
        return items[first]
    return either(position == first, lambda: items[first], lambda: pick(items, position, first + 1))


def _is_harmless(op: Operation) -> bool:
    return op.dialect_name() == "arith" and not isinstance(op, _DIVISIONS)


def prune(block: Block) -> None:
    """Removes the scalars and the results that nothing uses."""
    for op in reversed([*block.ops]):
        unused = [result.first_use is None for result in op.results]
        if isinstance(op, scf.ForOp):
            carried = op.body.block.args[1:]
            unused = [u and a.first_use is None for u, a in zip(unused, carried, strict=True)]
        if isinstance(op, scf.IfOp | scf.ForOp) and any(unused):
            op = _without_results(op, unused)
        for region in op.regions:
            for inner in region.blocks:
                prune(inner)
        if unused and all(unused) and (_is_harmless(op) or (op.has_trait(Pure) and not op.regions)):
            block.erase_op(op)


def _without_results(op: scf.IfOp | scf.ForOp, dropped: Sequence[bool]) -> Operation:
    def kept(values: Sequence[Any]) -> list[Any]:
        return [value for value, drop in zip(values, dropped, strict=True) if not drop]

    for region in op.regions:
        end = region.block.last_op
        assert end is not None
        end.operands = kept(end.operands)
    operands = [*op.operands]
    if isinstance(op, scf.ForOp):
        operands = [op.lb, op.ub, op.step, *kept(op.iter_args)]
        for argument, drop in zip(op.body.block.args[1:], dropped, strict=True):
            if drop:
                op.body.block.erase_arg(argument)
    regions = [op.detach_region(region) for region in op.regions]
    new = op.create(operands=operands, result_types=kept(op.result_types), regions=regions)
    new.location = op.location
    results = iter(new.results)
    Rewriter.replace_op(op, new, [None if drop else next(results) for drop in dropped])
    return new
