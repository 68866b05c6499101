"""The timing model, on kernels whose times can be worked out by hand."""

import json
import math
import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from click.testing import CliRunner
from test_cores import syncall
from test_pipes import to_vector

import ptoc
import ptoc.language as pl
from ptoc.costs import A3_COSTS, Rate, SharedMemory
from ptoc.diagnostics import ArgumentError
from ptoc.dialects.pto import cost
from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.timing import export, profile
from ptoc.interp.timing.occupancy import lifetimes
from ptoc.interp.translate.program import Program
from ptoc.target import A3, A5
from ptoc.tools.ptoc import main

# A load takes 100 cycles, a store 50, and an exp 32 with a latency of 8. All else is free.
ROUND = replace(
    A3_COSTS,
    rates=A3_COSTS.rates
    | {"launch": Rate(0), "scalar": Rate(0), "exp": Rate(8, 2)}
    | {"gm->vec": Rate(100), "vec->gm": Rate(50)}
    | dict.fromkeys(("arithmetic", "scalar load", "cache miss", "l2 miss"), Rate(0)),
    memory=SharedMemory(1 << 30, math.inf, math.inf),
)

LOAD = "pto.tload ins(%part : !part) outs(%a : !tile)"
STORE = "pto.tstore ins(%a : !tile) outs(%part : !part)"
EXP = "pto.texp ins(%a : !tile) outs(%a : !tile)"


def flag(source, destination):
    ends = f"[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID1>]"
    return f"pto.set_flag{ends}\npto.wait_flag{ends}"


def repeated(times, *lines):
    return "\n".join([f"scf.for %i = %c0 to {times} step %c1 {{", *lines, "}"])


def text(*lines):
    return "\n".join(
        [
            "!tile = !pto.tile_buf<vec, 1x1024xf32>",
            "!part = !pto.partition_tensor_view<1x1024xf32>",
            "func.func @k(%x: !pto.ptr<f32>, %counts: !pto.ptr<i32>, %n: index) {",
            *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 1024)),
            *(f"%at{n} = arith.constant {n} : i64" for n in (0, 4096)),
            "%view = pto.make_tensor_view %x, shape = [%c1, %c1024], strides = [%c1024, %c1]"
            " : !pto.tensor_view<?x?xf32>",
            "%part = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c1, %c1024]"
            " : !pto.tensor_view<?x?xf32> -> !part",
            "%a = pto.alloc_tile addr = %at0 : !tile",
            "%b = pto.alloc_tile addr = %at4096 : !tile",
            *lines,
            "return",
            "}",
        ]
    )


def timed(*lines, arguments=(1,), blocks=1, arch="a3", costs=ROUND):
    kernel = ptoc.compile(text(*lines), arch, "manual")
    return profile(Program(kernel.function), arguments, blocks, costs)


def lock(action, stage, mode=0):
    return f"pto.{action}_buf[#pto.pipe_event_type<{stage}>, 3, {mode}]"


CHAIN = LOAD, flag("MTE2", "V"), EXP, flag("V", "MTE3"), STORE


@pytest.mark.parametrize(
    ("lines", "cycles"),
    [
        ([LOAD, EXP, STORE], 100),
        ([LOAD, LOAD], 200),
        (CHAIN, 190),
        ([EXP, EXP], 72),
        ([EXP, "pto.barrier <PIPE_V>", EXP], 80),
        ([LOAD, "pto.barrier <PIPE_MTE2>", STORE], 100),
        ([LOAD, "pto.barrier <PIPE_ALL>", STORE], 150),
        ([LOAD, flag("MTE2", "V"), STORE], 100),
        ([LOAD, flag("MTE2", "S"), STORE], 150),
        ([LOAD, flag("MTE2", "V"), flag("V", "MTE3"), STORE], 150),
    ],
)
def test_only_synchronisation_orders_pipes(lines, cycles):
    assert timed(*lines).cycles == cycles


@pytest.mark.parametrize(("mode", "cycles"), [(0, 140), (1, 100)])
def test_a_buffer_lock_waits_for_the_release_before_it(mode, cycles):
    first = lock("get", "TLOAD"), LOAD, lock("rls", "TLOAD")
    second = lock("get", "TVEC", mode), EXP, lock("rls", "TVEC", mode)
    assert timed(*first, *second, arch="a5").cycles == cycles


def test_a_wait_without_a_set_is_a_deadlock():
    with pytest.raises(ptoc.KernelFault, match="deadlock"):
        timed(flag("V", "MTE2").splitlines()[1])


def test_the_report_names_the_flag_and_the_lines_behind_a_stall():
    result, lines = timed(*CHAIN), text(*CHAIN).splitlines()
    assert result.bottleneck == "MTE2"
    assert result.busy["V"] == pytest.approx(40 / 190)
    assert result.memory == {"vec": 4096}
    assert [(s.pipe, s.cycles, s.flag) for s in result.stalls] == [
        ("MTE3", 140, "flag V->MTE3 1"),
        ("V", 100, "flag MTE2->V 1"),
    ]
    assert lines[result.stalls[1].location.line - 1].startswith("pto.wait_flag[<PIPE_MTE2>")
    assert lines[result.stalls[1].cause_location.line - 1] == LOAD


def test_blocks_beyond_the_cores_wait_for_one_and_the_launch_is_paid_once():
    costs = replace(ROUND, rates=ROUND.rates | {"launch": Rate(1000)})
    results = [timed(LOAD, blocks=blocks, costs=costs) for blocks in (1, 48, 49, 144)]
    assert [result.cycles for result in results] == [1100, 1100, 1200, 1300]
    assert results[3].busy["MTE2"] == pytest.approx(300 / 1300)


def test_blocks_that_diverge_are_timed_apart():
    block = "%id = pto.get_block_idx\n%block = arith.index_cast %id : i64 to index"
    result = timed(LOAD, block, repeated("%block", LOAD), blocks=4)
    assert (result.cycles, result.timeline.block, len(result.timeline.spans)) == (400, 3, 4)
    assert result.busy["MTE2"] == pytest.approx(250 / 400)


def having(**rates):
    return replace(ROUND, rates=ROUND.rates | {n.replace("_", " "): r for n, r in rates.items()})


def test_the_next_transfer_overlaps_a_latency_unless_a_barrier_comes_between():
    costs = replace(ROUND, rates=ROUND.rates | {"gm->vec": Rate(100, 0, 500)})
    between = "", flag("V", "MTE2"), "pto.barrier <PIPE_MTE2>"
    assert [timed(LOAD, line, LOAD, costs=costs).cycles for line in between] == [700, 700, 1200]


def test_only_the_first_load_of_a_window_waits_for_gm():
    costs, barrier = having(l2_miss=Rate(1000)), "pto.barrier <PIPE_ALL>"
    assert timed(LOAD, barrier, LOAD, costs=costs).cycles == 1200
    assert timed(STORE, barrier, LOAD, costs=costs).cycles == 150


def test_scalar_work_delays_the_ops_after_it():
    costs = having(arithmetic=Rate(0, 1), division=Rate(0, 20))
    ops = "%p = arith.divui %i, %n : index", "%q = arith.divui %p, %c1024 : index"
    folded = "%r = arith.addi %c1, %c1 : index"
    result = timed(repeated("%n", *ops, folded), LOAD, arguments=[40], costs=costs)
    assert (result.cycles, result.bottleneck) == (40 * 21 + 100, "S")
    assert [(line.op, line.cycles, line.times) for line in result.lines] == [
        ("arith.divui", 800, 40),
        ("pto.tload", 100, 1),
        ("arith.divui", 40, 40),
    ]


def test_a_scalar_load_pays_once_for_each_line():
    load = "%read = pto.load %counts[%i] : !pto.ptr<i32> -> i32"
    costs = having(cache_miss=Rate(300))
    assert [timed(repeated("%n", load), arguments=[n], costs=costs).cycles for n in (16, 17)] == [
        300,
        600,
    ]


def test_a_barrier_of_blocks_waits_for_the_slowest_and_for_its_signal():
    block = "%id = pto.get_block_idx\n%block = arith.index_cast %id : i64 to index"
    costs = having(block_signal=Rate(0, 0, 7))
    lines = block, repeated("%block", LOAD), syncall(), STORE
    assert timed(*lines, blocks=4, costs=costs).cycles == 357


def test_a_signal_between_cores_takes_time():
    program = Program(ptoc.compile(to_vector("a3"), "a3").function)
    near, far = (
        profile(program, [1], 1, having(core_signal=Rate(0, 0, n))).timeline for n in (0, 5000)
    )
    assert far.cycles == near.cycles + 5000
    assert [link.received - link.sent for link in far.links] == [5000, 5000]


Matrix = pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]


@pl.jit
def copying(x: Matrix, y: Matrix, rows: pl.STATIC, cols: pl.STATIC, rounds: int, work: pl.STATIC):
    tile, across = pl.make_tile(pl.TileType([rows, cols], pl.DT_FP32)), x.shape[1] // cols
    for _ in pl.range(rounds):
        for i in pl.range(pl.get_block_idx(), x.shape[0] // rows * across, pl.get_block_num()):
            corner = [i // across * rows, i % across * cols]
            pl.load(tile, x, corner)
            for _ in range(work):
                pl.exp(tile, tile)
            pl.store(y, tile, corner)


def copied(mebibytes, tile=(2, 4096), rounds=1, work=0, blocks=48):
    x = np.empty((mebibytes * 64, 4096), np.float32)
    return copying.profile(x, x, *tile, rounds, work, blocks=blocks)


def test_a_large_copy_runs_at_the_bandwidth_of_gm():
    result = copied(512)
    assert 0.8e6 < 2**30 / result.microseconds < 1.7e6
    achieved, limit, _ = result.throughput["GM"]
    assert 0.9 * limit < achieved <= 1.002 * limit
    assert result.hints == []


def test_short_rows_are_slower_by_what_the_hint_says():
    long, short = copied(512), copied(512, (512, 16))
    assert short.cycles > 1.5 * long.cycles
    (hint,) = short.hints
    assert "rows of 64 bytes" in hint.message
    assert "pl.load" in hint.location.text
    assert hint.gain == pytest.approx(1 - long.cycles / short.cycles, abs=0.02)


def test_data_that_fits_in_l2_comes_from_gm_once():
    def passes(result, mebibytes):
        seconds = (result.cycles - result.launch_cycles) / 1.85e9
        return result.throughput["GM"].achieved * seconds / (mebibytes << 20)

    assert passes(copied(24, rounds=4), 24) == pytest.approx(1)
    assert passes(copied(768, rounds=4), 768) == pytest.approx(8 - 192 / 2 / 768, rel=0.01)


def test_rows_at_an_odd_pitch_are_slower_by_what_the_hint_says():
    even, odd = (
        copying.profile(*[np.empty((32768, pitch), np.float32)] * 2, 64, 128, 1, 0, blocks=48)
        for pitch in (4096, 4097)
    )
    (hint,) = odd.hints
    assert "rows of 512 bytes at an unaligned pitch" in hint.message
    assert hint.gain == pytest.approx(1 - even.cycles / odd.cycles, abs=0.02)
    assert hint.gain > 0.4


def test_only_a_store_that_leaves_a_line_unfinished_waits_for_gm():
    def cycles(cols):
        x = np.empty((1, cols), np.float32)
        kernel, arguments = copying.specialize(x, x.copy(), 1, cols, 1, 0)
        return profile(Program(kernel.function), arguments, 1, having(l2_miss=Rate(1000))).cycles

    assert (cycles(128), cycles(96)) == (1150, 2150)


def test_a_kernel_that_computes_pays_for_the_others_only_as_it_starts():
    alone, crowded = copied(1, work=40, blocks=1), copied(48, work=40)
    starting = 47 * (A3_COSTS.rates["launch"].slope + A3_COSTS.rates["l2 miss"].slope)
    assert crowded.cycles == pytest.approx(alone.cycles + starting)
    achieved, limit, _ = crowded.throughput["vector"]
    assert 0.9 * limit < achieved < limit == 48 * 32 * 1.85e9


@pytest.mark.parametrize(("blocks", "words"), [(12, "room for 48"), (50, "last wave has 2")])
def test_cores_that_idle_get_a_hint_with_the_gain(blocks, words):
    uneven, even = (copied(24, work=40, blocks=n) for n in (blocks, 48))
    (hint,) = uneven.hints
    assert words in hint.message
    assert hint.gain == pytest.approx(1 - even.cycles / uneven.cycles, abs=0.03)


def test_a_loop_with_no_room_for_slots_gets_a_hint_and_its_stall_comes_first():
    result = copied(192, (8, 4096), work=8)
    (hint,) = result.hints
    assert "could not be buffered: tile has no room in vec" in hint.message
    assert (result.stalls[0].pipe, result.bottleneck) == ("V", "V")
    assert result.stalls[0].cycles < max(stall.cycles for stall in result.stalls)
    assert all(stall.cost == 0 for stall in result.stalls if stall.pipe != "V")


def test_cost_follows_the_valid_shape_at_run_time():
    type = "!pto.tile_buf<vec, 1x1024xf32, valid=?x?>"
    lines = [
        f"%d = pto.alloc_tile addr = %at0 valid_row = %c1 valid_col = %n : {type}",
        f"pto.texp ins(%d : {type}) outs(%d : {type})",
    ]
    assert [timed(*lines, arguments=[n]).cycles for n in (64, 65, 1024)] == [10, 12, 40]
    (exp,) = (op for op in ptoc.parse(text(*lines)).walk() if isinstance(op, PipeOp))
    assert sum(cost.static_cost(exp, A3)) == 31 + 2 * 16


def cycles_of(arch, op, *types):
    operands = ", ".join(f"%t{n}: !pto.tile_buf<{type}>" for n, type in enumerate(types))
    *ins, out = [f"%t{n}" for n in range(len(types))]
    *read, written = [f"!pto.tile_buf<{type}>" for type in types]
    line = f"pto.{op} ins({', '.join(ins)} : {', '.join(read)}) outs({out} : {written})"
    module = ptoc.parse(f"func.func @k({operands}) {{\n{line}\nreturn\n}}", arch)
    (found,) = (each for each in module.walk() if isinstance(each, PipeOp))
    return cost.static_cost(found, {"a3": A3, "a5": A5}[arch]).cycles


@pytest.mark.parametrize(("op", "half", "single"), [("texp", 32, 32), ("tabs", 8, 16)])
def test_narrow_types_do_not_speed_every_op(op, half, single):
    found = [cycles_of("a3", op, *[f"vec, 1x1024x{dtype}"] * 2) for dtype in ("f16", "f32")]
    assert found == [half, single]


@pytest.mark.parametrize(("arch", "depth"), [("a3", 4), ("a5", 1)])
def test_the_cube_takes_few_f32_along_k_in_a_cycle(arch, depth):
    left = "slayout=row_major" if arch == "a3" else "blayout=col_major, slayout=row_major"
    acc = "acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024"
    types = f"left, 16x64xf32, {left}", "right, 64x16xf32, slayout=col_major", acc
    assert cycles_of(arch, "tmatmul", *types) == 6 + 64 / depth


def test_a5_is_called_uncalibrated():
    assert "uncalibrated" in str(timed(LOAD, arch="a5", costs=None))
    assert "uncalibrated" not in str(timed(LOAD, costs=None))


COUNT_IN_GM = (
    "%read = pto.load %counts[%c0] : !pto.ptr<i32> -> i32",
    "%count = arith.index_cast %read : i32 to index",
    repeated("%count", LOAD),
)
COUNT_IN_A_TILE = (
    *CHAIN,
    flag("V", "S"),
    "%float = pto.tgetval ins(%a, %c0 : !tile, index) outs : f32",
    "%read = arith.fptosi %float : f32 to i32",
    "%count = arith.index_cast %read : i32 to index",
    repeated("%count", LOAD),
)


def test_only_the_arrays_that_steer_are_needed():
    assert timed(*COUNT_IN_GM, arguments=[None, np.int32([7]), 0]).cycles == 700
    with pytest.raises(ArgumentError, match="give an array for %counts"):
        timed(*COUNT_IN_GM)


def test_tile_data_is_computed_if_it_steers_and_the_arrays_are_left_alone():
    x = np.full(1024, 2, np.float32)
    assert timed(*COUNT_IN_A_TILE, arguments=[x, None, 0]).cycles == 140 + int(np.exp(2)) * 100
    assert (x == 2).all()
    with pytest.raises(ArgumentError, match="give an array for %x"):
        timed(*COUNT_IN_A_TILE)


def test_a_value_that_only_feeds_tile_ops_needs_no_data():
    scale = "pto.tmuls ins(%a, %float : !tile, f32) outs(%b : !tile)"
    assert timed(*COUNT_IN_A_TILE[:-3], scale).timeline.spans[-1].op.name == "pto.tmuls"


def test_a_timeline_has_a_limit(monkeypatch):
    monkeypatch.setattr("ptoc.interp.timing.recorder.MAX_OPS", 5)
    assert timed(repeated("%n", LOAD), arguments=[5]).cycles == 500
    with pytest.raises(ptoc.ExecutionError, match="more than 5 ops"):
        timed(repeated("%n", LOAD), arguments=[6])


def test_a_lifetime_runs_from_a_write_to_its_last_read():
    spans = timed(*CHAIN, flag("MTE3", "MTE2"), LOAD).timeline.spans
    found = [(life.extent.name, life.start, life.end) for life in lifetimes(spans)]
    assert found == [("%a", 0, 190), ("%a", 190, 290)]


def test_slices_of_a_trace_do_not_cross():
    events = json.loads(export.as_trace(timed(EXP, EXP, EXP)))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) == 3
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(slices))
    assert slices[-1]["ts"] + slices[-1]["dur"] == pytest.approx(104 / 1850, abs=1e-3)


def test_source_text_stays_text_in_the_page():
    comment = "// </script><b>bold</b> PROFILE_DATA"
    page = export.as_html(timed(f"{LOAD} {comment}"))
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert data["sites"][0]["at"]["text"].endswith(comment)
    assert "<b>" not in page


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.pto").write_text(text(repeated("%n", LOAD, EXP, STORE)))
    return lambda line: CliRunner().invoke(main, ["profile", "k.pto", *line.split()])


def test_the_command_needs_no_arrays(command, tmp_path):
    report = json.loads(command("--in n=3 --json --trace t.json --html p.html").output)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert sum(event["name"] == "pto.texp" for event in events) == 3
    assert "<canvas" in (tmp_path / "p.html").read_text()
    assert f"{report['microseconds']:.2f} us modelled" in command("--in n=3").output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give --in n=NUMBER"),
        ("--in n=1 --html k.pto", "would be overwritten"),
        ("--in n=1 --html a --trace ./a", "both name"),
        ("--in n=1 --json --html -", "standard output"),
    ],
)
def test_the_command_refuses_bad_usage(command, line, message):
    result = command(line)
    assert result.exit_code == 2
    assert message in result.output
