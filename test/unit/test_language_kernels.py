"""Launching, tile groups, synchronisation, and the errors that an author meets."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from language_tools import BF16, Foreign, assert_ptoas_accepts

import ptoc
import ptoc.language as pl
from ptoc.tools.ptoc import main

Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
Block = pl.Tensor[[8, 64], pl.DT_FP32]
TILE = pl.TileType([8, 64], pl.DT_FP32)
RAGGED = pl.TileType([8, 64], pl.DT_FP32, valid_shape=[-1, -1])
X = np.random.default_rng(0).standard_normal((43, 64), np.float32)
V, MTE2, MTE3 = pl.PipeType.V, pl.PipeType.MTE2, pl.PipeType.MTE3


def copier():
    @pl.jit
    def copy(x: pl.Tensor[[pl.DYNAMIC, pl.STATIC]], y: pl.Tensor[[pl.DYNAMIC, ...]]):
        row = pl.make_tile(pl.TileType([1, x.shape[1]], x.dtype))
        for i in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            pl.load(row, x, [i, 0])
            pl.store(y, row, [i, 0])

    return copy


def test_a_kernel_compiles_once_for_each_static_extent_and_type():
    copy = copier()
    for x, count in (X, 1), (X[:5], 1), (X[:, :32].copy(), 2), (X.astype(BF16), 3), (X[:9], 3):
        copy[None, 4](x, y=(y := np.zeros_like(x)))
        np.testing.assert_array_equal(y, x)
        assert len(copy.compiled) == count


@pytest.mark.parametrize("dtype", [np.float32, np.int16, BF16])
def test_dlpack_tensors_are_written_in_place(dtype):
    x = (X * 9).astype(dtype)
    copier()(Foreign(x), Foreign(y := np.zeros_like(x)))
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:8],), "missing a required argument: 'y'"),
        ((X[:9], X[:8]), "`x` must be 8x64, not 9x64"),
        ((X[0], X[:8]), "`x` must be 8x64, not 64"),
        ((X[:8].astype(np.float16), X[:8]), "f32"),
        (([1.0], X[:8]), "`x` must be a NumPy array or support DLPack"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(ptoc.ArgumentError, match=message):
        unordered(*arguments)


@pytest.mark.parametrize(
    ("placement", "depth"),
    [
        ({"addrs": 0x400, "mutex_ids": [0, 1]}, 2),
        ({"addrs": [0x8000, 0x0, 0x4000], "mutex_ids": [0, 1, [2, 3]]}, 3),
        ({"addrs": [0x8000, 0x0]}, 2),
        ({"depth": 3}, 3),
    ],
)
def test_a_group_rotates_and_remembers(placement, depth):
    @pl.jit
    def running_pairs(x: Rows, y: Rows):
        ring = pl.make_tile_group(type=RAGGED, **placement)
        sums = pl.make_tile_group(type=RAGGED)
        pl.expands(ring.current(), 0)
        for row in pl.range(0, x.shape[0], 8):
            tile = ring.next()
            pl.set_validshape(ring, [pl.min(8, x.shape[0] - row), 64])
            pl.set_validshape(sums, tile.valid_shape)
            pl.load(tile, x, [row, 0])
            pl.add(sums.next(), ring.current(), ring.previous())
            pl.store(y, sums.current(), [row, 0])
        assert ring.depth == depth

    running_pairs(X, y := np.zeros_like(X))
    np.testing.assert_array_equal(y, X + np.pad(X[:-8], [(8, 0), (0, 0)]))
    assert_ptoas_accepts(running_pairs)


def test_the_cursor_starts_on_the_last_slot():
    @pl.jit
    def slots(out: Block):
        ring = pl.make_tile_group(type=TILE, addrs=0, mutex_ids=[0, 1, 2])
        pl.expands(ring.current(), 2)
        pl.expands(ring.next(), 0)
        pl.store(out, pl.make_tile(TILE, addr=2 * 8 * 64 * 4), [0, 0])

    slots(out := np.ones((8, 64), np.float32))
    assert (out == 2).all()


def test_tiles_can_swap_in_a_loop():
    @pl.jit
    def doubling(x: Block, y: Block, rounds: int):
        old, new = pl.make_tile(TILE), pl.make_tile(TILE)
        pl.load(old, x, [0, 0])
        for _ in pl.range(rounds):
            pl.mul(new, old, 2)
            old, new = new, old
        pl.store(y, old, [0, 0])

    doubling(X[:8], y := np.zeros_like(X[:8]), 3)
    np.testing.assert_array_equal(y, X[:8] * 8)


def streaming(first, second):
    """The modelled cycles of a loop whose two groups are placed like this."""

    @pl.jit
    def stream(x: Rows, y: Rows):
        large = pl.TileType([128, 64], pl.DT_FP32)
        sources, results = [pl.make_tile_group(type=large, **place) for place in (first, second)]
        for row in pl.range(0, x.shape[0], 128):
            pl.load(sources.next(), x, [row, 0])
            pl.exp(results.next(), sources.current())
            for _ in range(4):
                pl.add(results.current(), results.current(), sources.current())
            pl.store(y, results.current(), [row, 0])

    x = np.zeros((8192, 64), np.float32)
    return stream.profile(x, x.copy()).cycles


@pytest.mark.parametrize(
    "places",
    [
        ({}, {}),
        ({"addrs": 0, "depth": 2}, {"addrs": 0x10000, "depth": 2}),
    ],
)
def test_loads_overlap_compute_with_two_slots_or_with_no_addresses(places):
    assert streaming(*places) < 0.8 * streaming({"addrs": 0}, {"addrs": 0x8000})


def hand_over(source, destination):
    pl.system.sync_src(set_pipe=source, wait_pipe=destination, event_id=0)
    pl.system.sync_dst(set_pipe=source, wait_pipe=destination, event_id=0)


def by_hand(x: Block, y: Block, waits_for_load: pl.STATIC = False):
    tile = pl.make_tile(TILE, addr=0)
    pl.load(tile, x, [0, 0])
    if waits_for_load:
        hand_over(MTE2, V)
    pl.neg(tile, tile)
    hand_over(V, MTE3)
    pl.store(y, tile, [0, 0])
    pl.system.bar_all()


@pl.jit(auto_mutex=False)
def unordered(x: Block, y: Block):
    staged = pl.make_tile(TILE, addr=0)
    pl.load(staged, x, [0, 0])
    pl.store(y, staged, [0, 0])


def test_flags_are_checked_as_written_unless_auto_mutex_is_asked_for():
    with pytest.raises(ptoc.KernelFault, match="race"):
        pl.jit(by_hand).check()
    for kernel, waits in (pl.jit(by_hand), True), (pl.jit(auto_mutex=True)(by_hand), False):
        kernel(X[:8], y := np.zeros_like(X[:8]), waits)
        np.testing.assert_array_equal(y, -X[:8])
        assert_ptoas_accepts(kernel)


def test_a_kernel_may_call_another():
    @pl.jit
    def synchronised(x: Block, y: Block):
        unordered(x, y)

    synchronised(X[:8], y := np.zeros_like(X[:8]))
    np.testing.assert_array_equal(y, X[:8])


def test_buffer_locks_order_pipes_on_a5():
    @pl.jit(arch="a5")
    def locked(x: Block, y: Block, id: int):
        tile = pl.make_tile(TILE, addr=0)
        pl.system.mutex_lock(pipe=MTE2, mutex_id=3)
        pl.load(tile, x, [0, 0])
        pl.system.mutex_unlock(pipe=MTE2, mutex_id=3)
        pl.system.mutex_lock(pipe=MTE3, mutex_id=id)
        pl.store(y, tile, [0, 0])
        pl.system.mutex_unlock(pipe=MTE3, mutex_id=id)

    locked(X[:8], y := np.zeros_like(X[:8]), 3)
    np.testing.assert_array_equal(y, X[:8])
    with pytest.raises(ptoc.KernelFault, match="race"):
        locked(X[:8], y, 4)


def test_a_race_is_reported_at_its_python_lines():
    with pytest.raises(ptoc.KernelFault) as fault:
        unordered(X[:8], np.zeros_like(X[:8]))
    report = fault.value.diagnostic
    assert (fault.value.kind, report.location.file) == ("race", __file__)
    assert report.location.text.strip() == "pl.store(y, staged, [0, 0])"
    assert report.notes[0].location.text.strip() == "pl.load(staged, x, [0, 0])"
    assert "staged" in report.message


def test_check_takes_its_extents_from_arguments():
    copy = copier()
    copy.check(X, np.zeros_like(X), blocks=4)
    with pytest.raises(ptoc.KernelFault, match="bounds"):
        copy.check(X, np.zeros_like(X[:40]), blocks=4)


def test_an_op_outside_a_kernel_says_so():
    with pytest.raises(RuntimeError, match=r"pl\.transpose can only be used inside a kernel"):
        pl.transpose(None, None)
    with pytest.raises(ptoc.PtocError, match=r"pl\.load can only be used inside a kernel"):
        pl.load(None, None, [0, 0])


def bad_shapes(x, n):
    pl.add(pl.make_tile(TILE), pl.make_tile(TILE), pl.make_tile(TILE)[:4, :])  # one valid shape


def bad_operand(x, n):
    pl.exp(pl.make_tile(TILE), x)  # expected a Tile, not a Tensor


def bad_arguments(x, n):
    pl.add(pl.make_tile(TILE))  # pl.add() missing 2 required


def bad_operator(x, n):
    pl.make_tile(TILE) + 1  # operators work on numbers


def bad_update(x, n):
    x *= 2  # operators work on numbers


def bad_tensor_slice(x, n):
    pl.load(pl.make_tile(TILE), x[:8, :], [0, 0])  # pick one element


def bad_numpy_type(x, n):
    pl.make_tile(pl.TileType([8, 64], np.float32))  # such as pl.DT_FP16


def bad_quotient(x, n):
    pl.load(pl.make_tile(TILE), x, [n / 2, 0])  # not a run-time float


def bad_type(x, n):
    pl.load(pl.make_tile(pl.TileType([8, 64], pl.DT_INT32)), x, [0, 0])  # the tile holds i32


def bad_offsets(x, n):
    pl.load(pl.make_tile(TILE), x, [0])  # expected 2 offsets


def bad_address(x, n):
    pl.make_tile(TILE, addr=8)  # is a multiple of 32, not 8


def bad_row(x, n):
    pl.make_tile(pl.TileType([8, 3], pl.DT_FP32))  # a multiple of 32 bytes


def bad_resize(x, n):
    pl.set_validshape(pl.make_tile(TILE), [n, 64])  # valid shape is fixed


def bad_group(x, n):
    pl.make_tile_group(type=TILE, mutex_ids=[0, 1], depth=3)  # disagree on the number of slots


def bad_range(x, n):
    for _ in range(n):  # only known at run time
        pass


def bad_carry(x, n):
    total = 0
    for _ in pl.range(n):  # `total` changes its type
        total += 0.5


def bad_scope(x, n):
    if n > 0:
        late = n
    x[0, 0] = late  # `late` needs a number


def bad_section(x, n):
    with pl.section_vector():
        tile = pl.make_tile(TILE)
    pl.expands(tile, 0)  # section that has ended


def bad_list(x, n):
    items = []
    for i in pl.range(n):
        items.append(i)  # changes a list from outside a run-time loop


def bad_statement(x, n):
    del n  # cannot hold this kind of statement


def bad_assertion(x, n):
    assert x.shape[1] == 32, f"{x.shape[1]} is too wide"  # 64 is too wide


def bad_recursion(x, n):
    bad_recursion(x, n)  # calls nest more than


def bad_forever(x, n):
    while True:  # unroll to more than
        pass


@pytest.mark.parametrize("mistake", [f for name, f in globals().items() if name.startswith("bad_")])
def test_a_mistake_is_reported_on_the_line_whose_comment_names_it(mistake):
    @pl.jit
    def kernel(x: Block, n: int):
        mistake(x, n)

    with pytest.raises(ptoc.CompileError) as error:
        kernel.module()
    report = error.value.diagnostic
    _, _, expected = report.location.text.partition("  # ")
    assert expected and expected in report.message, report


def swapped(x: Block):
    pl.load(x, pl.make_tile(TILE), [0, 0])


def with_axis(x: Block):
    pl.sum(pl.make_tile(TILE), pl.make_tile(TILE), axis=1)


def misspelt(x: Block):
    pl.maketile(TILE)


def after_an_op(x: Block):
    pl.make_tile(TILE)
    len(3)


@pytest.mark.parametrize(
    ("mistake", "help"),
    [
        (swapped, "it is called as pl.load(dst_tile, src_tensor, offsets, *, order=None)"),
        (with_axis, "it is called as pl.sum(out, src, tmp=None, *, dim=0)"),
        (misspelt, "did you mean make_tile?"),
        (after_an_op, ""),
    ],
)
def test_a_wrong_call_is_shown_the_right_one(mistake, help):
    with pytest.raises(ptoc.CompileError) as error:
        pl.jit(mistake).module()
    assert error.value.diagnostic.help == help


def test_the_habits_of_other_languages_are_refused():
    with pytest.raises(ptoc.ArgumentError, match="only one axis of blocks"):
        pl.jit(swapped)[4, 2]
    with pytest.raises(ptoc.ArgumentError, match=r"as swapped\[n\]"):
        pl.jit(swapped)(X, blocks=2)
    with pytest.raises(TypeError, match="no option `target`: it takes arch"):
        pl.jit(target="a3")
    with pytest.raises(TypeError, match="expected PTO text"):
        ptoc.compile(pl.jit(swapped))
    with pytest.raises(ptoc.CompileError, match="the name of a file"):
        ptoc.compile("scale.mlir")


def test_a_parameter_needs_an_annotation():
    with pytest.raises(ptoc.CompileError, match="`x` must be one parameter, with an annotation"):
        pl.jit(unannotated).module()


def unannotated(x):
    pass


EXAMPLE = Path(__file__).parents[2] / "examples" / "transpose.py"


def test_the_commands_take_a_python_kernel(tmp_path):
    x = X[:32].astype(np.float16).repeat(2, axis=0)
    np.save(tmp_path / "x.npy", x)
    kernel, files = f"{EXAMPLE}:transpose", [f"x={tmp_path}/x.npy", f"y={tmp_path}/y.npy:64x64"]
    for command in ["compile"], ["check"], ["run", "--in", files[0], "--out", files[1]]:
        result = CliRunner().invoke(main, [*command, kernel])
        assert result.exit_code == 0, result.output
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.T)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@pl.jit\ndef k(x: pl.Tensor): pass", r"k.py:3:7: error: `x` is STATIC"),
        ("@pl.jit\ndef other(n: int): pass", "its kernels are: other"),
        ("raise SystemExit(0)", "(?s)k.py:2:1: error: SystemExit.*__main__"),
        ("", "k.py has no kernel\n"),
        ("\0", "k.py:[12]:1: error: .*null bytes"),
        ("1 / 0", "k.py:2:1: error: ZeroDivisionError"),
        ("def k(:", "k.py:2:1: error: SyntaxError"),
    ],
)
def test_a_file_that_gives_no_kernel_is_explained(tmp_path, text, message):
    (path := tmp_path / "k.py").write_text(f"import ptoc.language as pl\n{text}\n")
    with pytest.raises(ptoc.CompileError, match=message):
        pl.load_module(path, "k", None)
