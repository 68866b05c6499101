"""A module is a value: it copies, pickles and changes target. A long text is screened first."""

import copy
import pickle

import pytest

import ptoc
from ptoc.dialects.asm import limits, reader
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops.sync import BarrierOp

LEFT = """!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
func.func private @g(!l) -> !l
func.func @f(%n: index, %given: !l) attributes {held = !l} {
  %ring = pto.alloc_multi_tile : !pto.multi_tile_buf<!l, count=2>
  %last = scf.for %i = %n to %n step %n iter_args(%t = %given) -> !l {
    %slot_1 = pto.multi_tile_get %ring[%i] : !pto.multi_tile_buf<!l, count=2> -> !l
    scf.yield %slot_1 : !l
  }
  return
}"""


def places(module):
    return [location_of(op) for op in module.walk()]


def function(body):
    return f"func.func @f(%n: index) {{\n{body}\nreturn }}"


@pytest.mark.parametrize(("first", "second"), [("a3", "a5"), ("a5", "a3"), ("a3", "a2")])
def test_a_module_changes_target_as_its_text_does(first, second):
    moved, direct = ptoc.parse(LEFT, first).copy(second), ptoc.parse(LEFT, second)
    assert str(moved) == str(direct) and places(moved) == places(direct)


def test_an_error_on_the_new_target_shows_the_authors_line():
    tile = "!pto.tile_buf<vec, 8x32xi8>"
    text = function(f"%t = pto.alloc_tile : {tile}\npto.tabs ins(%t : {tile}) outs(%t : {tile})")
    with pytest.raises(ptoc.CompileError, match=r"(?s)^<kernel>:3:1: .*on A3.*pto\.tabs ins"):
        ptoc.parse(text, "a5").copy("a3")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("text", [LEFT, function("pto.barrier <PIPE_V>\n" * 1500)], ids=len)
def test_a_module_pickles_and_deep_copies(duplicate, text):
    module = ptoc.parse(text, "a5")
    twin = duplicate(module)
    assert twin is not module and type(twin) is type(module)
    assert str(twin) == str(module) and places(twin) == places(module)


@pytest.mark.parametrize(("arch", "barriers"), [("a3", 1), ("a5", 0)])
def test_fix_needs_a_barrier_only_on_a3(arch, barriers):
    move = "pto.tmov ins(%m : !m) outs(%s : !s)\n"
    text = "!m = !pto.tile_buf<mat, 1x32xi64> !s = !pto.tile_buf<scaling, 1x32xi64>\n"
    text += function("%m = pto.alloc_tile : !m %s = pto.alloc_tile : !s\n" + 2 * move)
    ops = ptoc.compile(text, arch).module.walk()
    assert sum(isinstance(op, BarrierOp) and op.pipe == "PIPE_FIX" for op in ops) == barriers


PADDING = "pto.barrier <PIPE_V>\n" * 8000
MANY = limits.MAX_OP_CHARACTERS + 2
EXCESSES = {
    "ops": ("pto.trap\n" * limits.MAX_OPS, "200,000 ops"),
    "generic ops": ('"pto.trap"() : () -> ()\n' * limits.MAX_OPS, "200,000 ops"),
    "array": (f"pto.trap {{a = [{'1,' * MANY}1]}}", "8002:1: .*131,072 characters"),
    "strings": ("pto.trap {a = [" + '"a",' * MANY + "1]}", "131,072 characters"),
    "nested lists": (f"pto.trap {{a = [{'[1,2],' * MANY}1]}}", "131,072 characters"),
    "operands": (f"return {'%n,' * MANY}%n", "131,072 characters"),
    "shape": (f"pto.trap {{a = tensor<{'1x' * MANY}i8>}}", "131,072 characters"),
    "modules": ("module {" * 65, "nested more than 64"),
    "dense": ("arith.constant dense<0> : vector<65x64xi16>", "8002:16: .*4,096 elements"),
    "nesting": ("scf.execute_region {" * 65, "nested more than 64"),
    "blocks": ("".join(f"cf.br ^b{i} ^b{i}: " for i in range(1001)), "1,000 blocks"),
    "integer": ("arith.constant 1 : i129", "128 bits"),
    "type": (f"pto.alloc_tile : !pto.tile_buf<{'1x' * 3000}>", "4,096 characters"),
}


@pytest.mark.parametrize("name", [*EXCESSES, "aliases"])
def test_a_long_text_past_a_limit_never_reaches_the_parser(name, monkeypatch):
    monkeypatch.delattr(reader.PTOParser, "module")
    if name == "aliases":
        text, report = "#a = 1\n" * (limits.MAX_OPS + 1), "200001:1: .*200,000 aliases"
    else:
        text, report = function(PADDING + EXCESSES[name][0]), EXCESSES[name][1]
    with pytest.raises(ptoc.CompileError, match=report):
        ptoc.parse(text)


def test_comments_strings_and_attribute_names_pass_the_screen():
    noise = "," * MANY + "{ pto.trap " * 99 + " i999"
    ptoc.parse(function(f'// {noise}\npto.trap {{a = "{noise}", i999, b.c = 1}}'))
