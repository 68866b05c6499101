"""The interpreter's core: arguments, limits, scalars and the grouping of cores."""

import gc
import itertools
import weakref

import numpy as np
import pytest

import ptoc
from ptoc.interp.runtime import launch
from ptoc.interp.translate import control_flow

CONSTANTS = """%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %id = pto.get_block_idx
  %block = arith.index_cast %id : i64 to index"""


def kernel(signature, body, others=""):
    return ptoc.compile(f"{others}\nfunc.func @k{signature} {{\n{CONSTANTS}\n{body}\n}}")


COPY = """%v = pto.load_scalar %x[%block] : !pto.ptr<f32> -> f32
  %c16 = arith.constant 16 : index
  %line = arith.muli %block, %c16 : index
  pto.store_scalar %v, %y[%line] : !pto.ptr<f32>, f32
  return"""


@pytest.fixture(scope="module")
def copy():
    return kernel("(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>)", COPY)


def test_a_read_only_array_may_only_be_read(copy):
    x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    x.flags.writeable = False
    copy[4](x, y)
    np.testing.assert_array_equal(y[::16], x[:4])
    with pytest.raises(ptoc.ArgumentError, match=r":\d+:\d+: .* writes %y, but .* read-only"):
        copy[4](y, x)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(8, np.float32)[::2], "not a strided one"),
        (np.zeros((2, 2), np.float32, order="F"), "not a Fortran-ordered one"),
        (np.zeros(4, np.dtype(np.float32).newbyteorder()), "byte order"),
        (np.zeros(4, object), "not an array of object"),
        (np.zeros(4, np.int32), "not an array of int32"),
        ([0.0] * 4, "not list"),
    ],
)
def test_arrays_that_are_not_plain_memory_are_refused(copy, array, cause):
    with pytest.raises(ptoc.ArgumentError, match=cause):
        copy[4](np.zeros(4, np.float32), array)


def test_the_block_that_leaves_the_array_is_named(copy):
    with pytest.raises(ptoc.KernelFault, match=r"elements 70\.\.71 of %x.* has 70 \[block 70\]"):
        copy[100](np.zeros(70, np.float32), np.zeros(1600, np.float32))


@pytest.mark.parametrize("blocks", [0, -1, 1.5, "2", 1 << 40])
def test_bad_block_counts(copy, blocks):
    with pytest.raises(ptoc.ArgumentError, match="a launch has 1 to"):
        copy[blocks]


def test_integers_must_fit_either_way():
    identity = kernel("(%n: i8) -> i8", "return %n : i8")
    assert [identity(n)[0] for n in (-128, 127, 255, np.array(3))] == [-128, 127, -1, 3]
    for n in (-129, 256, 10**5000, 1.0):
        with pytest.raises(ptoc.ArgumentError, match="expects an integer"):
            identity(n)


def test_results_come_back_by_block_though_the_cores_diverge():
    body = """%sum = scf.for %i = %c0 to %block step %c1 iter_args(%s = %c0) -> (index) {
        %next = arith.addi %s, %i : index
        scf.yield %next : index
      }
      return %sum, %x : index, f32"""
    sums, xs = kernel("(%x: f32) -> (index, f32)", body)[150](0.5)
    assert sums.tolist() == [sum(range(block)) for block in range(150)]
    assert xs.dtype == np.float32 and (xs == 0.5).all()


def toward_zero(a, b):
    return int(a / b)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("divsi", toward_zero),
        ("remsi", lambda a, b: a - b * toward_zero(a, b)),
        ("divui", lambda a, b: a % 256 // (b % 256)),
        ("remui", lambda a, b: a % 256 % (b % 256)),
        ("minui", lambda a, b: min(a % 256, b % 256)),
        ("muli", lambda a, b: a * b),
        ("cmpi ult,", lambda a, b: a % 256 < b % 256),
    ],
)
def test_integer_arithmetic_alone_and_in_lock_step(op, expected):
    result = "i1" if op.startswith("cmpi") else "i8"
    body = f"""%narrow = arith.trunci %id : i64 to i8
      %a = arith.addi %narrow, %first : i8
      %r = arith.{op} %a, %b : i8
      return %r : {result}"""
    compute = kernel(f"(%first: i8, %b: i8) -> {result}", body)
    for first, b, blocks in itertools.product((-100, -3, 0, 90), (-7, 3, 100), (1, 20)):
        want = np.array([expected(first + block, b) for block in range(blocks)]).astype(np.int8)
        np.testing.assert_array_equal(compute[blocks](first, b), want)


@pytest.mark.parametrize(
    ("body", "n", "cause"),
    [
        ("%q = arith.divui %c1, %n : index", 0, "divides by zero"),
        ("scf.for %i = %c0 to %c1 step %n {}", 0, "has step 0"),
        ("scf.for %i = %c0 to %n step %c1 {}", 2**63 - 1, "past 100,000,000 iterations"),
        (
            "scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %n step %c1 {} }",
            1_000_000,
            "past 100,000,000 iterations",
        ),
        (
            """scf.while (%i = %c1) : (index) -> index {
              %go = arith.cmpi ne, %i, %c0 : index
              scf.condition(%go) %i : index
            } do {
            ^body(%j: index):
              %next = arith.addi %j, %n : index
              scf.yield %next : index
            }""",
            1,
            "scf.while is still going",
        ),
    ],
)
def test_a_run_that_cannot_end_is_stopped(monkeypatch, body, n, cause):
    monkeypatch.setattr(control_flow, "MAX_JUMPS", 1000)
    with pytest.raises(ptoc.ExecutionError, match=rf":\d+:\d+: error: .*{cause}"):
        kernel("(%n: index)", f"{body}\nreturn")(n)


def doubling_calls(depth):
    """Not compiled, so that the calls stay calls."""
    functions = [
        f"""func.func @f{n}(%x: index) -> index {{
          %y = func.call @f{n + 1}(%x) : (index) -> index
          %z = func.call @f{n + 1}(%y) : (index) -> index
          return %z : index
        }}"""
        for n in range(depth)
    ]
    last = f"""func.func @f{depth}(%x: index) -> index {{
      %c1 = arith.constant 1 : index
      %y = arith.addi %x, %c1 : index
      return %y : index
    }}"""
    return ptoc.Kernel(ptoc.parse("\n".join([*functions, last])))


def test_calls_cost_only_what_is_run(monkeypatch):
    monkeypatch.setattr(control_flow, "MAX_JUMPS", 10_000)
    assert doubling_calls(10)(0) == [1024]
    with pytest.raises(ptoc.ExecutionError, match=r"func\.call is still going"):
        doubling_calls(50)(0)


def test_recursion_is_refused():
    text = """func.func @a() { func.call @b() : () -> ()  return }
      func.func @b() { func.call @a() : () -> ()  return }"""
    with pytest.raises(ptoc.CompileError, match="calls itself"):
        ptoc.Kernel(ptoc.parse(text), "a")()


def test_blocks_print_in_order(capsys):
    body = 'pto.print ins("a%d ", %id : i64)\npto.print ins("b%d ", %id : i64)\nreturn'
    kernel("()", body)[3]()
    assert [line.partition("] ")[2] for line in capsys.readouterr().out.splitlines()] == [
        "a0 b0 ",
        "a1 b1 ",
        "a2 b2 ",
    ]


def test_progress_rises_through_loops_and_blocks(monkeypatch):
    monkeypatch.setattr(launch, "_PROGRESS_SECONDS", 0)
    shares = []
    loops = "scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %n step %c1 {} }\nreturn"
    kernel("(%n: index)", loops)[100](4, progress=shares.append)
    assert shares == sorted(shares)
    assert len(set(shares)) > 20 and shares[0] < 0.1 and shares[-1] == 1


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("stride", [-1, 2**40, 2**62, -(2**63)])
def test_absurd_strides_are_out_of_bounds(blocks, stride):
    body = """%c8 = arith.constant 8 : index
      %v = pto.make_tensor_view %x, shape = [%c8, %c8], strides = [%n, %c1] : !view
      %w = pto.partition_view %v, offsets = [%block, %c0], sizes = [%c8, %c8] : !view -> !window
      %t = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32>
      pto.tload ins(%w : !window) outs(%t : !pto.tile_buf<vec, 8x8xf32>)
      return"""
    types = "!view = !pto.tensor_view<?x?xf32>\n!window = !pto.partition_tensor_view<8x8xf32>"
    load = kernel("(%x: !pto.ptr<f32>, %n: index)", body, types)
    with pytest.raises(ptoc.KernelFault, match=r":\d+:\d+: error: bounds"):
        load[blocks](np.zeros(64, np.float32), stride)


def test_a_launch_keeps_nothing_of_the_last():
    body = """%t = pto.alloc_tile : !pto.tile_buf<vec, 1x8xf32>
      %old = pto.tgetval ins(%t, %c0 : !pto.tile_buf<vec, 1x8xf32>, index) outs : f32
      %new = pto.load_scalar %x[%c0] : !pto.ptr<f32> -> f32
      pto.tsetval ins(%c0, %new : index, f32) outs(%t : !pto.tile_buf<vec, 1x8xf32>)
      return %old : f32"""
    swap, x = kernel("(%x: !pto.ptr<f32>) -> f32", body), np.ones(1, np.float32)
    for _ in range(2):
        assert not swap[130](x, check=False).any()
    with pytest.raises(ptoc.KernelFault, match="changes what is returned"):
        swap(x)
    swap(x, check=False)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_profiling_between_launches_changes_nothing(copy):
    x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    assert copy.profile(x, y, blocks=4).cycles > 0
    assert not y.any()
    copy[4](x, y)
    np.testing.assert_array_equal(y[::16], x[:4])


def test_names_for_one_local_array_stay_one_when_blocks_part():
    body = """%a = pto.declare_local_array -> !a
  %b = pto.declare_local_array -> !a
  %picked, %other = scf.for %i = %c0 to %c1 step %c1 iter_args(%p = %a, %q = %b) -> (!a, !a) {
    scf.yield %q, %p : !a, !a
  }
  scf.for %i = %c0 to %block step %c1 {
    %old = pto.local_array_get %picked[%c0] : !a -> i64
    %new = arith.addi %old, %id : i64
    pto.local_array_set %picked[%c0], %new : !a, i64
  }
  %sum = pto.local_array_get %b[%c0] : !a -> i64
  return %sum : i64"""
    squares = kernel("() -> i64", body, "!a = !pto.local_array<2xi64>")
    assert squares[4]().tolist() == [0, 1, 4, 9]
