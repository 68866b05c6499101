"""All that touches PyPTO: it diverts builds and runs, and turns the orchestration into plain data.

PyPTO is not a dependency, so everything of its own is `Any` here.
"""

import importlib
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn
from unittest.mock import MagicMock, patch

from ptoc.diagnostics import ArgumentError, Location, Unsupported
from ptoc.dialects.pto.dtypes import DType
from ptoc.pypto import orchestration as plain
from ptoc.pypto.kernel_text import user_name
from ptoc.pypto.orchestration import Apply, Argument, Expression, Intent, Let, Variable

COMMIT = "e2d0f78a"
"""Of hw-native-sys/pypto: the one that was tried."""

_DTYPES = {
    **{f"{u}int{n}": DType(f"{u}i{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    "index": DType.I64,
    "bool": DType.UI8,
    "fp16": DType.F16,
    "fp32": DType.F32,
    "bfloat16": DType.BF16,
    "fp8e4m3fn": DType.F8E4M3,
    "fp8e5m2": DType.F8E5M2,
    "fp8e8m0": DType.F8E8M0,
    "hf8": DType.HIF8,
    "fp4": DType.F4E2M1X2,
}
_INTENTS = {
    **dict.fromkeys(["In", "Input"], Intent.IN),
    **dict.fromkeys(["Out", "Output", "OutputExisting"], Intent.OUT),
    **dict.fromkeys(["NoDep", "Scalar"], Intent.NONE),
    "InOut": Intent.INOUT,
}
_INVERSES = {"Add": "sub", "Sub": "add", "Mul": "floordiv", "FloorDiv": "mul"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}

Execute = Callable[[plain.Orchestration, str, Sequence[Any]], None]
"""Takes a program, its target's name, and its arguments as arrays and numbers."""


@contextmanager
def _expecting_known_pypto() -> Generator[None]:
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        message = f"this PyPTO is not as ptoc expects: {type(error).__name__}: {error}"
        help = f"ptoc was tried with commit {COMMIT} of github.com/hw-native-sys/pypto"
        raise Unsupported(None, message, help=help) from None


def _device_runner() -> ModuleType:
    """It imports the runtime's own packages, for the functions that ptoc replaces."""
    needless = ["pypto.runtime.task_interface", "pypto.runtime.kernel_compiler"]
    needless = [name for name in needless if name not in sys.modules]
    sys.modules.update(dict.fromkeys(needless, MagicMock()))
    try:
        return importlib.import_module("pypto.runtime.device_runner")
    finally:
        for name in needless:
            del sys.modules[name]


@contextmanager
def diverted(execute: Execute) -> Generator[None]:
    """PyPTO compiles as ever, as far as PTO text, and hands each run to `execute`."""
    try:
        importlib.import_module("pypto")
    except ImportError as error:
        help = f"install commit {COMMIT} of github.com/hw-native-sys/pypto, and torch, beside ptoc"
        raise Unsupported(None, f"PyPTO cannot be imported: {error}", help=help) from None
    built = dict[Path, Any]()

    def generate(program: Any, folder: str, *args: Any, **options: Any) -> Any:
        built[Path(folder).resolve()] = program
        return pypto_generate(program, folder, *args, **options)

    def assemble(pto: str, cpp: str, **_: Any) -> None:
        Path(cpp).write_text('#error "this was built to run on ptoc: build it again"\n')

    def load(folder: Path, platform: str) -> tuple[Any, str, dict[str, Any]]:
        if (folder := Path(folder).resolve()) not in built:
            message = f"{folder} was not built by this process"
            raise Unsupported(None, message, help="ptoc needs PyPTO's IR: compile the program anew")
        with _expecting_known_pypto():
            return _Lowering(built[folder], folder).orchestration(), "ptoc", {}

    def run(program: Any, arguments: Sequence[Any], platform: str, *_: Any, **__: Any) -> None:
        execute(program, "a5" if "a5" in platform else "a3", list(map(_host_value, arguments)))

    with ExitStack() as patches:
        with _expecting_known_pypto():
            backend = importlib.import_module("pypto.backend.pto_backend")
            pypto_generate, runner = backend._generate_single_chip, _device_runner()
            for each in (
                patch.object(backend, "_generate_single_chip", generate),
                patch.object(backend, "_run_ptoas", assemble),
                patch.object(backend, "_generate_with_distributed", _refusal("several devices")),
                patch.object(runner, "compile_and_assemble", load),
                patch.object(runner, "execute_on_device", run),
                patch("pypto.jit.decorator._ptoas_available", lambda: True),
                patch("pypto.runtime.worker.ChipWorker.__init__", _refusal("a ChipWorker")),
            ):
                patches.enter_context(each)
        yield


def _refusal(needed: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Unsupported(None, f"this program needs {needed}, which ptoc does not model")

    return refuse


def _host_value(value: Any) -> Any:
    """A tensor's memory, as an array of its shape."""
    torch: Any = importlib.import_module("torch")
    if type(value).__module__ == "ctypes":
        return value.value
    if not (isinstance(value, torch.Tensor) and value.is_contiguous()):
        raise ArgumentError(None, "ptoc takes only scalars, and contiguous tensors on the host")
    data = value.detach().reshape(-1).view(torch.uint8).numpy()
    return data.view(f"u{value.element_size()}").reshape(tuple(value.shape))


def _kind(node: Any) -> str:
    return type(node).__name__


def _location(node: Any) -> Location | None:
    file, line = node.span.filename, node.span.begin_line
    return Location(file, line, max(node.span.begin_column, 1)) if line > 0 else None


def _statements(node: Any) -> list[Any]:
    if _kind(node) == "SeqStmts" or (_kind(node) == "RuntimeScopeStmt" and not node.manual):
        inner = node.stmts if _kind(node) == "SeqStmts" else [node.body]
        return [statement for each in inner for statement in _statements(each)]
    return [] if node is None else [node]


def _is_task(node: Any) -> bool:
    return _kind(node) in ("Call", "Submit") and _kind(node.op) == "GlobalVar"


def _is_tensor(node: Any) -> bool:
    return _kind(node.type) == "TensorType"


def _uncast(node: Any) -> Any:
    return _uncast(node.operand) if _kind(node) == "Cast" else node


class _Lowering:
    """Follows PyPTO's own generator of C++ for the orchestration, and its kernels' wrappers."""

    def __init__(self, program: Any, folder: Path) -> None:
        self._program, self._folder = program, folder
        self._backend: Any = importlib.import_module("pypto.backend.pto_backend")
        self._codegen: Any = importlib.import_module("pypto.pypto_core").codegen
        self._groups = self._backend._build_group_mapping(program)[0]
        self._variables = dict[int, Variable]()
        self._emitted = list[plain.Statement]()

    def orchestration(self) -> plain.Orchestration:
        functions = self._program.functions.values()
        entry = next((f for f in functions if f.func_type.name == "Orchestration"), None)
        if entry is None:
            raise ArgumentError(None, f"{self._program.name} has no orchestration function")
        parameters = [
            plain.ProgramParameter(
                self._variable(parameter),
                _DTYPES[str(parameter.type.dtype)],
                _INTENTS[direction.name] if _is_tensor(parameter) else Intent.NONE,
                _location(parameter),
            )
            for parameter, direction in zip(entry.params, entry.param_directions, strict=True)
        ]
        given = [parameter.variable for parameter in parameters]
        sizes = [Let(v, size) for v, size in self._sizes(entry, given).items() if v not in given]
        body = plain.Body([*sizes, *self._body(entry.body).statements])
        return plain.Orchestration(entry.name, parameters, body)

    def _variable(self, node: Any) -> Variable:
        return self._variables.setdefault(node.unique_id, Variable(user_name(node.name_hint)))

    def _sizes(self, function: Any, values: Sequence[Expression]) -> dict[Variable, Expression]:
        """The symbols in the shapes of a function's tensors, each from the first that gives it."""
        found = dict[Variable, Expression]()
        for parameter, value in zip(function.params, values, strict=True):
            for axis, size in enumerate(parameter.type.shape if _is_tensor(parameter) else ()):
                for symbol in self._codegen.collect_vars_from_shape_expr(size):
                    if found.setdefault(variable := self._variable(symbol)) is None:
                        found[variable] = self._solved(size, Apply("tensor.dim", [value, axis]))
        return found

    def _solved(self, size: Any, value: Expression) -> Expression:
        if _kind(size) not in _INVERSES:
            return value if _kind(size) == "Var" else None
        match _kind(size.left), _kind(size), _kind(size.right):
            case "Var", kind, "ConstInt":
                return Apply(_INVERSES[kind], [value, size.right.value])
            case "ConstInt", "Add" | "Mul" as kind, "Var":
                return Apply(_INVERSES[kind], [value, size.left.value])
            case "ConstInt", "Sub", "Var":
                return Apply("sub", [size.left.value, value])
            case _:
                return None

    def _tuple(self, nodes: Sequence[Any]) -> Expression:
        return Apply("tuple", list(map(self._expression, nodes)))

    def _body(self, node: Any) -> plain.Body:
        outer, self._emitted, yields = self._emitted, list[plain.Statement](), list[Expression]()
        for statement in _statements(node):
            location = _location(statement)
            match _kind(statement):
                case "AssignStmt":
                    self._assign(self._variable(statement.var), statement.value, location)
                case "EvalStmt":
                    self._assign(Variable(""), statement.expr, location)
                case "YieldStmt":
                    yields = list(map(self._expression, statement.value))
                case "RuntimeScopeStmt":
                    self._emitted.append(plain.Manual(body := self._body(statement.body), location))
                    yields = body.yields
                case "IfStmt":
                    then, otherwise = map(self._body, (statement.then_body, statement.else_body))
                    results = list(map(self._variable, statement.return_vars))
                    condition = self._expression(statement.condition)
                    self._emitted.append(plain.If(condition, then, otherwise, results, location))
                case "ForStmt":
                    self._emitted.append(self._loop(statement, location))
                case "ReturnStmt":
                    pass
                case kind:
                    raise Unsupported(location, f"ptoc cannot run a {kind} in an orchestration")
        body, self._emitted = plain.Body(self._emitted, yields), outer
        return body

    def _loop(self, loop: Any, location: Location | None) -> plain.For:
        carries = [
            plain.Carry(
                self._expression(inside.initValue),
                self._variable(inside),
                self._variable(result),
                loop.kind.name == "Parallel" and f"iter_arg_array_size_{at}" in loop.attrs,
            )
            for at, (inside, result) in enumerate(
                zip(loop.iter_args, loop.return_vars, strict=True)
            )
        ]
        start, stop, step = map(self._expression, (loop.start, loop.stop, loop.step))
        index = self._variable(loop.loop_var)
        return plain.For(index, (start, stop, step), self._body(loop.body), carries, location)

    def _assign(self, target: Variable, node: Any, location: Location | None) -> None:
        if _is_task(node):
            value = self._task(node, location)
        elif _kind(node) == "Call" and node.op.name == "tensor.create":
            value = self._create(target.name, node, dict(node.kwargs))
        else:
            value = self._expression(node)
        self._emitted.append(Let(target, value, location))

    def _create(self, name: str, tensor: Any, options: dict[str, Any]) -> plain.Create:
        shape, dtype = self._tuple(tensor.type.shape), _DTYPES[str(tensor.type.dtype)]
        fill, is_manual = options.get("init_value"), options.get("manual_dep")
        return plain.Create(name, shape, dtype, fill, not is_manual)

    def _expression(self, node: Any) -> Expression:
        match _kind(node):
            case "Var" | "IterArg":
                return self._variable(node)
            case "ConstInt" | "ConstFloat" | "ConstBool":
                return node.value
            case "Cast":
                return Apply(
                    "cast", [self._expression(node.operand), _DTYPES[str(node.type.dtype)]]
                )
            case "MakeTuple":
                return self._tuple(node.elements)
            case "TupleGetItemExpr":
                return Apply("array.get_element", [self._expression(node.tuple), node.index])
            case "Call":
                return self._builtin(node)
            case kind:
                operands = [node.left, node.right] if hasattr(node, "left") else [node.operand]
                return Apply(kind.lower(), list(map(self._expression, operands)))

    def _builtin(self, call: Any) -> Expression:
        name, args = call.op.name, call.args
        if name == "tensor.alloc":
            return None
        values = list(map(self._expression, args))
        match name, len(args):
            case "tensor.slice", _:
                return Apply(name, [*values[:3], *values[4:]])
            case "tensor.view", 1:
                views = (each.type.tensor_view for each in (call, args[0]))
                layouts = {view.layout.name if view else "ND" for view in views}
                return (
                    Apply("tensor.transpose", [*values, -2, -1]) if len(layouts) > 1 else values[0]
                )
            case "tensor.reshape" | "tensor.view", _:
                return Apply("tensor.reshape", values[:2])
            case "tensor.transpose", _:
                return Apply(name, values[:3])
            case "tensor.assemble", _:  # The source was made as a slice of the target.
                return values[0]
            case "system.task_dummy", _:
                return Apply(
                    name, list(map(self._variable, call.attrs.get("manual_dep_edges", ())))
                )
            case _:
                return Apply(name, values)

    def _task(self, call: Any, location: Location | None) -> Expression:
        """Emits the submission, and gives what the call returns."""
        callee = self._program.get_function(call.op.name)
        intents = (_INTENTS[direction.name] for direction in call.arg_directions)
        arguments = list(map(Argument, map(self._expression, call.args), intents))
        for parameter in callee.params[len(arguments) :]:
            new = Variable(user_name(parameter.name_hint))
            self._emitted.append(Let(new, self._create(new.name, parameter, {}), location))
            arguments.append(Argument(new, Intent.NEW))

        def option(name: str) -> Any:
            found = getattr(call, name, None), call.attrs.get(name), callee.attrs.get(name)
            return next((each for each in found if each is not None), None)

        blocks = 1 if (count := option("core_num")) is None else count
        after = [*getattr(call, "deps", ()), *call.attrs.get("compiler_manual_dep_edges", ())]
        submit = plain.Submit(
            *self._kernel(callee, arguments, location),
            blocks if isinstance(blocks, int) else self._expression(blocks),
            list(map(self._variable, after)),
            None if (test := option("predicate")) is None else self._predicate(test),
        )
        self._emitted.append(Let(task := Variable(""), submit, location))
        if _kind(call.type) != "TupleType":
            return next(_results(callee, arguments, 1)) if _is_tensor(call) else task
        ids = [task] * (_kind(call) == "Submit")
        return Apply("tuple", [*_results(callee, arguments, len(call.type.types) - len(ids)), *ids])

    def _kernel(
        self, callee: Any, arguments: list[Argument], location: Location | None
    ) -> tuple[plain.KernelSource, list[Argument]]:
        """Looks through the functions that only pass their arguments on."""
        members, group = [callee], None
        while callee.func_type.name in ("Spmd", "Group"):
            group, calls = callee.name, _calls(callee)
            members = [self._program.get_function(call.op.name) for call in calls]
            passed = zip(_passed(callee, arguments, calls[0].args), calls[0].args, strict=True)
            arguments = [given or Argument(self._expression(value)) for given, value in passed]
            callee = members[0]
        if any(map(self._backend._external_source_of, members)):
            raise Unsupported(location, f"{callee.name} is written in C++, and ptoc runs only PTO")
        holders = (name for name, held in self._groups.items() if callee in held)
        unit = group if group in self._groups else next(holders, callee.name)
        loops = {member.name: tuple(_loops(member.body)) for member in members}
        lanes = 1 + any(map(self._backend._requires_dual_aiv_dispatch, members))
        path = self._folder / "ptoas" / f"{unit}.pto"
        source = plain.KernelSource(path, tuple(loops), lanes, tuple(loops.values()))

        pairs = list(zip(callee.params, arguments, strict=True))
        pairs.sort(key=lambda pair: not _is_tensor(pair[0]))
        ordered = [Argument(None) if p.name_hint == "__gm_pipe_buffer" else a for p, a in pairs]
        sizes = self._sizes(callee, [argument.value for argument in arguments]).values()
        return source, [*ordered, *map(Argument, sizes)]

    def _predicate(self, test: Any) -> plain.DispatchTest:
        comparison, read, number = _kind(test).lower(), _uncast(test.left), _uncast(test.right)
        if _kind(read) != "Call":
            comparison, read, number = _MIRRORED[comparison], number, read
        tensor, index = map(self._expression, read.args)
        return plain.DispatchTest(comparison, tensor, index, number.value)


def _loops(body: Any) -> Iterator[Location | None]:
    for statement in _statements(body):
        if _kind(statement) in ("ForStmt", "WhileStmt"):
            yield _location(statement)
        for part in "body", "then_body", "else_body":
            yield from _loops(getattr(statement, part, None))


def _calls(function: Any) -> list[Any]:
    statements = _statements(function.body)
    values = (getattr(each, "expr", getattr(each, "value", None)) for each in statements)
    return list(filter(_is_task, values))


def _passed(callee: Any, arguments: Sequence[Argument], values: Any) -> list[Argument | None]:
    """For each of the callee's values that is a parameter, its argument."""
    passed = dict(zip((p.unique_id for p in callee.params), arguments, strict=True))
    return [passed.get(getattr(value, "unique_id", None)) for value in values]


def _results(callee: Any, arguments: Sequence[Argument], count: int) -> Iterator[Expression]:
    """Each is the argument that the callee returns, else one of its outputs, else zero."""
    returns = (each.value for each in _statements(callee.body) if _kind(each) == "ReturnStmt")
    returned: Any = next(returns, ())
    found = _passed(callee, arguments, returned)
    pairs = zip(returned, found, strict=True)
    if len(found) != count or any(_is_tensor(value) and not given for value, given in pairs):
        directions = zip(arguments, callee.param_directions, strict=True)
        outputs = [argument for argument, direction in directions if direction.name != "In"]
        found = [*[None] * (count - len(outputs)), *outputs][:count]
    return (argument.value if argument else 0 for argument in found)
