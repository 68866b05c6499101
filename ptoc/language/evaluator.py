"""Walks a kernel's syntax tree. What Python can work out now it does; the rest becomes ops."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import FunctionType, MethodType
from typing import Any

from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import PtocError
from ptoc.language import control, scalars
from ptoc.language.builder import builder, christen, require
from ptoc.language.control import UNSET, Range, Section, Unavailable, Variables, either
from ptoc.language.groups import TileGroup
from ptoc.language.helpers import is_helper
from ptoc.language.movement import setval
from ptoc.language.operators import operate, subscript
from ptoc.language.scalars import Scalar, expect, truth
from ptoc.language.source import Source, assigned_names, holds, source_of, surroundings
from ptoc.language.tensors import Ptr
from ptoc.language.tiles import Tile

MAX_UNROLLED = 20_000
"""Rounds of Python loops in one kernel. More is a mistake, or a loop that never ends."""

MAX_CALL_DEPTH = 32

_MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "update", "add", "reverse"}


class _Exit:
    """What is being left. `scf` has no jumps, so this is a variable that guards what follows."""

    NAME, RESULT = "leaving.", "result."
    NOTHING, ROUND, LOOP, FUNCTION = range(4)


@dataclass
class _Frame:
    """One call of a function."""

    source: Source
    outer: Mapping[Any, Any]
    names: Variables
    rounds: Iterator[int]

    def run(self, body: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(body):
            builder().location = self.source.location(statement)
            goes_on = self._goes_on()
            if isinstance(goes_on, Scalar):
                control.branch(goes_on, self.names, partial(self._resume, body[position:]), _pass)
            if goes_on is not True:
                return
            self._execute(statement)

    def _goes_on(self) -> Any:
        return self.names[_Exit.NAME] == _Exit.NOTHING

    def _resume(self, body: Sequence[ast.stmt]) -> None:
        self.names[_Exit.NAME] = _Exit.NOTHING
        self.run(body)

    def _arrive(self, exit: int, loop: ast.stmt) -> None:
        """Ends a round or a loop, and so a `continue` or a `break`."""
        leaving = self.names[_Exit.NAME]
        further = ast.Break | ast.Return if exit == _Exit.ROUND else ast.Return
        arrived = leaving <= exit if holds(loop, further) else True
        self.names[_Exit.NAME] = scalars.choose(arrived, _Exit.NOTHING, leaving)

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, value=value) if value is not None:
                self._assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                self._assign(target, operate(op, *self._items([target, value])))
            case ast.If(test, yes, no):
                condition = truth(self.evaluate(test))
                if isinstance(condition, Scalar):
                    control.branch(
                        condition, self.names, *(partial(self.run, a) for a in (yes, no))
                    )
                else:
                    self.run(yes if condition else no)
            case ast.For(orelse=[]):
                self._for(statement)
                self._arrive(_Exit.LOOP, statement)
            case ast.While(orelse=[]):
                self._while(statement)
                self._arrive(_Exit.LOOP, statement)
            case ast.With([ast.withitem(opened, None)], body):
                section = self.evaluate(opened)
                require(isinstance(section, Section), "`with` takes a pl section in a kernel")
                section.build(partial(self.run, body))
            case ast.Assert(test, message):
                if not self.evaluate(test):
                    raise builder().error(self.evaluate(message) if message else "assertion failed")
            case ast.Return(value):
                if value is not None:
                    self.names[_Exit.RESULT] = self.evaluate(value)
                self.names[_Exit.NAME] = _Exit.FUNCTION
            case ast.Break():
                self.names[_Exit.NAME] = _Exit.LOOP
            case ast.Continue():
                self.names[_Exit.NAME] = _Exit.ROUND
            case ast.Pass():
                pass
            case _:
                raise builder().error("a kernel cannot hold this kind of statement")

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                if isinstance(value, Scalar | Tile | Ptr):
                    christen(value.value, name)
                elif isinstance(value, TileGroup):
                    for buffer in value.buffers:
                        christen(buffer, name)
                self.names[name] = value
            case ast.Tuple(parts) | ast.List(parts):
                values = [*value]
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
                container = expect(self.evaluate(owner), Tile, Ptr)
                setval(container, container.offset_of(self.evaluate(key)), value)
            case _:
                raise builder().error("a kernel can only assign to names and to elements")

    def _round(self, loop: ast.For | ast.While, item: Any = None) -> None:
        if isinstance(loop, ast.For):
            self._assign(loop.target, item)
        self.run(loop.body)
        self._arrive(_Exit.ROUND, loop)

    def _changed_by(self, loop: ast.stmt) -> set[str]:
        names = assigned_names(loop)
        names |= {_Exit.NAME} if holds(loop, ast.Break | ast.Return) else set()
        returned = (node.value for node in ast.walk(loop) if isinstance(node, ast.Return))
        return names | {_Exit.RESULT} if any(returned) else names

    def _for(self, loop: ast.For) -> None:
        items = self.evaluate(loop.iter)
        if isinstance(items, Range):
            control.for_loop(items, self.names, self._changed_by(loop), partial(self._round, loop))
            return
        for item in self._counted(items):
            self._round(loop, item)
            if self._goes_on() is False:
                return

    def _while(self, loop: ast.While) -> None:
        """Unrolls the loop for as long as its condition is known."""

        def condition() -> Any:
            return either(self._goes_on(), lambda: truth(self.evaluate(loop.test)), lambda: False)

        def round() -> Any:
            self.names[_Exit.NAME] = _Exit.NOTHING
            self._round(loop)
            return condition()

        goes_on = condition()
        for _ in self._counted(count()):
            if isinstance(goes_on, Scalar):
                control.while_loop(goes_on, self.names, self._changed_by(loop), round)
            if goes_on is not True:
                return
            goes_on = round()

    def _counted(self, items: Any) -> Iterator[Any]:
        location = builder().location
        for item in items:
            builder().location = location
            require(
                next(self.rounds) < MAX_UNROLLED,
                f"Python loops unroll to more than {MAX_UNROLLED:,} rounds",
                help="use pl.range, which stays a loop",
            )
            yield item

    def evaluate(self, node: ast.expr | None) -> Any:
        if node is None:
            return None
        # An exception leaves the location at the innermost expression, which is its cause.
        outer, builder().location = builder().location, self.source.location(node)
        value = self._value_of(node)
        builder().location = outer
        return value

    def _value_of(self, node: ast.expr) -> Any:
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
                inner = _Frame(self.source, self.outer, self.names.copy(), self.rounds)
                return [*inner._comprehend(item, clauses)]
            case ast.JoinedStr(parts):
                return "".join(str(evaluate(part)) for part in parts)
            case ast.FormattedValue(value, format_spec=spec):
                return format(evaluate(value), evaluate(spec) or "")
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
                return self._call(node)
            case _:
                raise builder().error("a kernel cannot hold this kind of expression")

    def _look_up(self, name: str) -> Any:
        scope = self.names if name in self.names else self.outer
        require(name in scope, f"`{name}` is not defined")
        if isinstance(value := scope[name], Unavailable):
            raise builder().error(f"`{name}` {value.reason}")
        return value

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = list[Any]()
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            items += self.evaluate(node.value) if starred else [self.evaluate(node)]
        return items

    def _comprehend(self, item: ast.expr, clauses: Sequence[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield self.evaluate(item)
            return
        for value in self._counted(self.evaluate(clauses[0].iter)):
            self._assign(clauses[0].target, value)
            if all(map(self.evaluate, clauses[0].ifs)):
                yield from self._comprehend(item, clauses[1:])

    def _compare(self, left: Any, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Any:
        right = self.evaluate(others[0])
        true = operate(ops[0], left, right)
        if len(ops) == 1:
            return true
        return either(true, lambda: self._compare(right, ops[1:], others[1:]), lambda: False)

    def _short_circuit(self, op: ast.boolop, operands: Sequence[ast.expr]) -> Any:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: self._short_circuit(op, operands[1:]), lambda: first]
        return either(first, *(arms if isinstance(op, ast.And) else arms[::-1]))

    def _call(self, node: ast.Call) -> Any:
        callee: Any = self.evaluate(node.func)
        callee = getattr(callee, "python_function", callee)  # Another kernel is a helper too.
        args, kwargs = self._items(node.args), dict[str, Any]()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else value
        name = getattr(callee, "__name__", "")
        if name in scalars.BUILTINS and callee is getattr(builtins, name):
            callee = scalars.BUILTINS[name]
        if name in _MUTATORS and isinstance(getattr(callee, "__self__", None), list | dict | set):
            raise builder().error(
                "a kernel cannot change a Python container", help="build a new one instead"
            )
        if isinstance(callee, MethodType):
            callee, args = callee.__func__, [callee.__self__, *args]
        given = [*args, *kwargs.values()]
        if not (isinstance(callee, FunctionType) and is_helper(callee, given)):
            return callee(*args, **kwargs)
        callers = builder().callers
        require(len(callers) < MAX_CALL_DEPTH, f"calls nest more than {MAX_CALL_DEPTH} deep")
        bound = inspect.signature(callee).bind(*args, **kwargs)
        bound.apply_defaults()
        callers.append(builder().location)
        result = _inline(callee, bound.arguments, self.rounds)
        callers.pop()
        return result


def _inline(function: FunctionType, arguments: Mapping[Any, Any], rounds: Iterator[int]) -> Any:
    source = source_of(function.__code__)
    names: Variables = {**arguments, _Exit.NAME: _Exit.NOTHING, _Exit.RESULT: UNSET}
    location = builder().location
    _Frame(source, surroundings(function), names, rounds).run(source.tree.body)
    builder().location, result = location, names[_Exit.RESULT]
    if isinstance(result, Unavailable):
        raise builder().error(f"the result of {function.__name__} {result.reason}")
    return None if result is UNSET else result


def _pass() -> None:
    pass


def build_body(function: FunctionType, arguments: Mapping[str, Any]) -> None:
    """Emits the ops of a kernel. Whatever goes wrong is reported at its Python line."""
    try:
        result = _inline(function, arguments, count())
    except PtocError:
        raise
    except VerifyException as error:
        raise builder().error(" ".join(str(error).split())) from None
    except Exception as error:
        raise builder().error(f"{type(error).__name__}: {error}") from None
    require(result is None, "a kernel returns nothing", help="store the result in a tensor")
