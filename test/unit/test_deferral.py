"""No result depends on whether a tile holds a value or its bytes, nor on threads or lock step."""

import gc
import random
import weakref

import numpy as np
import pytest
from test_random_kernels import agrees

import ptoc
import ptoc.language as pl
from ptoc.interp.machine import deferral, host
from ptoc.interp.machine.grids import Grid, GridAxis, place_in

Space = pl.MemorySpace
BLOCKS, SIDE, WIDE = 3, 64, 1024


def outcomes(monkeypatch, launch):
    """With every value written at once; and with all held, and threads for the least work."""
    hold = deferral.Region.hold
    with monkeypatch.context() as patch:
        patch.setattr(deferral.Region, "hold", lambda r, value: (hold(r, value), r.write_out()))
        yield launch()
    with monkeypatch.context() as patch:
        patch.setattr(deferral, "WORTHWHILE_BYTES", 0)
        patch.setattr(host, "SHARED_NANOSECONDS", 1)
        patch.setattr(host, "_POOLED_BYTES", 1)
        yield launch()


def vector_tile(draw, rows, cols, dtype=pl.DT_FP32, valid=None):
    """It may lie on the others in any way."""
    kind = pl.TileType([rows, cols], dtype, valid_shape=valid)
    return pl.make_tile(kind, addr=draw.randrange(4) * draw.choice([256, 1024, 2048]))


def vector_op(draw, x, y):
    rows, cols = draw.choice([(8, 64), (4, 128), (1, 512), (1, 256), (1, 128)])
    valid, at = (
        draw.choice([None, None, [rows, 40]]),
        [pl.get_block_idx() * 8, 8 * draw.randrange(9)],
    )
    kind = draw.choice(["load", "load", "store", "add", "scale", "sum", "sort", "merge", "join"])
    if kind == "load":
        pl.load(vector_tile(draw, rows, cols, valid=valid), draw.choice([x, x, y]), at)
    elif kind == "store":
        pl.store(y, vector_tile(draw, rows, cols, valid=valid), at)
    elif kind == "add":
        pl.add(*(vector_tile(draw, rows, cols, valid=valid) for _ in range(3)))
    elif kind == "scale":
        pl.mul(
            vector_tile(draw, rows, cols), vector_tile(draw, rows, cols), pl.get_block_idx() + 0.5
        )
    elif kind == "sum":
        pl.row_sum(vector_tile(draw, 8, 1), vector_tile(draw, 8, 64), vector_tile(draw, 8, 64))
    elif kind == "sort":
        pl.sort32(
            vector_tile(draw, 1, 512),
            vector_tile(draw, 1, 256),
            vector_tile(draw, 1, 256, pl.DT_UINT32),
        )
    elif kind == "merge":
        pl.mrgsort(
            vector_tile(draw, 1, 512), vector_tile(draw, 1, 512), block_len=draw.choice([64, 128])
        )
    else:
        pl.mrgsort2(
            vector_tile(draw, 1, 256),
            vector_tile(draw, 1, 256),
            vector_tile(draw, 1, draw.choice([512, 384])),
            vector_tile(draw, 1, 512),
        )


@pl.jit(auto_mutex=False)
def on_vectors(x: pl.Tensor, y: pl.Tensor, memory: pl.Tensor, seed: pl.STATIC):
    draw = random.Random(seed)
    for _ in range(40):
        vector_op(draw, x, y)
    everything = pl.make_tile(pl.TileType([1, 2048], pl.DT_FP32), addr=0)
    pl.store(memory, everything, [pl.get_block_idx(), 0])


def cube_tile(draw, shape, space, layout=None):
    dtype = pl.DT_FP32 if space is Space.Acc else pl.DT_FP16
    kind = pl.TileType(shape, dtype, space, layout=layout)
    return pl.make_tile(kind, addr=draw.choice([0, 0, 1024, 8192]))


def cube_op(draw, x, y):
    kind, block = (
        draw.choice(["load", "turn", "left", "right", "product", "store"]),
        pl.get_block_idx(),
    )
    small, corner = [32, 32], [draw.choice([0, 16, 32]), draw.choice([0, 32])]
    at = [draw.choice([0, block * 8, block // 2 * 8]), 8 * draw.randrange(9)]
    if kind == "load":
        pl.load(cube_tile(draw, draw.choice([small, [SIDE, SIDE]]), Space.Mat), x, at)
    elif kind == "turn":
        pl.load(cube_tile(draw, [SIDE, SIDE], Space.Mat, pl.ZN), x, at, order=[1, 0])
    elif kind in ("left", "right"):
        source = cube_tile(draw, [SIDE, SIDE], Space.Mat, draw.choice([pl.NZ, pl.ZN]))
        pl.move(
            cube_tile(draw, small, Space.Left if kind == "left" else Space.Right),
            source,
            offset=corner,
        )
    elif kind == "product":
        total, factors = (
            cube_tile(draw, small, Space.Acc),
            (cube_tile(draw, small, Space.Left), cube_tile(draw, small, Space.Right)),
        )
        pl.matmul_acc(total, total, *factors) if draw.random() < 0.7 else pl.matmul(total, *factors)
    else:
        pl.store(y, cube_tile(draw, small, Space.Acc), [block * 32, 32 * draw.randrange(32)])


@pl.jit(auto_mutex=False)
def on_the_cube(x: pl.Tensor, y: pl.Tensor, memory: pl.Tensor, seed: pl.STATIC):
    draw = random.Random(seed)
    source = pl.make_tile(pl.TileType([128, 128], pl.DT_FP16, Space.Mat), addr=0)
    pl.load(source, x, [0, 0])
    for space in Space.Left, Space.Right:
        pl.move(pl.make_tile(pl.TileType([128, 128], pl.DT_FP16, space), addr=0), source)
    for _ in range(50):
        cube_op(draw, x, y)
    everything = pl.make_tile(pl.TileType([16, 256], pl.DT_FP32, Space.Acc), addr=0)
    pl.store(memory, everything, [pl.get_block_idx() * 16, 0])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kernel", "dtype"), [(on_vectors, "f4"), (on_the_cube, "f2")])
def test_tiles_that_overlap_in_any_way_hold_the_same_bytes(monkeypatch, kernel, dtype, seed):
    x, y = np.random.default_rng(seed).standard_normal((2, 128, WIDE), np.float32)
    x, memory = x.astype(dtype), np.zeros((48, 2048), np.float32)
    text = kernel.specialize(x, y, memory, seed).kernel.ir

    def launch():
        results = y.copy(), memory.copy()
        ptoc.compile(text, mode="manual")[BLOCKS](x, *results, check=False)
        return results

    at_once, held = outcomes(monkeypatch, launch)
    assert at_once[1].any() and not np.array_equal(at_once[0], y)
    assert [array.tobytes() for array in held] == [array.tobytes() for array in at_once]


def test_random_kernels_are_exact_when_every_tile_holds_values(monkeypatch):
    monkeypatch.setattr(deferral, "WORTHWHILE_BYTES", 0)
    assert sum(agrees(random.Random(seed)) for seed in range(8)) > 4


def test_a_rectangle_is_found_within_boxes_and_their_transpose():
    rows, cols = GridAxis(0, 32, 16, 512, 32), GridAxis(0, 64, 16, 1024, 2)
    whole, values = Grid(4096, 2, rows, cols), np.arange(32 * 64).reshape(1, 32, 64)
    inner = rows._replace(first=16, length=16), cols._replace(first=20, length=30)
    np.testing.assert_array_equal(
        place_in(whole, Grid(4096, 2, *inner)).of(values), values[:, 16:, 20:50]
    )
    np.testing.assert_array_equal(place_in(whole, Grid(4096, 2, cols, rows)).of(values), values.mT)
    assert place_in(whole, Grid(4096 + 2, 2, rows, cols)) is None
    assert place_in(whole, Grid(4096, 2, rows._replace(within_box=64), cols)) is None


@pl.jit
def doubled(x: pl.Tensor, y: pl.Tensor):
    given, result = (pl.make_tile(pl.TileType(x.shape, x.dtype)) for _ in range(2))
    pl.load(given, x, [0, 0])
    pl.add(result, given, given)
    pl.store(y, result, [0, 0])
    pl.system.bar_all()
    pl.store(y, result, [0, 0])


def test_a_tile_keeps_what_it_loaded_when_the_array_is_written_under_another_name():
    x = np.ones((16, WIDE), np.float32)
    doubled(x, x)
    assert (x == 2).all()


def test_a_launch_lets_go_of_its_arrays():
    gc.disable()
    try:
        x, y = (np.ones((16, WIDE), np.float32) for _ in range(2))
        doubled(x, y)
        arrays = weakref.ref(x), weakref.ref(y)
        del x, y
        assert [array() for array in arrays] == [None, None]
    finally:
        gc.enable()


@pl.jit
def accumulate(x: pl.Tensor, total: pl.Tensor, by_block: int, by_turn: int):
    for turn in pl.range(4):
        block, row = pl.get_block_idx(), pl.make_tile(pl.TileType([1, 64], x.dtype))
        pl.load(row, x, [block * 4 + turn, 0])
        place = (block * by_block + turn * by_turn) % total.shape[0]
        pl.store(total, row, [place, 0], atomic=pl.AtomicType.AtomicAdd)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(("by_block", "by_turn"), [(4, 1), (0, 1), (0, 0), (1, 1), (7, 3)])
def test_atomic_stores_add_in_the_order_of_the_blocks(by_block, by_turn, dtype, check):
    x = (np.random.default_rng(0).standard_normal((70 * 4, 64)) * 1e4).astype(dtype)
    got, expected = np.ones((2, 280, 64), dtype)
    accumulate[70](x, got, by_block, by_turn, check=check)
    for number, row in enumerate(x):
        expected[(number // 4 * by_block + number % 4 * by_turn) % 280] += row
    np.testing.assert_array_equal(got, expected)


@pl.jit
def chatter():
    block = pl.get_block_idx()
    if block % 2 == 0:
        print("even", block)
    if block % 3 == 0:
        print("third", block)


def test_blocks_print_in_order_whichever_way_they_branch(capsys):
    chatter[7]()
    said = [line.split("] ")[1] for line in capsys.readouterr().out.splitlines()]
    assert said == ["even 0", "third 0", "even 2", "third 3", "even 4", "even 6", "third 6"]
