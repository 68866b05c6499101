"""Walks a kernel's syntax tree. What Python can work out now it does; the rest becomes ops."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import count
from types import FunctionType, MethodType
from typing import Any, cast

from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import PtocError
from ptoc.language import structured
from ptoc.language.aggregates import Unavailable
from ptoc.language.debugging import Template, assert_true, formatted, joined, print_values
from ptoc.language.emitter import Variables, emitter, name_value, require
from ptoc.language.functions import BUILTINS
from ptoc.language.groups import TileGroup
from ptoc.language.helpers import in_language, is_helper, require_known_identities
from ptoc.language.operators import assign_item, operate, operate_in_place, subscript
from ptoc.language.ranges import ValueRange
from ptoc.language.scalars import Scalar, Truth, Whole, choose, index, range_of, truth
from ptoc.language.sections import Section
from ptoc.language.source import (
    FunctionSource,
    assigned_names,
    breaks,
    holds,
    source_of,
    surroundings,
)
from ptoc.language.structs import Struct
from ptoc.language.structured import LEAVING, RESULT, UNSET, Range, either
from ptoc.language.tensors import Ptr
from ptoc.language.tiles import Tile

MAX_UNROLLED = 20_000
"""Rounds of Python loops in one kernel. More is a mistake, or a loop that never ends."""

MAX_CALL_DEPTH = 32

_NOTHING, _FUNCTION, _LOOP, _ROUND = range(4)
"""What is being left. `scf` has no jumps, so the variable `LEAVING` guards what follows."""

_END = object()

_CONVERSIONS: dict[int, Callable[[object], object]] = {
    -1: lambda value: value,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}
_BUILTINS = BUILTINS | {"print": print_values}


def _name(value: object, name: str) -> None:
    """Tells the text of the kernel, and reports, what the author calls a value."""
    if isinstance(value, Scalar | Tile | Ptr):
        name_value(value.value, name)
    elif isinstance(value, TileGroup):
        value.name(name)
    elif isinstance(value, list | tuple):
        for position, item in enumerate(cast(Sequence[object], value)):
            if isinstance(item, Tile | TileGroup):
                _name(item, f"{name}[{position}]")


def _listed(items: object) -> list[object]:
    return emitter().natively(list[object], items)


class _Frame:
    """One call of a function, or one comprehension."""

    def __init__(
        self,
        source: FunctionSource,
        outer: Mapping[str, object] | _Frame,
        names: Variables,
        rounds: Iterator[int],
    ) -> None:
        self.source, self.outer, self.names, self.rounds = source, outer, names, rounds

    def run(self, body: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(body):
            emitter().location = self.source.location(statement)
            if not self._is_under_way():
                self._unless_leaving(partial(self.run, body[position:]))
                return
            self._execute(statement)

    @property
    def _leaving(self) -> Whole:
        return cast(Whole, self.names[LEAVING])

    def _is_under_way(self) -> bool:
        """Whether it is certain that nothing is being left."""
        return not isinstance(self._leaving, Scalar) and self._leaving == _NOTHING

    def _unless_leaving(self, action: Callable[[], None]) -> None:
        def resume() -> None:
            self.names[LEAVING] = _NOTHING
            action()

        def skip() -> None:
            if range_of(self._leaving).high == _FUNCTION:
                self.names[LEAVING] = _FUNCTION

        if isinstance(goes_on := self._leaving == _NOTHING, Scalar):
            structured.branch(goes_on, self.names, resume, skip)
        elif goes_on:
            action()

    def _arrive(self, exit: int, loop: ast.For | ast.While) -> None:
        """Ends a round or a loop, and so a `continue` or a `break`."""
        leaving, furthest = self._leaving, _FUNCTION if holds(loop, ast.Return) else _NOTHING
        furthest = _LOOP if exit == _ROUND and breaks(loop.body) else furthest
        leaving = choose(leaving >= exit if furthest else True, _NOTHING, leaving)
        if isinstance(leaving, Scalar):
            leaving = Scalar(index(leaving), ValueRange(_NOTHING, furthest))
        self.names[LEAVING] = leaving

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(ast.Call() as call):
                self._call(call)  # Its result may differ in kind from path to path.
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, value=value) if value is not None:
                self._assign(target, self.evaluate(value))
            case ast.AugAssign(ast.Subscript(owner, key), op, value):
                place = self.evaluate(owner), self.evaluate(key)
                assign_item(*place, operate_in_place(op, subscript(*place), self.evaluate(value)))
            case ast.AugAssign(ast.Attribute(owner, field), op, value):
                struct = self._struct(owner)
                setattr(struct, field, operate(op, getattr(struct, field), self.evaluate(value)))
            case ast.AugAssign(target, op, value):
                self._assign(target, operate_in_place(op, *self._items([target, value])))
            case ast.If(test, yes, no):
                condition = truth(self.evaluate(test))
                if isinstance(condition, Scalar):
                    structured.branch(
                        condition, self.names, *(partial(self.run, a) for a in (yes, no))
                    )
                else:
                    self.run(yes if condition else no)
            case ast.For(orelse=[]):
                self._for(statement)
                self._arrive(_LOOP, statement)
            case ast.While(orelse=[]):
                self._while(statement)
                self._arrive(_LOOP, statement)
            case ast.With([ast.withitem(opened, None)], body):
                section = self.evaluate(opened)
                if not isinstance(section, Section):
                    raise emitter().error("`with` takes a pl section in a kernel")
                section.build(partial(self.run, body))
            case ast.Assert(test, message):
                if isinstance(condition := truth(self.evaluate(test)), Scalar):
                    structured.when(
                        condition ^ True, lambda: assert_true(False, self.evaluate(message))
                    )
                elif not condition:
                    raise emitter().error(str(self.evaluate(message) or "assertion failed"))
            case ast.Return(value):
                if self.source.has_result:
                    self.names[RESULT] = self.evaluate(value)
                self.names[LEAVING] = _FUNCTION
            case ast.Break():
                self.names[LEAVING] = _LOOP
            case ast.Continue():
                self.names[LEAVING] = _ROUND
            case ast.Pass():
                pass
            case _:
                raise emitter().error("a kernel cannot hold this kind of statement")

    def _assign(self, target: ast.expr, value: object) -> None:
        match target:
            case ast.Name(name):
                _name(value, name)
                self.names[name] = value
            case ast.Tuple(parts) | ast.List(parts):
                values = _listed(value)
                for at, part in enumerate(parts):
                    if isinstance(part, ast.Starred) and len(values) >= len(parts) - 1:
                        rest = slice(at, len(values) - (len(parts) - 1 - at))
                        values[rest] = [values[rest]]
                require(len(values) == len(parts), f"expected {len(parts)} values to unpack")
                for part, item in zip(parts, values, strict=True):
                    self._assign(part, item)
            case ast.Starred(name):
                self._assign(name, value)
            case ast.Subscript(owner, key):
                assign_item(self.evaluate(owner), self.evaluate(key), value)
            case ast.Attribute(owner, field):
                setattr(self._struct(owner), field, value)
            case _:
                raise emitter().error("a kernel cannot assign to this")

    def _struct(self, node: ast.expr) -> Struct:
        if not isinstance(struct := self.evaluate(node), Struct):
            raise emitter().error(
                "a kernel can only assign to names, to elements and to the fields of a pl.struct"
            )
        return struct

    def _changed_by(self, loop: ast.For | ast.While) -> set[str]:
        names, returns = assigned_names(loop), holds(loop, ast.Return)
        names |= {LEAVING} if returns or breaks(loop.body) else set()
        return names | {RESULT} if returns and self.source.has_result else names

    def _for(self, loop: ast.For) -> None:
        def start(item: object) -> None:
            self._assign(loop.target, item)
            self.run(loop.body)

        def round(action: Callable[[], None]) -> None:
            self._unless_leaving(action)
            self._arrive(_ROUND, loop)

        if isinstance(items := self.evaluate(loop.iter), Range):
            changed = self._changed_by(loop)
            structured.for_loop(items, self.names, changed, lambda i: round(partial(start, i)))
            return
        remaining, item, is_checked = self._counted(items), None, False

        def advance() -> None:
            nonlocal item, is_checked
            if not is_certain and not is_checked:
                # After a run-time `break`, nobody else may see how far an iterator has got.
                is_checked, emitter().location = True, self.source.location(loop)
                emitter().natively(iter, items)
            if (item := next(remaining, _END)) is not _END:
                start(item)

        while item is not _END and (self._leaving == _NOTHING) is not False:
            is_certain = self._is_under_way()
            round(advance)

    def _while(self, loop: ast.While) -> None:
        """Unrolls the loop for as long as its condition is known."""

        def condition() -> Truth:
            goes_on = self._leaving == _NOTHING
            return either(goes_on, lambda: truth(self.evaluate(loop.test)), lambda: False)

        def round() -> Truth:
            self.names[LEAVING] = _NOTHING
            self.run(loop.body)
            self._arrive(_ROUND, loop)
            return condition()

        goes_on = condition()
        for _ in self._counted(count()):
            if isinstance(goes_on, Scalar):
                structured.while_loop(goes_on, self.names, self._changed_by(loop), round)
            if goes_on is not True:
                break
            goes_on = round()
        if isinstance(loop.test, ast.Constant) and loop.test.value and not breaks(loop.body):
            self.names[LEAVING] = _FUNCTION  # There is no other way out.

    def _counted(self, items: object) -> Iterator[object]:
        location = emitter().location

        def counted(item: object) -> object:
            emitter().location = location
            require(
                next(self.rounds) < MAX_UNROLLED,
                f"Python loops unroll to more than {MAX_UNROLLED:,} rounds",
                help="use pl.range, which stays a loop",
            )
            return item

        return map(counted, emitter().natively(iter, cast(Iterable[object], items)))

    def evaluate(self, node: ast.expr | None) -> object:
        if node is None:
            return None
        # An exception leaves the location at the innermost expression, which is its cause.
        outer, emitter().location = emitter().location, self.source.location(node)
        value = self._value_of(node)
        emitter().location = outer
        return value

    def _value_of(self, node: ast.expr) -> object:
        evaluate = self.evaluate
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._look_up(name)
            case ast.Attribute(owner, attribute):
                return getattr(evaluate(owner), attribute)
            case ast.Subscript(owner, key):
                return subscript(evaluate(owner), evaluate(key))
            case ast.Slice(start, stop, step):
                return slice(evaluate(start), evaluate(stop), evaluate(step))
            case ast.List(items):
                return self._items(items)
            case ast.Tuple(items):
                return tuple(self._items(items))
            case ast.Dict(keys, values) if all(keys):
                return dict(zip(map(evaluate, keys), map(evaluate, values), strict=True))
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                inner = _Frame(self.source, self, {}, self.rounds)
                items = inner._comprehend(item, clauses, self._counted(evaluate(clauses[0].iter)))
                return [*items] if isinstance(node, ast.ListComp) else items
            case ast.JoinedStr(parts):
                return joined(map(evaluate, parts))
            case ast.FormattedValue(value, conversion, spec):
                shown, style = evaluate(value), str(evaluate(spec) or "")
                if isinstance(shown, Scalar):
                    return formatted(shown, style)
                if conversion < 0 and not style:
                    return shown if type(shown) in (list, tuple, Template) else format(shown)
                return format(_CONVERSIONS[conversion](shown), style)
            case ast.UnaryOp(op, operand):
                return operate(op, evaluate(operand))
            case ast.BinOp(left, op, right):
                return operate(op, evaluate(left), evaluate(right))
            case ast.Compare(left, ops, others):
                return self._compare(evaluate(left), ops, others)
            case ast.BoolOp(op, operands):
                return self._short_circuit(op, operands)
            case ast.IfExp(test, yes, no):
                return either(evaluate(test), partial(evaluate, yes), partial(evaluate, no))
            case ast.Call():
                if isinstance(result := self._call(node), Unavailable):
                    raise emitter().error(f"the result of {ast.unparse(node.func)} {result.reason}")
                return result
            case _:
                raise emitter().error("a kernel cannot hold this kind of expression")

    def _look_up(self, name: str) -> object:
        if name in self.names:
            value = self.names[name]
        elif isinstance(self.outer, _Frame):
            value = self.outer._look_up(name)
        else:
            is_global = name in self.outer and name not in self.source.local_names
            require(is_global, f"`{name}` is not defined")
            value = self.outer[name]
        if isinstance(value, Unavailable):
            raise emitter().error(f"`{name}` {value.reason}")
        return value

    def _items(self, nodes: Sequence[ast.expr]) -> list[object]:
        items = list[object]()
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            items += _listed(self.evaluate(node.value)) if starred else [self.evaluate(node)]
        return items

    def _comprehend(
        self, item: ast.expr, clauses: Sequence[ast.comprehension], values: Iterator[object]
    ) -> Iterator[object]:
        clause, *inner = clauses
        for value in values:
            self._assign(clause.target, value)
            if not all(map(self.evaluate, clause.ifs)):
                continue
            if inner:
                yield from self._comprehend(
                    item, inner, self._counted(self.evaluate(inner[0].iter))
                )
            else:
                yield self.evaluate(item)

    def _compare(
        self, left: object, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]
    ) -> object:
        right = self.evaluate(others[0])
        true = operate(ops[0], left, right)
        if len(ops) == 1:
            return true
        return either(true, lambda: self._compare(right, ops[1:], others[1:]), lambda: False)

    def _short_circuit(self, op: ast.boolop, operands: Sequence[ast.expr]) -> object:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: self._short_circuit(op, operands[1:]), lambda: first]
        return either(first, *(arms if isinstance(op, ast.And) else arms[::-1]))

    def _call(self, node: ast.Call) -> object:
        callee: Any = self.evaluate(node.func)
        callee = getattr(callee, "python_function", callee)  # Another kernel is a helper too.
        args, kwargs = self._items(node.args), dict[str, object]()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else cast(dict[str, object], value)
        name = getattr(callee, "__name__", "")
        if name in _BUILTINS and callee is getattr(builtins, name):
            callee = _BUILTINS[name]
        if isinstance(callee, MethodType):
            callee, args = callee.__func__, [callee.__self__, *args]
        given = [*args, *kwargs.values()]
        if not (isinstance(callee, FunctionType) and is_helper(callee, given)):
            if not in_language(callee):
                require_known_identities([callee, *given])
            return emitter().natively(callee, *args, **kwargs)
        callers = emitter().callers
        require(len(callers) < MAX_CALL_DEPTH, f"calls nest more than {MAX_CALL_DEPTH} deep")
        bound = inspect.signature(callee).bind(*args, **kwargs)
        bound.apply_defaults()
        callers.append(emitter().location)
        result = _inline(callee, bound.arguments, self.rounds)
        callers.pop()
        return result


def _inline(
    function: FunctionType, arguments: Mapping[str, object], rounds: Iterator[int]
) -> object:
    source, location = source_of(function.__code__), emitter().location
    for name, value in arguments.items():
        _name(value, name)
    names = Variables(arguments.items()) | {LEAVING: _NOTHING, RESULT: UNSET}
    emitter().scopes.extend([{None: function}, names])
    falls_off = [ast.copy_location(ast.Return(), source.tree.body[-1])] * source.has_result
    outer = ChainMap(emitter().keys, surroundings(function))
    _Frame(source, outer, names, rounds).run(source.tree.body + falls_off)
    del emitter().scopes[-2:]
    emitter().location = location
    return None if names[RESULT] is UNSET else names[RESULT]


def _remedy(error: Exception) -> str:
    if isinstance(error, AttributeError) and error.name:
        close = get_close_matches(error.name, getattr(error.obj, "__all__", dir(error.obj)), 1, 0.8)
        return f"did you mean {close[0]}?" if close else ""
    return emitter().usage()


def build_body(function: FunctionType, arguments: Mapping[str, object]) -> None:
    """Emits the ops of a kernel. Whatever goes wrong is reported at its Python line."""
    try:
        result = _inline(function, arguments, count())
    except PtocError:
        raise
    except VerifyException as error:
        raise emitter().error(" ".join(str(error).split())) from None
    except Exception as error:
        raise emitter().error(f"{type(error).__name__}: {error}", _remedy(error)) from None
    require(result is None, "a kernel returns nothing", help="store the result in a tensor")
