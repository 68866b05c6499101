"""What `dialects/asm/internals.py` assumes about xDSL."""

import inspect
import re
from io import StringIO
from pathlib import Path

import pytest
from xdsl.dialects.builtin import i32
from xdsl.ir import Block
from xdsl.irdl import VariadicDef, get_accessors_from_op_def
from xdsl.utils.lexer import Input

from ptoc.dialects import registry
from ptoc.dialects.asm import internals
from ptoc.dialects.pto.attributes import PipeAttr
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import Role
from ptoc.dialects.pto.ops.sort import TSort32Op
from ptoc.dialects.pto.types import PtrType
from ptoc.dialects.registry import pto_dialect
from ptoc.target import Pipe

TEXT = r"""#a = dense<0> : vector<4xi16>
"builtin.module"() ({ ^entry:
  %x = arith.constant {pipe = #pto.pipe<PIPE_V>, text = "\n"} 1 : i32 loc(unknown)
}) : () -> ()"""
HOOKS = [
    (cls, name)
    for cls in (internals.HookedParser, internals.HookedLexer)
    for name, member in vars(cls).items()
    if inspect.isfunction(member) and member.__name__ == f"_{name}"
]


def parser_of(text, parser=internals.HookedParser, lexer=internals.HookedLexer):
    return parser(registry.context(), lexer(Input(text, "")))


@pytest.mark.parametrize(("cls", "name"), HOOKS)
def test_xdsl_calls_each_hook(cls, name):
    calls = []

    def hook(self, *arguments, **options):
        calls.append(name)
        return getattr(cls, name)(self, *arguments, **options)

    role = "parser" if cls is internals.HookedParser else "lexer"
    parser_of(TEXT, **{role: type("Watching", (cls,), {name: hook})}).parse_module()
    assert calls


def test_a_parser_resumes_at_an_offset():
    internals.resume_at(parser := parser_of("one two"), 3)
    assert parser.token.text == "two" and isinstance(parser.dialect_stack, list)


def test_a_parser_advances_by_one_token():
    (parser := parser_of("one two")).advance()
    assert parser.token.text == "two"


def test_a_region_saves_its_scope_by_calling_copy():
    parser = parser_of(TEXT)
    parser.ssa_values = scopes = internals.Scopes()
    parser.parse_module()
    assert parser.ssa_values is scopes and "x" in scopes


def test_names_keep_their_suffix_and_the_printer_takes_ours():
    (value,) = Block(arg_types=[i32]).args
    internals.set_name(value, "tile_1")
    assert value.name_hint == "tile_1"
    printer = internals.NamingPrinter(stream := StringIO())
    printer.printed_names[value] = "ours"
    printer.print_ssa_value(value)
    assert stream.getvalue() == "%ours"


def test_declarations_can_be_read_back():
    assert internals.type_argument(PipeAttr) is Pipe
    for _, operand in TSort32Op.get_irdl_definition().operands:
        assert isinstance(internals.constraint_of(operand), Role)


def test_a_plain_attribute_holds_python_values():
    assert parser_of("!pto.ptr<f32>").parse_type() == PtrType(DType.F32)


def test_no_other_module_of_the_dialects_reaches_in():
    for path in Path(registry.__file__).parent.rglob("*.py"):
        reaches = re.search(r"reportPrivateUsage|__orig_bases__", path.read_text())
        assert bool(reaches) == (path.name == "internals.py"), path


def test_every_op_can_be_defined_and_names_its_operands_as_xdsl_would():
    for kind in pto_dialect().operations:
        definition = kind.get_irdl_definition()
        sizes = [
            n % 2 if isinstance(d, VariadicDef) else 1
            for n, (_, d) in enumerate(definition.operands)
        ]
        values = iter(Block(arg_types=[i32] * len(sizes)).args)
        groups = [[next(values)] * size for size in sizes]
        op = kind.from_parsed(groups, {})
        for name, accessor in get_accessors_from_op_def(definition, None).items():
            if name in dict(definition.operands):
                assert getattr(op, name) == accessor.__get__(op), (kind, name)
