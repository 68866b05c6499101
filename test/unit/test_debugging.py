"""`ptoc.Debug`, and what a Python kernel prints and asserts."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_tools import EXAMPLES, RUN, SCALE, X, command, prepare, refusal
from language_tools import BF16, assert_ptoas_accepts

import ptoc
import ptoc.language as pl

Row = pl.Tensor[[1, 64], pl.DT_FP32]
Rows = pl.Tensor[["rows", 1024], pl.DT_FP32]
ROW = pl.TileType([1, 64], pl.DT_FP32)
RAMP = np.arange(64, dtype=np.float32).reshape(1, 64)
RAMP.flags.writeable = False


def printed(capsys):
    """The lines, with only the blocks and iterations of their labels."""
    text = re.sub(r"^\S+:\d+ | of the loop at line \d+", "", capsys.readouterr().out, flags=re.M)
    return [" ".join(line.split()) for line in text.splitlines()]


def test_print_shows_run_time_values_in_the_chosen_blocks(capsys):
    @pl.jit
    def kernel(scale: float):
        for i in pl.range(2):
            print("at", (i, "x"), f"{i + pl.get_block_idx():03d}% {i * scale:.2f}", scale, sep="|")

    kernel[3](0.5, debug=ptoc.Debug(blocks=2))
    assert printed(capsys) == [
        "[block 2, iteration 1] at|(0, 'x')|002% 0.00|0.5",
        "[block 2, iteration 2] at|(1, 'x')|003% 0.50|0.5",
    ]
    kernel[3](0.5)
    assert len(printed(capsys)) == 6
    assert_ptoas_accepts(kernel)


def test_a_label_has_the_line_that_prints(capsys):
    @pl.jit
    def kernel():
        print("here")

    kernel()
    line = kernel.python_function.__code__.co_firstlineno + 2
    assert capsys.readouterr().out == f"{__file__}:{line} [block 0] here\n"


def test_every_iteration_of_a_buffered_loop_is_labelled(capsys):
    @pl.jit
    def kernel(x: Rows, y: Rows):
        for row in pl.range(x.shape[0]):
            tile = pl.make_tile(pl.TileType([1, 1024], pl.DT_FP32))
            pl.load(tile, x, [row, 0])
            print(row + 1)
            pl.exp(tile, tile)
            pl.store(y, tile, [row, 0])

    kernel(X[:3], np.empty_like(X[:3]))
    assert printed(capsys) == [f"[block 0, iteration {n}] {n}" for n in (1, 2, 3)]


def test_printf_and_the_vendors_assertion_go_on(capsys):
    @pl.jit
    def kernel(x: Row, n: pl.DT_UINT8):
        pl.printf("%+08.3f %#x %u %p 100%%\n", x[0, 3], n, n > 1, x)
        pl.pto_assert(n > 0, "never")
        pl.pto_assert(n < 9, "n=%d", n)
        pl.printf("end")

    kernel(RAMP, 255)
    assert printed(capsys) == [
        "[block 0] +003.000 0xff 1 <x> 100%",
        '[block 0] Assertion failed: pl.pto_assert(n < 9, "n=%d", n): n=255',
        "[block 0] end",
    ]


@pytest.mark.parametrize(
    "arguments, problem",
    [(("%d %d", 1), "no value for %d"), (("%d", 1, 2), "takes 1 of 2"), (("%s", 1), "'s'")],
)
def test_a_format_must_fit_its_values(arguments, problem):
    @pl.jit
    def kernel():
        pl.printf(*arguments)

    with pytest.raises(ptoc.CompileError, match=problem):
        kernel()


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.int16])
@pytest.mark.parametrize("auto", [True, False])
def test_dumps_of_tiles_tensors_and_their_windows(capsys, dtype, auto):
    @pl.jit(auto_mutex=auto)
    def kernel(x: pl.Tensor[[2, 16]], at: int):
        tile = pl.make_tile(pl.TileType([2, 16], x.dtype, valid_shape=[2, 2]), addr=0)
        pl.load(tile, x, [0, 4])
        print(tile)
        pl.dump_data(tile, [at, 1], [1, 1], flag="mark")
        pl.dump_data(x, offsets=[0, at], shapes=[2, 1])

    kernel(np.arange(32).reshape(2, 16).astype(dtype), 1)
    shown = [re.sub(r"\.0+|x[a-z]+\d+$|\[block 0\] ", "", line) for line in printed(capsys)]
    assert shown == ["tile: 2x2", "4 5", "20 21", "mark", "tile: 1x1", "21", "x: 2x1", "1", "17"]
    assert_ptoas_accepts(kernel)
    with pytest.raises(ptoc.KernelFault, match="this window leaves `tile`"):
        kernel(np.zeros((2, 16), dtype), 2)


def test_a_dump_sees_scalar_stores_in_manual_mode(capsys):
    @pl.jit(auto_mutex=False)
    def kernel(x: pl.Tensor[[2], pl.DT_INT32]):
        x[1] = 7
        print(x)

    kernel(np.zeros(2, np.int32))
    assert printed(capsys) == ["[block 0] x: 2xi32", "0 7"]


def product(x):
    spaces = pl.MemorySpace.Mat, pl.MemorySpace.Left, pl.MemorySpace.Right
    staged, left, right = [pl.make_tile(pl.TileType([16, 16], pl.DT_FP16, s)) for s in spaces]
    total = pl.make_tile(pl.TileType([16, 16], pl.DT_FP32, pl.MemorySpace.Acc))
    pl.load(staged, x, [0, 0])
    pl.move(left, staged)
    pl.move(right, staged)
    pl.matmul(total, left, right)
    return total


def test_an_accumulator_is_dumped_through_a_workspace_or_recorded(capsys):
    @pl.jit
    def kernel(x: pl.Tensor[[16, 16]], room: pl.Tensor[[16, 16]], direct: pl.STATIC = False):
        pl.dump_data(product(x), [1, 2], [1, 2], workspace=None if direct else room)

    x = (np.arange(256).reshape(16, 16) % 5).astype(np.float16)
    debug = ptoc.Debug(record=["left", "total"])
    kernel(x, np.empty((16, 16), np.float32), debug=debug)
    assert [*map(float, printed(capsys)[1].split())] == (x @ x)[1, 2:4].tolist()
    np.testing.assert_array_equal([record.values for record in debug.records], [x, x @ x])
    with pytest.raises(ptoc.CompileError, match="can be recorded"):
        kernel(x, np.empty((16, 16), np.float32), True)


def test_an_assertion_stops_the_block_that_fails_it(capsys):
    @pl.jit
    def kernel(limit: int):
        for i in pl.range(3):
            assert i * pl.get_block_idx() < limit, "too far"
            assert i != limit, f"i is {i}"

    kernel[3](5)
    with pytest.raises(ptoc.ExecutionError, match=r"failed: too far \[block 2, iteration 3 of"):
        kernel[3](4)
    with pytest.raises(ptoc.ExecutionError, match="assertion failed"):
        kernel(1)
    assert printed(capsys) == ["[block 0, iteration 2] i is 1"]


def stop(kernel, *arguments, blocks=1, **options):
    with pytest.raises(ptoc.ExecutionError) as raised:
        kernel[blocks](*arguments, debug=ptoc.Debug(stop_at_nan=True, **options))
    report = raised.value.diagnostic
    return [report.message, *(note.message for note in report.notes)]


@pl.jit
def logarithm(x: Row, y: Row, kept: int):
    tile = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32, valid_shape=[-1, -1]))
    pl.set_validshape(tile, [1, 64])
    pl.load(tile, x, [0, 0])
    pl.log(tile, tile)
    pl.set_validshape(tile, [1, kept])
    pl.store(y, tile, [0, 0])


def test_only_lanes_that_reach_the_output_stop_a_launch():
    x, y = 40 - RAMP, np.zeros_like(RAMP)
    logarithm(x, y, 40, debug=ptoc.Debug(stop_at_nan=True))
    np.testing.assert_allclose(y[0, :40], np.log(x[0, :40]), rtol=1e-6)
    assert stop(logarithm, x, y, 64) == [
        "pto.tlog makes -inf in tile[0, 40] [block 0]",
        "tile[0, 40] was 0.0",
    ]


def test_harmless_ones_before_the_first_that_matters_are_passed_over():
    @pl.jit
    def kernel(x: Row, y: Row):
        tile, roots = pl.make_tile(ROW), pl.make_tile(ROW)
        pl.load(tile, x, [0, 0])
        for i in pl.range(3):
            pl.sub(roots, tile, i * 10 + 5.0)
            pl.sqrt(roots, roots)
            y[0, i] = roots[0, 21]

    y = np.full_like(RAMP, 7)
    assert re.match(r".* nan in roots\[0, 21\] \[block 0, iteration 3 ", stop(kernel, RAMP, y)[0])
    assert y[0, 0] == 4 and y[0, 2] == 7  # It ran once, as far as the stop.


def test_masks_are_meant_until_they_make_a_nan():
    @pl.jit
    def kernel(x: Row, y: Row, shift: pl.STATIC):
        tile, peak = (
            pl.make_tile(ROW),
            pl.make_tile(pl.TileType([8, 1], x.dtype, valid_shape=[1, 1])),
        )
        pl.load(tile, x, [0, 0])
        if shift:
            pl.maximum(peak, tile, dim=0)
            pl.expand_sub(tile, tile, peak)
        pl.exp(tile, tile)
        pl.store(y, tile, [0, 0])

    x, y = np.where(RAMP < 9, 2 * RAMP + 74, -np.inf).astype(np.float32), np.empty_like(RAMP)
    kernel(x, y, True, debug=ptoc.Debug(stop_at_nan=True))
    assert y[0, 8] == 1 and y[0, 9] == 0
    assert "texp makes inf in tile[0, 8]" in stop(kernel, x, y, False)[0]
    x[:] = -np.inf
    assert stop(kernel, x, y, True)[1:] == ["tile[0, 0] was -inf", "peak[0, 0] was -inf"]
    x[0, 3] = np.nan
    assert "tload brings in nan in tile[0, 3]" in stop(kernel, x, y, True)[0]


def test_an_overflow_is_harmless_where_the_largest_number_would_do_as_well():
    @pl.jit
    def sigmoid(x: Row, y: Row):
        tile, ones = pl.make_tile(ROW), pl.make_tile(ROW)
        pl.load(tile, x, [0, 0])
        pl.exp(tile, tile)
        pl.add(tile, tile, 1.0)
        pl.expands(ones, 1.0)
        pl.div(tile, ones, tile)
        pl.store(y, tile, [0, 0])

    y = np.empty_like(RAMP)
    sigmoid(2 * RAMP, y, debug=ptoc.Debug(stop_at_nan=True))
    assert y[0, 0] == 0.5 and y[0, 63] == 0


def test_scalars_and_narrowing_stores_can_overflow():
    @pl.jit
    def kernel(x: pl.Tensor[[16, 16]], y: pl.Tensor[[16, 16]], divisor: float):
        pl.store(y, product(x), [0, 0])
        y[0, 0] = 1 / divisor

    x, y = np.ones((2, 16, 16), np.float16)
    assert re.match(r"arith.divf makes inf.*was 0.0$", " ".join(stop(kernel, x, y, 0)))
    x[3, 3] = 300
    assert re.match(r"pto.tstore makes inf in .*\[3, 3\]", stop(kernel, x, y, 1)[0])


def test_a_stop_can_be_limited_to_some_blocks():
    softmax = ptoc.compile(pl.load_module(EXAMPLES / "bugs" / "kernels.py", "softmax"))
    x = np.zeros((24, 128), np.float32)
    x[[9, 20]] = 88
    assert stop(softmax, x, np.empty_like(x), 24, blocks=3)[0].startswith(
        "pto.trowsum makes inf in total[1, 0] [block 1]"
    )
    with pytest.raises(ptoc.ExecutionError, match=r"total\[4, 0\] \[block 2\]"):
        softmax[3](x, np.empty_like(x), 24, debug=ptoc.Debug(stop_at_nan=True, blocks=[0, 2]))


def test_records_of_a_double_buffered_text_kernel():
    x, debug = np.concatenate([X, -X]), ptoc.Debug(record=["%a", 21])
    ptoc.compile(SCALE)(x, np.empty_like(x), 32, debug=debug)
    np.testing.assert_array_equal(np.concatenate(debug.tiles("a")), x)
    np.testing.assert_array_equal(np.concatenate(debug.tiles(21)), 2 * x)
    for name in "ab":
        whens = [record.when for record in debug.records if record.name == name]
        assert whens == [f"block 0, iteration {n} of the loop at line 16" for n in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    "options, problem",
    [
        ({"record": "c"}, "are: a, b"),
        ({"record": 7}, "no op at line 7"),
        ({"blocks": [1]}, "no block 1"),
    ],
)
def test_what_is_asked_for_must_exist(options, problem):
    with pytest.raises(ptoc.ArgumentError, match=problem):
        ptoc.compile(SCALE)(X, np.empty_like(X), 16, debug=ptoc.Debug(**options))


def test_the_last_store_to_an_element_is_named():
    @pl.jit
    def kernel(x: Row, y: pl.Tensor[[4, 80], pl.DT_FP32]):
        tile = pl.make_tile(ROW)
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, [2 - pl.get_block_idx(), 16])
        y[2 - pl.get_block_idx(), 20] = 0

    y, debug = np.zeros((4, 80), np.float32), ptoc.Debug()
    kernel[3](RAMP, y, debug=debug)
    says = [debug.store_of(y, at).message for at in [(0, 21), (1, 20), (1, 15), (3, 20)]]
    assert (
        says[0]
        == "pto.tstore wrote element [0, 21] from tile, at [0, 5] of a 1x64 window [block 2]"
    )
    assert says[1] == "pto.store wrote element [1, 20] [block 1]"
    assert all(message.startswith("nothing wrote") for message in says[2:])


def test_a_failed_expectation_says_when_nothing_wrote(tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)
    np.save("golden.npy", 2 * X)
    line = "ptoc run scale.mlir --in rows=8 --in x=x.npy --expect y=golden.npy"
    assert "note: nothing wrote y[8, 0]" in command(line, 1).stderr


@pytest.mark.parametrize(
    "options", ["--record a", "--record a=x.npy", "--record a=y.npz", "--record q=q.npz"]
)
def test_bad_recordings_are_bad_usage(tmp_path, monkeypatch, options):
    prepare(tmp_path, monkeypatch)
    refusal(f"{RUN} --in x=x.npy --out y=y.npz:16x1024 {options}", 2)


def test_arrays_must_agree_on_an_extent_that_they_share(tmp_path, monkeypatch):
    prepare(tmp_path, monkeypatch)
    assert "rows is 16 in x and 8 in y" in refusal(
        "ptoc run scale.mlir --in x=x.npy --out y=y.npy:8x1024", 2
    )


def test_a_plain_launch_loads_none_of_this():
    code = f"import runpy, sys; runpy.run_path({str(EXAMPLES / 'softmax.py')!r}, None, '__main__')"
    code += "; sys.exit(any('interp.debug' in name for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent).returncode == 0
