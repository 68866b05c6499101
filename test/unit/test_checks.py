"""The checker against a slow, obvious one, and the checks that need data."""

import itertools
import random
from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
import slow_checker
from harness import Tile, run
from hypothesis import given, settings
from hypothesis import strategies as st
from random_kernels import RandomKernel

import ptoc
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops.sync import BarrierOp, FlagOp
from ptoc.interp.checks import snapshots
from ptoc.interp.checks.byte_sets import ByteSet, pattern_of, shared_bytes
from ptoc.interp.explore import certain_faults
from ptoc.interp.translate.program import Program


def weakened(module, rng):
    """A copy without one barrier, or without every set and wait of some flags."""
    module = deepcopy(module)
    syncs = [op for op in module.walk() if isinstance(op, BarrierOp | FlagOp)]
    victim = rng.choice(syncs)
    doomed = [victim]
    if isinstance(victim, FlagOp):
        doomed = [op for op in syncs if isinstance(op, FlagOp) and op.pipes == victim.pipes]
        if all(isinstance(op.event, int) for op in doomed):
            doomed = [op for op in doomed if op.event == victim.event]
    for op in doomed:
        op.detach()
        op.erase()
    return ptoc.Kernel(module)


def agrees_with_slow_checker(kernel, make_arguments, blocks):
    """Returns whether there is a race."""
    expected = slow_checker.races(Program(kernel.function), make_arguments(), blocks)
    if not expected:
        kernel[blocks](*make_arguments())
        return False
    with pytest.raises(ptoc.KernelFault) as caught:
        kernel[blocks](*make_arguments())
    report = caught.value.diagnostic
    assert caught.value.kind == "race"
    pairs = [set(map(location_of, pair)) for pair in expected]
    assert {report.location, report.notes[0].location} in pairs
    return True


def test_kernels_with_flags_deleted(seeds=range(10)):
    outcomes = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        source = RandomKernel(rng, placed=seed % 3 == 0)
        try:
            module = ptoc.compile(source.text, rng.choice(["a3", "a3", "a5"])).module
        except ptoc.CompileError:
            continue  # Its tiles do not fit.
        for kernel in (weakened(module, rng) for _ in range(4)):
            has_race = agrees_with_slow_checker(kernel, lambda s=source: [*s.arrays(2), 3, 2], 2)
            outcomes[has_race] += 1
    assert min(outcomes[True], outcomes[False]) >= 5


def transfers(moves):
    """For each (op, start, step per block, row stride, then a barrier?), moves a 2x8 window."""
    lines = []
    for n, (op, start, step, stride, barrier) in enumerate(moves):
        window, tile = f"%w{n} : !window", f"%t{n} : !tile"
        lines += [
            f"%start{n} = arith.constant {start} : index",
            f"%step{n} = arith.constant {step} : index",
            f"%stride{n} = arith.constant {stride} : index",
            f"%skip{n} = arith.muli %square, %step{n} : index",
            f"%at{n} = arith.addi %skip{n}, %start{n} : index",
            f"%p{n} = pto.addptr %{'y' if op == 'store_y' else 'x'}, %at{n} : !ptr -> !ptr",
            f"%v{n} = pto.make_tensor_view %p{n}, shape = [%c2, %c8], "
            f"strides = [%stride{n}, %c1] : !view",
            f"%w{n} = pto.partition_view %v{n}, offsets = [%c0, %c0], sizes = [%c2, %c8] "
            ": !view -> !window",
            f"pto.tload ins({window}) outs({tile})"
            if op == "load"
            else f"pto.tstore ins({tile}) outs({window}) "
            + ("{atomicType = #pto<atomic_type atomic_add>}" if op == "add" else ""),
            "pto.barrier <PIPE_ALL>" if barrier else "",
        ]
    tiles = [
        f"%a{n} = arith.constant {64 * n} : i64\n%t{n} = pto.alloc_tile addr = %a{n} : !tile\n"
        f"pto.texpands ins(%one : f32) outs(%t{n} : !tile)"
        for n in range(len(moves))
    ]
    body = "\n".join([*tiles, "pto.barrier <PIPE_ALL>", *lines])
    return ptoc.compile(
        f"""
        !ptr = !pto.ptr<f32>
        !tile = !pto.tile_buf<vec, 2x8xf32>
        !view = !pto.tensor_view<?x?xf32>
        !window = !pto.partition_tensor_view<2x8xf32>
        func.func @k(%x: !ptr, %y: !ptr) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c2 = arith.constant 2 : index
          %c8 = arith.constant 8 : index
          %one = arith.constant 1.0 : f32
          %id = pto.get_block_idx
          %block = arith.index_cast %id : i64 to index
          %square = arith.muli %block, %block : index
          {body}
          return
        }}""",
        mode="manual",
    )


def test_strided_windows_within_and_between_cores(seeds=range(80)):
    outcomes = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        moves = [
            (
                rng.choice(["load", "store"]),
                rng.choice([0, 7, 8, 16, 24, 33]),
                rng.choice([8, 100, 100, 100]),
                rng.choice([8, 16, 40]),
                rng.random() < 0.5,
            )
            for _ in range(rng.randint(1, 4))
        ]
        arrays = np.zeros((2, 1024), np.float32).copy
        outcomes[agrees_with_slow_checker(transfers(moves), arrays, rng.randint(1, 4))] += 1
    assert min(outcomes[True], outcomes[False]) >= 20


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 40),
            st.lists(st.tuples(st.integers(1, 4), st.integers(-24, 24)), max_size=3),
            st.sampled_from([1, 2, 4]),
        ),
        min_size=2,
        max_size=2,
    )
)
def test_shared_bytes_are_exact(grids):
    footprints, sets = [], []
    for start, axes, size in grids:
        shift, pattern = pattern_of(tuple(n for n, _ in axes), tuple(s for _, s in axes), size)
        footprints.append(ByteSet(start + shift, pattern))
        steps = [[i * stride for i in range(count)] for count, stride in [*axes, (size, 1)]]
        sets.append({start + sum(point) for point in itertools.product(*steps)})
    both = sets[0] & sets[1]
    assert shared_bytes(*footprints) == (range(min(both), max(both) + 1) if both else range(0))


def test_arguments_that_overlap_in_memory():
    kernel = transfers([("load", 0, 0, 8, False), ("store_y", 0, 0, 8, False)])
    memory = np.zeros(64, np.float32)
    kernel(memory[:16], memory[16:])
    with pytest.raises(ptoc.KernelFault, match=r"race.*%y bytes 0\.\.4 "):
        kernel(memory[:16], memory[15:])


def test_only_atomic_stores_may_overlap_between_cores():
    x, y = np.zeros((2, 16), np.float32)
    transfers([("add", 0, 0, 8, True)])[100](x, y)
    assert (x == 100).all()
    transfers([("add", 0, 0, 8, True), ("load", 0, 0, 8, True)])[1](x, y)
    with pytest.raises(ptoc.KernelFault, match=r"pto\.tload .* while block"):
        transfers([("add", 0, 0, 8, True), ("load", 0, 0, 8, True)])[2](x, y)


def test_blocks_of_different_groups_race():
    kernel = transfers([("store", 0, 16, 8, True), ("load", 16 * 70**2, 0, 8, True)])
    x = np.zeros(16 * 72**2, np.float32)
    kernel[70](x, x[:0])
    with pytest.raises(ptoc.KernelFault, match="block 70 may be writing"):
        kernel[71](x, x[:0])


FRESH = """%at = arith.constant 65536 : i64
%junk = pto.alloc_tile addr = %at : !x
%idle = pto.alloc_tile addr = %at : !x
"""


@pytest.mark.parametrize("in_memory_bytes", [1, 1 << 20])
def test_harmless_unwritten_reads_leave_the_arrays_right(monkeypatch, in_memory_bytes, capsys):
    monkeypatch.setattr(snapshots, "_IN_MEMORY_BYTES", in_memory_bytes)
    x = np.arange(64, dtype=np.float32).reshape(1, 64)
    body = f"""{FRESH}pto.texp ins(%junk : !x) outs(%idle : !x)
        pto.print ins("once %d", %at : i64)
        pto.tadd ins(%x, %x : !x, !x) outs(%x : !x)"""
    np.testing.assert_array_equal(run(body, x=x)["x"], 2 * x)
    assert capsys.readouterr().out.count("once 65536") == 1


@pytest.mark.parametrize("op", ["tadd", "tmax", "tmin"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_unwritten_read_that_matters_is_the_one_named(op, dtype, sign):
    body = f"""{FRESH}%far = arith.constant 98304 : i64
        %sum = pto.alloc_tile addr = %far : !x
        pto.tmul ins(%junk, %junk : !x, !x) outs(%idle : !x)
        pto.{op} ins(%sum, %x : !x, !x) outs(%x : !x)"""
    with pytest.raises(ptoc.KernelFault, match=rf"uninit: pto\.{op} reads %sum"):
        run(body, x=np.full((1, 64), 5 * sign, dtype))


def test_scratch_spoils_what_it_held_where_the_target_uses_it():
    tiles = {name: Tile(np.ones((1, 64), np.int16)) for name in ("a", "b", "tmp", "c")}
    body = "pto.txor ins(%a, %b, %tmp : !a, !b, !tmp) outs(%c : !c)"
    run(body, "a5", **tiles)
    with pytest.raises(ptoc.KernelFault, match=r"uninit: pto\.tstore reads %tmp"):
        run(body, "a3", **tiles)


LOOP = """func.func @k(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  scf.for %i = %c0 to %n step %c1 {
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}"""


def test_check_takes_known_scalars():
    kernel = ptoc.compile(LOOP)
    assert kernel.check(blocks=48, n=1).proved
    for n, kind in (0, "leak"), (2, "deadlock"):
        with pytest.raises(ptoc.KernelFault) as caught:
            kernel.check(arg0=n)
        assert caught.value.kind == kind
    with pytest.raises(ptoc.ArgumentError, match="no scalar called m; it has n"):
        kernel.check(m=1)


def test_a_kernel_that_some_input_suits_is_not_certainly_faulty():
    assert certain_faults(ptoc.compile(LOOP).function) == []
    (fault,) = certain_faults(ptoc.compile(LOOP.replace("ID0", "ID1", 1)).function)[:1]
    assert fault.kind == "deadlock"
