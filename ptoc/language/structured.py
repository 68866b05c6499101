"""Run-time loops and branches, and the variables that they carry."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar, cast

from xdsl.dialects import arith, scf
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.purity import may_trap
from ptoc.language.aggregates import (
    Spread,
    Unavailable,
    assemble,
    form_of,
    is_in_scope,
    leaves_of,
    struct_types,
)
from ptoc.language.emitter import Variables, emit, emitter, intrinsic, require
from ptoc.language.object_graph import is_same
from ptoc.language.ranges import ANY, NATURAL, ValueRange
from ptoc.language.scalars import (
    INDEX,
    Numeric,
    Scalar,
    Truth,
    Whole,
    as_type,
    choose,
    index,
    is_natural,
    is_number,
    kind_of,
    range_of,
    stop_if,
    truth,
)
from ptoc.language.structs import Cell
from ptoc.language.tiles import Tile

_Item = TypeVar("_Item")

LEAVING, RESULT, _GOES_ON, _CHOICE = "leaving.", "result.", "goes.on", "choice."
"""Variables of the evaluator's own. `LEAVING` is not zero once the rest of a loop is skipped."""

UNSET = object()
"""The value of a variable on a path that will never read it."""


class _Identity(NamedTuple):
    """A hidden variable: which tile another variable holds."""

    of: Hashable


@dataclass(frozen=True)
class Range:
    start: Whole
    stop: Whole
    step: Whole

    def __iter__(self) -> Iterator[Scalar]:
        raise emitter().error("pl.range belongs directly in a `for` statement of a kernel")

    def __bool__(self) -> bool:
        return any(self)

    def holds(self, number: Whole) -> Truth:
        start, stop, step = self.start, self.stop, self.step
        ahead, behind = (start <= number) & (number < stop), (stop < number) & (number <= start)
        return truth(choose(step > 0, ahead, behind)) & ((number - start) % step == 0)


@intrinsic
def range(start: Whole, stop: Whole | None = None, step: Whole = 1, /) -> Range:
    """Like Python's `range`, but the loop stays a loop, and its bounds may be run-time values."""
    if range_of(step).low <= 0 <= range_of(step).high:
        stop_if(step == 0, "the step of pl.range must not be zero")
    return Range(0, start, step) if stop is None else Range(start, stop, step)


def _save(names: Variables) -> Variables:
    return _with_identities(names | emitter().state)


def _with_identities(saved: Variables) -> Variables:
    return saved | {_Identity(k): v.identity for k, v in saved.items() if isinstance(v, Tile)}


def _restore(names: Variables, saved: Variables) -> None:
    for variables in (names, emitter().state):
        variables.clear()
    for key, value in saved.items():
        if not isinstance(key, _Identity):
            (names if isinstance(key, str) else emitter().state)[key] = value


def _common_type(*values: object) -> Attribute | None:
    """The type of a run-time value that could hold any of these."""
    if all(map(is_number, values)):
        return kind_of(*values)
    types = {value.value.type if isinstance(value, Tile) else None for value in values}
    return types.pop() if len(types) == 1 else None


def _lower(value: object, type: Attribute) -> SSAValue:
    return value.value if isinstance(value, Tile) else as_type(cast(Numeric, value), type)


def _lift(values: dict[Hashable, SSAValue], *origins: Variables, is_loop: bool) -> Variables:
    """The variables that a loop or a branch gives, each of which may be any of its origins."""
    lifted = Variables()
    for key, value in values.items():
        set_name(value, key if isinstance(key, str) and key.isascii() and key != _CHOICE else None)
        given = [origin[key] for origin in origins]
        if isinstance(given[0], Tile):
            identity = values.get(_Identity(key))
            known = Scalar(identity) if identity else cast(Whole, origins[0][_Identity(key)])
            lifted[key] = Tile.chosen(value, known, cast(list[Tile], given))
        elif not is_loop or key == LEAVING:
            ends = (end for number in given for end in range_of(cast(Numeric, number)))
            lifted[key] = Scalar(value, ValueRange.spanning(*ends))
        else:
            # Cursors and valid shapes are never negative.
            lifted[key] = Scalar(value, ANY if isinstance(key, str | Cell) else NATURAL)
    return lifted


class _LoopBody:
    """A loop's block, which has an argument for each variable that the body changes."""

    def __init__(self, block: Block, names: Variables, assigned: Collection[str]) -> None:
        held = {key: value for key, value in names.items() if key in assigned and leaves_of(value)}
        self._spread = Spread(held)
        self._spread.split(names)
        changed = {*assigned, *self._spread.leaf_keys()} - self._spread.forms.keys()
        self._block, self._names, self._before = block, names, _save(names)
        line = emitter().location.line
        lost = Unavailable(f"is set in the loop on line {line}, which cannot carry it here")
        owners = {key: key.of if isinstance(key, _Identity) else key for key in self._before}
        self._changing = [k for k, of in owners.items() if of in changed or not isinstance(of, str)]
        self._outside = self._before | dict.fromkeys([*changed, *self._changing], lost)
        self._carried = dict[Hashable, Attribute]()
        self._after, self._result = Variables(), Spread({})

    def build(self, body: Callable[[], object]) -> list[SSAValue]:
        """Gives the first values of what the loop carries."""
        block, before = self._block, self._before
        types = {key: type for key in self._changing if (type := _common_type(before[key]))}
        arguments = {key: block.insert_arg(type, len(block.args)) for key, type in types.items()}
        first_tile = emitter().reserve_identities(0)
        entering = _lift({**arguments}, before, is_loop=True)
        if isinstance(leaving := entering.get(LEAVING), Scalar):
            leaving.range = NATURAL
        with emitter().conditional(), emitter().inside(block):
            inside = {key: self._outside[key] for key in before if before[key] is not UNSET}
            _restore(self._names, before | inside | entering)
            self._spread.join(self._names)
            body()
            self._forget_new_structs(first_tile)
            self._spread.split(self._names)
            after = self._after = _save(self._names)
            for key, type in types.items():
                owner = key.of if isinstance(key, _Identity) else key
                if after[owner] is entering[owner]:
                    self._outside[key] = before[key]
                elif _common_type(entering[owner], after[owner]) == types[owner]:
                    self._carried[key] = type
            self._number_tiles(entering, first_tile)
            if before.get(RESULT) is UNSET and RESULT in self._changing:
                self._carry_result(entering)
            emit(scf.YieldOp(*(_lower(after[key], type) for key, type in self._carried.items())))
        if emitter().pypto:  # There, a name outlives its loop if its value is from outside it.
            born = {key: after[key] for key in after if isinstance(key, str) and key not in before}
            self._outside |= {key: value for key, value in born.items() if is_in_scope(value)}
        for key, argument in arguments.items():
            if key not in self._carried:
                self._drop(key, argument, entering[key])
                block.erase_arg(argument)
        return [_lower(before[key], type) for key, type in self._carried.items()]

    def _forget_new_structs(self, first: int) -> None:
        """A struct that a round makes ends with it, so no variable can take it further."""
        for key in [*self._spread.forms, *{RESULT} & {*self._changing}]:
            types = struct_types(form_of(self._names[key]))
            if any(emitter().structs[type][-1] >= first for type in types):
                self._names[key] = Unavailable("may be a struct that a loop has made")

    def _drop(self, key: Hashable, argument: SSAValue, entering: object) -> None:
        if isinstance(key, _Identity) or self._after[key] is entering:
            argument.replace_all_uses_with(_lower(self._before[key], argument.type))
            if isinstance(entering, Tile):
                tile = cast(Tile, self._before[key])
                entering.value, entering.identity = tile.value, tile.identity
        name = str(key).partition(".")[0]
        require(
            argument.first_use is None,
            f"`{name}` changes its type from one round of this loop to the next",
            help="start it with a value of the type that the loop gives it",
        )

    def _number_tiles(self, entering: Variables, first: int) -> None:
        """Gives the tiles that were made in the loop identities that its next round will not."""
        keys = [key for key in self._carried if isinstance(key, _Identity)]
        old = [cast(Whole, self._after[key]) for key in keys]
        numbers = [cast(Tile, entering[key.of]).number for key in keys]
        for key, identity in zip(keys, old, strict=True):
            cast(Tile, entering[key.of]).sources.append(cast(Tile, self._after[key.of]))
            new = identity
            for other, number in zip(old, numbers, strict=True):
                new = choose(identity == other, number, new)
            self._after[key] = choose(identity < first, identity, new)

    def _carry_result(self, entering: Variables) -> None:
        """Only now is it known what a `return` in the loop gives. Idle rounds must keep it."""
        leaves: Variables = {RESULT: self._after[RESULT]}
        self._result = Spread(leaves)
        self._result.split(leaves)
        for key, leaf in leaves.items():
            self._outside[key] = leaf
            if is_number(leaf):
                type = self._carried[key] = kind_of(leaf)
                kept = Scalar(self._block.insert_arg(type, len(self._block.args)))
                self._before[key] = False
                self._after[key] = choose(truth(entering[LEAVING]), kept, leaf)

    def finish(self, results: Sequence[SSAValue]) -> None:
        last = dict(zip(self._carried, results, strict=True))
        _restore(self._names, self._outside | _lift(last, self._before, self._after, is_loop=True))
        self._spread.join(self._names)
        self._result.join(self._names)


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

    def counter() -> Scalar:
        number = Scalar((origin + Scalar(block.args[0]) * sign).value)
        if is_natural(step):
            low, high, number.below = range_of(start).low, range_of(stop).high - 1, stop
        else:
            low, high = range_of(stop).low + 1, range_of(start).high
        if not isinstance(sign, Scalar):
            number.range = ValueRange.spanning(low, high)
        return number

    loop_body = _LoopBody(block, names, assigned)
    loop = emit(scf.ForOp(lower, upper, stride, loop_body.build(lambda: body(counter())), block))
    _solve_counters(loop)
    loop_body.finish(loop.results)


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
            with emitter().inside(block), emitter().inside(prologue := Block()):
                travelled = Scalar(emit(arith.SubiOp(counter, loop.lb)).result, NATURAL)
                rounds = travelled // Scalar(loop.step, NATURAL)
                argument.replace_all_uses_with(index(Scalar(first) + rounds * growth))
            Rewriter.inline_block(prologue, InsertPoint.at_start(block))


def while_loop(
    condition: Scalar, names: Variables, assigned: Collection[str], body: Callable[[], Truth]
) -> None:
    """Builds an `scf.while`. `body` gives the condition for the next round."""
    # As the first of the variables, the condition is the first value that the loop carries.
    _restore(names, {_GOES_ON: condition} | _save(names) | {_GOES_ON: condition})
    loop_body = _LoopBody(block := Block(), names, {_GOES_ON, *assigned})
    initial = loop_body.build(lambda: names.update({_GOES_ON: body()}))
    with emitter().inside(test := Block(arg_types=block.arg_types)):
        emit(scf.ConditionOp(test.args[0], *test.args))
    loop = emit(scf.WhileOp(initial, block.arg_types, Region(test), Region(block)))
    loop_body.finish(loop.results)
    del names[_GOES_ON]


def branch(condition: Scalar, names: Variables, *arms: Callable[[], object]) -> None:
    """Builds an `scf.if` of two arms, or selects if they only do arithmetic."""
    line, before = emitter().location.line, _save(names)
    blocks, ends = [Block(), Block()], list[Variables]()
    for block, arm in zip(blocks, arms, strict=True):
        with emitter().conditional(), emitter().inside(block):
            arm()
        ends.append(_save(names))
        _restore(names, before)
    yes, no = ends
    for ours, theirs in (yes, no), (no, yes):
        if ours.get(RESULT) is UNSET:
            unread = (False if isinstance(v, Scalar) else v for v in leaves_of(theirs[RESULT]))
            ours[RESULT] = assemble(form_of(theirs[RESULT]), unread)
    pairs = ((key, value, no.get(key, value)) for key, value in yes.items())
    spread = Spread({k: a for k, a, b in pairs if a is not b and form_of(a) == form_of(b)})
    spread.split(yes)
    spread.split(no)
    born = [key for key in yes | no if isinstance(key, Cell) and key not in before]
    # A struct outlives the arm that made it, as a variable may refer to it. Nothing else does.
    yes, no = (dict.fromkeys(born, False) | _with_identities(end) for end in (yes, no))
    differing = [key for key in yes | no if not is_same(yes.get(key, yes), no.get(key, no))]
    types = {key: type for key in differing if (type := _common_type(yes.get(key), no.get(key)))}
    lost = Unavailable(f"needs a number, or a tile of one type, from both arms on line {line}")
    merged = yes | {key: lost for key in differing if isinstance(key, str)}

    ops = [op for block in blocks for op in block.ops]
    is_arithmetic = all(op.dialect_name() == "arith" and not may_trap(op) for op in ops)
    if is_arithmetic and all(is_number(yes[key]) for key in types):
        for op in ops:
            op.detach()
            emitter().place(op)
        for key in types:
            merged[key] = choose(condition, cast(Numeric, yes[key]), cast(Numeric, no[key]))
    else:
        for block, end in zip(blocks, (yes, no), strict=True):
            with emitter().inside(block):
                emit(scf.YieldOp(*(_lower(end[key], type) for key, type in types.items())))
        otherwise = Region(blocks[1] if types or len(blocks[1].ops) > 1 else [])
        op = emit(scf.IfOp(condition.value, [*types.values()], Region(blocks[0]), otherwise))
        merged |= _lift(dict(zip(types, op.results, strict=True)), yes, no, is_loop=False)
    spread.join(merged)
    _restore(names, {k: v for k, v in merged.items() if isinstance(k, str | Cell) or k in before})


def when(test: Truth, action: Callable[[], object]) -> None:
    """`if test: action()`."""
    if isinstance(test, Scalar):
        branch(test, {}, action, lambda: None)
    elif test:
        action()


def either(test: object, yes: Callable[[], _Item], no: Callable[[], _Item]) -> _Item:
    """`yes() if test else no()`."""
    condition = truth(test)
    if not isinstance(condition, Scalar):
        return yes() if condition else no()
    names = Variables()

    def keep(arm: Callable[[], _Item]) -> None:
        names[_CHOICE] = arm()

    branch(condition, names, *(partial(keep, arm) for arm in (yes, no)))
    chosen = names[_CHOICE]
    require(not isinstance(chosen, Unavailable), "expected two numbers, or two tiles of one type")
    return cast(_Item, chosen)


def pick(items: Sequence[_Item], position: Whole, first: int = 0) -> _Item:
    """One of some numbers or tiles, by a position that is in range."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return either(
        position < first + half,
        lambda: pick(items[:half], position, first),
        lambda: pick(items[half:], position, first + half),
    )
