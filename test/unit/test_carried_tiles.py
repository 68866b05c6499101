"""Each run of an allocation is a tile of its own, however long a loop holds on to it."""

import re
from itertools import combinations

import numpy as np
import pytest
from official import assert_accepted, need_ptoas

import ptoc
from ptoc.passes.replan import ReplanPass

TYPES = """
!t = !pto.tile_buf<vec, 16x16xf32>
!half = !pto.tile_buf<vec, 8x16xf32>
!some = !pto.tile_buf<vec, 16x16xf32, valid=?x16>
!mat = !pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>
!left = !pto.tile_buf<left, 16x16xf32, slayout=row_major>
!right = !pto.tile_buf<right, 16x16xf32, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!w = !pto.partition_tensor_view<?x?xf32>
"""
X = np.arange(6 * 256, dtype="f4").reshape(6, 16, 16) % 23


def band(name, array, index, rows="%c16"):
    return f"""
    {name}.row = arith.muli {index}, %c16 : index
    {name} = pto.partition_view %{array}s, offsets = [{name}.row, %c0], sizes = [{rows}, %c16]
        : !pto.tensor_view<?x?xf32> -> !w"""


def load(tile, index, type="!t", rows="%c16"):
    return f"""{tile} = pto.alloc_tile {f"valid_row = {rows}" * (type == "!some")} : {type}
    {band(f"{tile}.from", "x", index, rows)}
    pto.tload ins({tile}.from : !w) outs({tile} : {type})"""


def store(tile, index, type="!t", rows="%c16"):
    return f"""{band(f"{tile}.to", "y", index, rows)}
    pto.tstore ins({tile} : {type}) outs({tile}.to : !w)"""


def source(body):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 6, 8, 16, 96))
    views = "\n".join(
        f"%{name}s = pto.make_tensor_view %{name}, shape = [%c96, %c16], strides = [%c16, %c1]"
        " : !pto.tensor_view<?x?xf32>"
        for name in "xy"
    )
    head = "func.func @k(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index) {"
    return "\n".join([TYPES, head, constants, views, body, "return }"])


def run(body, n=6, **options):
    kernel, y = ptoc.compile(source(body), **options), np.zeros_like(X)
    kernel(X, y, n)
    assert_accepted(kernel.ir)
    return y, [remark.message for remark in kernel.remarks if "carried" in remark.message]


def keeping(first, each, type):
    """Makes `%new` in each round, and ends with that of round 2 in `%kept`."""
    return f"""{first}
    %kept = scf.for %i = %c0 to %n step %c1 iter_args(%best = %first) -> ({type}) {{
      {each}
      %now = arith.cmpi eq, %i, %c2 : index
      %next = arith.select %now, %new, %best : {type}
      scf.yield %next : {type}
    }}"""


@pytest.mark.parametrize(("n", "band"), [(0, 1), (3, 2), (6, 2)])
def test_one_generation_is_held_for_any_number_of_rounds(n, band):
    y, remarks = run(
        keeping(load("%first", "%c1"), load("%new", "%i"), "!t") + store("%kept", "%c0"), n
    )
    np.testing.assert_array_equal(y[0], X[band])
    assert remarks == ["carried round: %new 2 slots"]


def test_a_view_holds_its_generation():
    def lower_half(name, index):
        view = f"{name} = pto.subview {name}.all[%c8, %c0] sizes [8, 16] : !t -> !half"
        return f"{load(f'{name}.all', index)}\n{view}"

    loop = keeping(lower_half("%first", "%c0"), lower_half("%new", "%i"), "!half")
    y, _ = run(loop + store("%kept", "%c0", "!half", "%c8"))
    np.testing.assert_array_equal(y[0, :8], X[2, 8:])


def test_a_ring_that_is_made_in_the_loop_has_generations_too():
    ring = "!pto.multi_tile_buf<!t, count=2>"
    slot = (
        f"%ring = pto.alloc_multi_tile : {ring}\n%new = pto.multi_tile_get %ring[%c1] : {ring} ->"
    )
    each = load("%new", "%i").replace("%new = pto.alloc_tile  :", slot)
    y, remarks = run(keeping(load("%first", "%c0"), each, "!t") + store("%kept", "%c0"))
    np.testing.assert_array_equal(y[0], X[2])
    assert remarks == ["carried round: %ring 4 slots"]


def test_each_generation_has_its_own_valid_shape():
    each = "%rows = arith.addi %i, %c1 : index\n" + load("%new", "%i", "!some", "%rows")
    loop = keeping(load("%first", "%c0", "!some"), each, "!some")
    y, _ = run(f"{loop}\n%c3 = arith.constant 3 : index" + store("%kept", "%c0", "!some", "%c3"))
    np.testing.assert_array_equal(y[0], X[2] * (np.arange(16) < 3)[:, None])


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_a_while_loop_delays_by_two_rounds(mode):
    fence = "pto.barrier <PIPE_ALL>" * (mode == "manual")
    y, remarks = run(
        f"""{load("%a", "%c0")}\n{load("%b", "%c1")}
        %r:3 = scf.while (%i = %c2, %p = %a, %q = %b) : (index, !t, !t) -> (index, !t, !t) {{
          %more = arith.cmpi slt, %i, %n : index
          scf.condition(%more) %i, %p, %q : index, !t, !t
        }} do {{ ^body(%j: index, %older: !t, %old: !t):
          {load("%new", "%j")}\n{fence}\n{store("%older", "%j")}\n{fence}
          %k = arith.addi %j, %c1 : index
          scf.yield %k, %old, %new : index, !t, !t
        }}""",
        mode=mode,
    )
    np.testing.assert_array_equal(y[2:], X[:4])
    assert remarks == ["carried round: %new 3 slots"]


def test_a_sum_that_runs_in_place_stays_one_buffer():
    y, remarks = run(f"""{load("%first", "%c0")}
        %sum = scf.for %i = %c1 to %n step %c1 iter_args(%old = %first) -> (!t) {{
          {load("%term", "%i")}
          %new = pto.alloc_tile : !t
          pto.tadd ins(%old, %term : !t, !t) outs(%new : !t)
          scf.yield %new : !t
        }}{store("%sum", "%c0")}""")
    np.testing.assert_array_equal(y[0], X.sum(0))
    assert remarks == []


def product(name, index):
    """Three times the square of a band, each term accumulated into a tile of another name."""
    factors = f"{name}.l, {name}.r"
    return f"""{load(f"{name}.m", index, "!mat")}
    {name}.l = pto.alloc_tile : !left
    {name}.r = pto.alloc_tile : !right
    pto.tmov ins({name}.m : !mat) outs({name}.l : !left)
    pto.tmov ins({name}.m : !mat) outs({name}.r : !right)
    {name}.start = pto.alloc_tile : !acc
    pto.tmatmul ins({factors} : !left, !right) outs({name}.start : !acc)
    {name} = scf.for %k = %c0 to %c2 step %c1 iter_args(%sum = {name}.start) -> (!acc) {{
      %more = pto.alloc_tile : !acc
      pto.tmatmul.acc ins(%sum, {factors} : !acc, !left, !right) outs(%more : !acc)
      scf.yield %more : !acc
    }}"""


def test_an_accumulator_stays_in_the_slot_where_it_started():
    loop = keeping(product("%first", "%c0"), product("%new", "%i"), "!acc")
    y, remarks = run(loop + store("%kept", "%c0", "!acc"))
    np.testing.assert_array_equal(y[0], 3 * X[2] @ X[2])
    assert remarks == ["carried round: %new.start 2 slots"]


def test_replanning_keeps_one_address_as_one_buffer():
    loop = keeping(load("%first", "%c0"), load("%new", "%i"), "!t") + store("%kept", "%c0")
    placed = "%at = arith.constant 0 : i64\n" + loop.replace("alloc_tile ", "alloc_tile addr = %at")
    module = ptoc.parse(source(placed))
    ReplanPass().run(module)
    y = np.zeros_like(X)
    ptoc.compile(module)(X, y, 6)
    np.testing.assert_array_equal(y[0], X[5])


def test_the_cpp_of_a_shift_reads_no_value_that_it_has_just_replaced():
    need_ptoas()
    kernel = ptoc.compile(
        source(f"""{load("%a", "%c0")}\n{load("%b", "%c1")}
        %r:2 = scf.for %i = %c2 to %n step %c1 iter_args(%old = %b, %older = %a) -> (!t, !t) {{
          {load("%new", "%i")}\n{store("%older", "%i")}
          scf.yield %new, %old : !t, !t
        }}""")
    )
    y = np.zeros_like(X)
    kernel(X, y, 6)
    np.testing.assert_array_equal(y[2:], X[:4])
    moves = re.findall(r"^    (v\d+) = (v\d+);$", kernel.cpp, re.MULTILINE)
    assert len(moves) == 4
    assert not any(target == later for (target, _), (_, later) in combinations(moves, 2))


@pytest.mark.parametrize("n", [0, 3, 4])
def test_ptoas_can_take_a_subview_of_tiles_that_a_loop_swaps(n):
    y, _ = run(
        f"""{load("%a", "%c0")} {load("%b", "%c1")}
        %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> (!t, !t) {{
          %low = pto.subview %p[%c8, %c0] sizes [8, 16] : !t -> !half
          pto.tneg ins(%low : !half) outs(%low : !half)
          scf.yield %q, %p : !t, !t
        }}
        %part = pto.subview %r#0[%c8, %c0] sizes [8, 16] : !t -> !half
        {store("%part", "%c0", "!half", "%c8")}""",
        n,
    )
    np.testing.assert_array_equal(y[0, :8], X[n % 2, 8:] * (-1) ** (n // 2))
