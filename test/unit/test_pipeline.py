"""The pipeline as a list of passes, and the debug information that it leaves."""

import random

import pytest
from click.testing import CliRunner
from official import assert_accepted
from random_kernels import RandomKernel
from test_carried_tiles import keeping, load, source, store

import ptoc
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import LoopStage, author_name, shift_of
from ptoc.dialects.pto.lifetimes import buffer_of, is_fresh
from ptoc.passes.pipeline import pipeline
from ptoc.tools.ptoc_opt import main

STREAM = f"""scf.for %i = %c0 to %n step %c1 {{
  %rows = arith.subi %c16, %i : index
  %t = pto.alloc_tile valid_row = %rows valid_col = %c16 : !any
  %w = pto.partition_view %xs, offsets = [%i, %c0], sizes = [%rows, %c16]
      : !pto.tensor_view<?x?xf32> -> !w
  pto.tload ins(%w : !w) outs(%t : !any)
  %late = arith.cmpi sgt, %i, %c1 : index
  scf.if %late {{ pto.tneg ins(%t : !any) outs(%t : !any) }}
  {store("%t", "%i", "!any", "%rows")}
}}""".replace("!any", "!pto.tile_buf<vec, 16x16xf32, valid=?x?>")


def named(module, name):
    return [op for op in module.walk() if op.name == name]


@pytest.mark.parametrize("mode", [None, "auto", "manual"])
@pytest.mark.parametrize("replan", [False, True])
def test_opt_reproduces_compile(mode, replan):
    texts = [RandomKernel(random.Random(seed), placed=seed % 2).text for seed in (3, 4)]
    spec = ",".join(str(each.spec()) for each in pipeline(mode, replan))
    for text in (*texts, source(STREAM)):
        result = CliRunner().invoke(main, ["-p", spec], input=text)
        assert result.output == ptoc.compile(text, mode=mode, replan=replan).ir


@pytest.mark.parametrize("reread", [False, True])
def test_a_split_loop_says_which_iteration_and_op_each_copy_is(reread):
    module = ptoc.compile(source(STREAM)).module
    assert "ptoc." not in str(module)
    if reread:
        assert_accepted(module.text(locations=True))
        module = ptoc.parse(module.text(locations=True))
    (loop,) = named(module, "scf.for")
    at = location_of(loop)

    def shifts(name):
        return [shift_of(op) for op in named(module, name)]

    prologue, ahead, epilogue = ((at, stage) for stage in LoopStage)
    assert shifts("pto.tload") == [prologue, ahead]
    assert shifts("pto.tneg") == shifts("pto.tstore") == [None, epilogue]
    assert shifts("pto.alloc_tile") == [prologue, ahead, None, epilogue]
    assert shifts("pto.set_validshape") == [prologue, ahead, None, epilogue]
    assert {author_name(op) for op in named(module, "pto.set_validshape")} == {"pto.alloc_tile"}


def test_a_lowered_op_keeps_its_authors_name():
    text = source("""pto.record_event[<TLOAD>, <TVEC>, <EVENT_ID0>]
        %ring = pto.alloc_multi_tile : !pto.multi_tile_buf<!t, count=2>
        %t = pto.multi_tile_get %ring[%c1] : !pto.multi_tile_buf<!t, count=2> -> !t""")
    module = ptoc.compile(text).module
    lowered = *named(module, "pto.set_flag"), *named(module, "pto.alloc_tile")
    assert [author_name(op) for op in lowered] == ["pto.record_event", "pto.multi_tile_get"]


@pytest.mark.parametrize("type", ["!t", "!some"])
def test_each_generation_is_fresh_in_its_slot(type):
    loop = keeping(load("%first", "%c0", type), load("%new", "%i", type), type)
    module = ptoc.compile(source(loop + store("%kept", "%c0", type))).module
    first, new = named(module, "pto.alloc_tile")
    assert {buffer_of(first), buffer_of(new)} == {0, 1} and is_fresh(new)


def test_compiling_again_takes_new_numbers():
    once = ptoc.compile(source(load("%a", "%c0") + store("%a", "%c0"))).module
    more = "%b = pto.alloc_tile : !t\npto.tneg ins(%a : !t) outs(%b : !t)\nreturn"
    text = "!t = !pto.tile_buf<vec, 16x16xf32>\n" + once.text(locations=True)
    twice = ptoc.compile(text.replace("return", more)).module
    assert [buffer_of(op) for op in named(twice, "pto.alloc_tile")] == [0, 1]


@pytest.mark.parametrize("by_author", [False, True])
def test_ptoas_takes_views_that_were_made_outside_the_sections(by_author):
    def section(kind, body):
        return f"\npto.section.{kind} {{ {body} }}" if by_author else f"\n{body}"

    views = """
        %flat = pto.alloc_tile : !pto.tile_buf<vec, 1x256xf32>
        %square = pto.treshape %flat : !pto.tile_buf<vec, 1x256xf32> -> !t
        %top = pto.subview %square[%c0, %c0] sizes [8, 16] : !t -> !half"""
    fill = "%f = arith.constant 1.0 : f32\npto.texpands ins(%f : f32) outs(%square : !t)"
    body = section("vector", fill) + section("cube", load("%m", "%c0", "!mat"))
    body += section("vector", store("%top", "%c0", "!half", "%c8"))
    assert_accepted(ptoc.compile(source(views + body)).ir)
