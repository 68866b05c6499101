"""Flags and barriers between cores, from `pl.system`."""

from contextlib import nullcontext

import numpy as np
import pytest
from language_tools import assert_ptoas_accepts

import ptoc
import ptoc.language as pl

Words = pl.Tensor[[pl.DYNAMIC, 16], pl.DT_INT32]
Modes, S = pl.CrossCoreSyncMode, pl.PipeType.S


def publish(words, row, number):
    words[row, 0] = number
    pl.system.dcci(words, [row, 0], cache_line=pl.CacheLine.SINGLE_CACHE_LINE)
    pl.system.bar_all()


def relay(arch, mode, ids=(0,), waits=True):
    """The cube writes a word, and each vector core copies it."""

    @pl.jit(arch=arch, auto_mutex=False)
    def kernel(words: Words, first: int):
        with pl.section_cube():
            publish(words, 0, 7)
            for id in ids:
                pl.system.set_cross_core(pipe=S, event_id=first + id, sync_mode=mode)
        with pl.section_vector():
            if waits:
                pl.system.wait_cross_core(pipe=S, event_id=first, sync_mode=mode)
            words[1 + pl.get_subblock_idx(), 0] = words[0, 0]

    return kernel


@pytest.mark.parametrize(
    "options",
    [("a3", Modes.INTRA_BLOCK), ("a5", Modes.INTRA_BLOCK), ("a5", Modes.UNICAST_BLOCK, (0, 16))],
)
def test_a_flag_orders_the_cube_before_its_vector_cores(options):
    (kernel := relay(*options))(words := np.zeros((3, 16), np.int32), 3)
    assert words[:, 0].tolist() == [7, 7, 7]
    assert_ptoas_accepts(kernel)


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        (relay("a5", Modes.UNICAST_BLOCK), "deadlock"),
        (relay("a5", Modes.INTRA_BLOCK, (), False), "race"),
    ],
)
def test_a_vector_core_needs_its_signal(kernel, kind):
    with pytest.raises(ptoc.KernelFault, match=kind):
        kernel(np.zeros((3, 16), np.int32), 3)


@pytest.mark.parametrize("waits", [True, False])
def test_dcci_finishes_no_transfer(waits):
    """The vendor's compiler makes of it the bare instruction, with no barrier."""

    @pl.jit(arch="a5", auto_mutex=False)
    def kernel(x: Words, y: Words):
        with pl.section_vector():
            type = pl.TileType([8, 16], pl.DT_INT32)
            tile = pl.make_tile(type, addr=0, size=512)
            pl.load(tile, x, [0, 0])
            pl.system.dcci(x)
            if waits:
                pl.system.bar_all()
            pl.store(y, tile, [0, 0])

    x, y = np.ones((8, 16), np.int32), np.zeros((8, 16), np.int32)
    with nullcontext() if waits else pytest.raises(ptoc.KernelFault, match="race"):
        kernel(x, y)
        assert (y == x).all()
    with nullcontext() if waits else pytest.raises(ptoc.KernelFault, match="race"):
        assert kernel.check().proved


def by_flag(workspace):
    pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0, sync_mode=Modes.INTER_BLOCK)
    pl.system.wait_cross_core(pipe=S, event_id=0, sync_mode=Modes.INTER_BLOCK)


def by_hardware(workspace):
    pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)


def by_polling(workspace):
    given = [workspace, pl.get_block_num()]
    pl.system.sync_all(given, core_type=pl.SyncCoreType.AIV_ONLY, mode=pl.SyncAllMode.SOFT)


@pytest.mark.parametrize("meet", [by_flag, by_hardware, by_polling])
def test_blocks_meet_and_then_read_one_another(meet):
    @pl.jit(arch="a5")
    def kernel(words: Words, workspace: Words):
        with pl.section_vector():
            block = pl.get_block_idx()
            publish(words, block, block + 1)
            meet(workspace)
            pl.system.dcci(words)
            words[3 + block, 0] = words[(block + 1) % 3, 0]

    kernel[3](words := np.zeros((6, 16), np.int32), np.zeros((1, 16), np.int32))
    assert words[3:, 0].tolist() == [2, 3, 1]
    assert_ptoas_accepts(kernel)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_the_compiler_takes_a_move_between_cores_where_it_is_written(arch):
    spaces, half = pl.MemorySpace, pl.DT_FP16

    def tile(space, dtype=half):
        return pl.make_tile(pl.TileType([32, 32], dtype, space))

    def squared(staged):
        left, right, product = tile(spaces.Left), tile(spaces.Right), tile(spaces.Acc, pl.DT_FP32)
        pl.move(left, staged)
        pl.move(right, staged)
        pl.matmul(product, left, right)
        return product

    @pl.jit(arch=arch)
    def kernel(x: pl.Tensor[[32, 32], half], out: pl.Tensor[[32, 32], pl.DT_FP32]):
        first, second = tile(spaces.Mat), tile(spaces.Mat)
        wide, narrow = tile(spaces.Vec, pl.DT_FP32), tile(spaces.Vec)
        pl.load(first, x, [0, 0])
        pl.move(wide, squared(first))
        pl.relu(wide, wide)
        pl.cast(narrow, wide)
        pl.move(second, narrow)
        pl.store(out, squared(second), [0, 0])

    x = np.random.default_rng(0).integers(-2, 3, (32, 32)).astype(np.float16)
    kernel(x, out := np.zeros((32, 32), np.float32))
    hidden = np.float32(x @ x).clip(0)
    assert (out == hidden @ hidden).all()
