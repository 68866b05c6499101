"""Walks a kernel's syntax tree. What Python can work out now it does; the rest becomes ops."""

from __future__ import annotations

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import PtocError
from ptoc.language import control, scalars
from ptoc.language.builder import builder, christen, require
from ptoc.language.control import Range, Section, Unavailable, Variables, either
from ptoc.language.groups import TileGroup
from ptoc.language.scalars import Scalar, truth
from ptoc.language.source import Source, assigned_names, source_of, surroundings, without_guards
from ptoc.language.tensors import Ptr
from ptoc.language.tiles import Tile

MAX_UNROLLED = 20_000
"""Rounds of Python loops in one kernel. More is a mistake, or a loop that never ends."""

MAX_CALL_DEPTH = 32

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: lambda value: truth(value) ^ True,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "update", "add", "reverse"}


@dataclass
class _Jump(Exception):
    """A `return`, `break` or `continue` on its way out."""

    statement: ast.stmt
    value: Any = None


@dataclass
class _Frame:
    """One call of a function."""

    source: Source
    outer: Mapping[Any, Any]
    names: Variables
    rounds: Iterator[int] = field(default_factory=count)

    def run(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            builder().location = self.source.location(statement)
            self._execute(statement)

    def _run_nested(self, body: Sequence[ast.stmt]) -> None:
        """Runs the body of a run-time region, which nothing can jump out of."""
        try:
            self.run(body)
        except _Jump as jump:
            raise builder().error(
                f"this `{type(jump.statement).__name__.lower()}` depends on run-time control flow",
                help="put the code that it skips under an `if`",
            ) from None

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
                self._assign(target, _OPERATORS[type(op)](*self._items([target, value])))
            case ast.If(test, yes, no):
                condition = truth(self.evaluate(test))
                if isinstance(condition, Scalar):
                    arms = (partial(self._run_nested, arm) for arm in (yes, no))
                    control.branch(condition, self.names, *arms)
                else:
                    self.run(yes if condition else no)
            case ast.For(orelse=[]):
                self._for(statement)
            case ast.While(test, body, orelse=[]):
                self._unroll(iter(lambda: bool(self.evaluate(test)), False), None, body)
            case ast.With([ast.withitem(opened, None)], body):
                section = self.evaluate(opened)
                require(isinstance(section, Section), "`with` takes a pl section in a kernel")
                section.build(partial(self._run_nested, body))
            case ast.Assert(test, message):
                if not self.evaluate(test):
                    raise builder().error(self.evaluate(message) if message else "assertion failed")
            case ast.Return(value):
                raise _Jump(statement, self.evaluate(value))
            case ast.Break() | ast.Continue():
                raise _Jump(statement)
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
            case _:
                raise builder().error(
                    "a kernel can only assign to names", help="pl.setval writes an element"
                )

    def _for(self, statement: ast.For) -> None:
        items = self.evaluate(statement.iter)
        body = without_guards(statement.body, ast.Continue)
        if not isinstance(items, Range):
            self._unroll(items, statement.target, body)
            return

        def build_body(counter: Scalar) -> None:
            self._assign(statement.target, counter)
            self._run_nested(body)

        control.loop(items, self.names, assigned_names(statement), build_body)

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

    def _unroll(self, items: Any, target: ast.expr | None, body: Sequence[ast.stmt]) -> None:
        for item in self._counted(items):
            if target is not None:
                self._assign(target, item)
            try:
                self.run(body)
            except _Jump as jump:
                if isinstance(jump.statement, ast.Return):
                    raise
                if isinstance(jump.statement, ast.Break):
                    break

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
                return _subscript(evaluate(owner), evaluate(key))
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
                return _OPERATORS[type(op)](evaluate(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](evaluate(left), evaluate(right))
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
        holds = _OPERATORS[type(ops[0])](left, right)
        if len(ops) == 1:
            return holds
        return either(holds, lambda: self._compare(right, ops[1:], others[1:]), lambda: False)

    def _short_circuit(self, op: ast.boolop, operands: Sequence[ast.expr]) -> Any:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: self._short_circuit(op, operands[1:]), lambda: first]
        return either(first, *(arms if isinstance(op, ast.And) else arms[::-1]))

    def _call(self, node: ast.Call) -> Any:
        callee, args, kwargs = self.evaluate(node.func), self._items(node.args), dict[str, Any]()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else value
        name = getattr(callee, "__name__", "")
        if callee is vars(builtins).get(name):
            callee = scalars.BUILTINS.get(name, callee)
        if name in _MUTATORS and isinstance(getattr(callee, "__self__", None), list | dict | set):
            raise builder().error(
                "a kernel cannot change a Python container", help="build a new one instead"
            )
        if isinstance(callee, MethodType):
            callee, args = callee.__func__, [callee.__self__, *args]
        if not isinstance(callee, FunctionType) or not _is_helper(
            callee, [*args, *kwargs.values()]
        ):
            return callee(*args, **kwargs)
        callers = builder().callers
        require(len(callers) < MAX_CALL_DEPTH, f"calls nest more than {MAX_CALL_DEPTH} deep")
        bound = inspect.signature(callee).bind(*args, **kwargs)
        bound.apply_defaults()
        callers.append(builder().location)
        result = _inline(callee, bound.arguments, self.rounds)
        callers.pop()
        return result


def _subscript(owner: Any, key: Any) -> Any:
    picks = isinstance(key, Scalar) and isinstance(owner, list | tuple)
    return control.pick(cast(Sequence[Any], owner), key) if picks else owner[key]


def _is_helper(function: FunctionType, arguments: Sequence[Any]) -> bool:
    """Whether a function is kernel code, to be read like the kernel, or else ordinary Python."""
    code = function.__code__
    if _in_language(function) or code.co_name == "<lambda>" or code.co_filename == "<string>":
        return False
    return any(isinstance(argument, Scalar | Tile | Ptr) for argument in arguments) or any(
        map(_in_language, surroundings(function).values())
    )


def _in_language(value: object) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else None
    home = value.__module__ if isinstance(value, FunctionType) else home
    return f"{home}.".startswith(f"{__package__}.")


def _inline(function: FunctionType, arguments: Mapping[Any, Any], rounds: Iterator[int]) -> Any:
    source = source_of(function.__code__)
    frame = _Frame(source, surroundings(function), dict(arguments), rounds)
    try:
        frame.run(without_guards(source.tree.body, ast.Return))
    except _Jump as jump:
        return jump.value
    return None


def build_body(function: FunctionType, arguments: Mapping[str, Any]) -> None:
    """Emits the ops of a kernel. Whatever goes wrong is reported at its Python line."""
    try:
        result = _inline(function, arguments, count())
    except PtocError:
        raise
    except VerifyException as error:
        raise builder().error(" ".join(str(error).split())) from None
    except Exception as error:
        raise builder().error(f"{type(error).__name__}: {error}") from error
    require(result is None, "a kernel returns nothing", help="store the result in a tensor")
