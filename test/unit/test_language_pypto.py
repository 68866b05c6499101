"""After `stand_in`, a kernel is built as PyPTO's own compiler would build it."""

import sys

import ml_dtypes
import numpy as np
import pytest
from language_tools import Foreign, assert_ptoas_accepts

import ptoc
import ptoc.language

ptoc.language.stand_in()
import pypto_pro.language as pl  # noqa: E402
from pypto_pro.language import Vf  # noqa: E402
from pypto_pro.language.parser.diagnostics._exceptions import ParserSyntaxError  # noqa: E402
from pypto_pro.runtime.tilingkey import TilingKeyField  # noqa: E402

for name in [name for name in sys.modules if name.startswith("pypto_pro")]:
    del sys.modules[name]

Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
Numbers = pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]
ROW = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
X = np.arange(384, dtype=np.float32).reshape(6, 64)


def doubling(sources, results, **options):
    @pl.jit(**options)
    def kernel(x: Rows, y: Rows):
        inputs = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=sources, depth=2)
        outputs = pl.make_tile_group(type=ROW, addrs=512, mutex_ids=results, depth=2)
        with pl.section_vector():
            for row in pl.range(x.shape[0]):
                source, result = inputs.next(), outputs[row % 2] if row < 3 else outputs[0]
                pl.load(source, x, [row, 0])
                pl.add(result, source, source)
                pl.store(y, result[:, :], [row, 0])

    return kernel


@pytest.mark.parametrize("results", [[2, 3], [1, 0], [0, 1], [[2, 4], [3, 4]]])
def test_each_op_holds_the_locks_of_its_tiles_once(results):
    kernel = doubling([0, 1], results, compile_timeout=60)
    kernel(X, y := np.zeros_like(X))
    assert (y == 2 * X).all()
    assert (kernel.target.name, "set_flag" in kernel.ir) == ("a5", False)
    assert_ptoas_accepts(kernel)


@pytest.mark.parametrize(("results", "options"), [(None, {}), ([2, 3], {"auto_mutex": False})])
def test_nothing_else_orders_the_pipes(results, options):
    with pytest.raises(ptoc.KernelFault, match="race"):
        doubling([0, 1], results, **options)(X, np.zeros_like(X))


def test_a_slot_keeps_its_own_valid_shape():
    @pl.jit
    def kernel(out: Numbers):
        group = pl.make_tile_group(type=ROW, addrs=0, depth=2)
        for i in pl.range(4):
            out[i] = group.next().valid_shape[1]
            pl.set_validshape(group.current(), [1, i + 1])

    kernel(out := np.zeros(4, np.int64))
    assert out.tolist() == [64, 64, 1, 2]


def test_a_slice_from_a_run_time_row_is_a_tile_further_on():
    @pl.jit
    def kernel(x: Rows, y: Rows, row: int):
        kind = pl.TileType(shape=[4, 64], dtype=pl.DT_FP32)
        tile = pl.make_tile_group(type=kind, addrs=1024, mutex_ids=[0, 1])[row % 2]
        pl.expands(tile, -1)
        rest = tile[row:, :]
        pl.set_validshape(rest, [rest.valid_shape[0] - 1, 64])
        pl.load(rest, x, [0, 0])
        pl.store(y, tile, [0, 0])

    for row in 1, 2:
        kernel(X, y := np.zeros((4, 64), np.float32), row)
        assert (y == np.pad(X[: 3 - row], [(row, 1), (0, 0)], constant_values=-1)).all()


def test_numbers_and_pointers_are_those_of_c():
    @pl.jit
    def kernel(raw: pl.Ptr[pl.DT_UINT8], unused: pl.Ptr[pl.DT_UINT8], n: pl.DT_INT32):
        out = pl.make_tensor(raw, [3], dtype=pl.DT_INT64)
        out[0], out[1], out[2] = n, n // 2, n % 2

    kernel(out := np.zeros(3, np.int64), None, 2**32 - 7)
    assert out.tolist() == [-7, -3, -1]


@pl.vector_function
def in_registers(tile):
    Vf.create_mask(pattern=pl.MaskPattern.ALL)


@pl.simt.function(max_threads=32)
def in_threads(tile):
    pl.simt.thread_idx()


@pytest.mark.parametrize("is_simt", [False, True])
def test_code_below_tiles_is_unsupported_where_it_is_used(is_simt):
    @pl.jit
    def kernel():
        tile = pl.make_tile(ROW, addr=0)
        if is_simt:
            pl.simt.launch(in_threads, threads=32, args=(tile,))
        in_registers(tile)

    with pytest.raises(ptoc.Unsupported) as error:
        kernel()
    assert ("simt.launch" if is_simt else "in_registers(") in error.value.diagnostic.location.text


def test_an_op_on_tiles_sets_the_vector_mask_for_itself():
    @pl.jit
    def kernel(y: Rows):
        tile = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0]).next()
        pl.set_mask_count()
        pl.set_vec_mask(2**64 - 1, 3)
        pl.expands(tile, 1)
        pl.set_mask_norm()
        pl.reset_mask()
        pl.store(y, tile, [0, 0])

    kernel(y := np.zeros((1, 64), np.float32))
    assert (y == 1).all()


def square(space, dtype=pl.DT_FP16, addr=0, ids=None):
    kind = pl.TileType(shape=[32, 32], dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=addr, mutex_ids=ids, depth=1).next()


def squared(x, phase=None):
    spaces = pl.MemorySpace
    staged, product = square(spaces.Mat, ids=[0]), square(spaces.Acc, pl.DT_FP32, ids=[3])
    left, right = square(spaces.Left, ids=[1]), square(spaces.Right, ids=[2])
    pl.load(staged, x, [0, 0])
    pl.move(left, staged)
    pl.move(right, staged)
    pl.matmul(product, left, right, phase=phase)
    return product


A = np.random.default_rng(0).integers(-3, 4, (32, 32)).astype(np.float16)


def storing(matmul_phase=None, **options):
    @pl.jit
    def kernel(x: pl.Tensor, out: pl.Tensor):
        with pl.section_cube():
            pl.system.set_mm_layout_transform(enabled=True)
            pl.store(out, squared(x, matmul_phase), [0, 0], **options)
            pl.system.set_mm_layout_transform(enabled=False)

    return kernel


def test_phases_order_an_accumulator_only_if_both_ops_have_one():
    storing(pl.AccPhase.Final, phase=pl.STPhase.Final)(A, out := np.zeros((32, 32), np.float32))
    assert (out == A @ A).all()
    with pytest.raises(ptoc.KernelFault, match="race"):
        storing(pl.AccPhase.Final)(A, out)


@pytest.mark.parametrize(
    ("options", "dtype", "message"),
    [
        ({"order": [1, 0]}, np.float32, "must be ascending"),
        ({"scale": 2.0}, np.uint8, "faults on the device"),
        ({"scale": "2"}, np.int8, "a number or a tile"),
    ],
)
def test_a_store_that_pypto_refuses_is_refused(options, dtype, message):
    with pytest.raises(ParserSyntaxError, match=message):
        storing(**options)(A, np.zeros((32, 32), dtype))


def test_each_kind_of_core_has_its_own_variables_and_counts_its_own_blocks():
    @pl.jit
    def kernel(out: pl.Tensor):
        count = pl.struct("Count", sections=0)
        with pl.section_cube():
            count.sections += 10
        for _ in range(2):
            with pl.section_vector():
                count.sections += 1
                out[pl.get_block_idx(), 0] = pl.get_block_idx() * 100 + count.sections

    kernel[2](out := np.zeros((4, 8), np.int64))
    assert out[:, 0].tolist() == [2, 102, 202, 302]


def test_the_cube_hands_each_vector_core_a_half_and_takes_the_transpose_back():
    spaces, pipes, system = pl.MemorySpace, pl.PipeType, pl.system

    @pl.jit
    def kernel(x: pl.Tensor, out: pl.Tensor):
        half = pl.make_tile(pl.TileType([16, 32], pl.DT_FP32), addr=0)
        turned = pl.make_tile(pl.TileType([32, 32], x.dtype, spaces.Mat, layout=pl.ZN), addr=4096)
        with pl.section_cube():
            product = squared(x)
            pl.move(half, product, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            system.set_cross_core(pipe=pipes.FIX, event_id=0)
            system.wait_cross_core(pipe=pipes.MTE1, event_id=1)
            left = square(spaces.Left, ids=[1])
            pl.move(left, turned)
            pl.matmul(product, left, square(spaces.Right, ids=[2]))
            pl.store(out, product, [0, 0])
        with pl.section_vector():
            plain = pl.make_tile(pl.TileType([16, 32], x.dtype), addr=2048)
            boxed_type = pl.TileType([16, 32], x.dtype, layout=pl.NZ)
            boxed = pl.make_tile_group(type=boxed_type, addrs=4096, mutex_ids=[0]).next()
            system.wait_cross_core(pipe=pipes.V, event_id=0)
            pl.cast(plain, half)
            pl.move(boxed, plain)
            pl.move(turned, boxed, [pl.get_subblock_idx() * 16, 0])
            system.set_cross_core(pipe=pipes.MTE3, event_id=1)

    kernel(A, out := np.zeros((32, 32), np.float32))
    assert (out == np.float32(A @ A).T @ A).all()
    assert_ptoas_accepts(kernel)


def test_a_name_outlives_its_loop_if_its_value_is_from_outside():
    @pl.jit
    def kernel(out: Numbers, n: int):
        for _ in pl.range(n):
            kept = pl.make_tuple(count=n)
        out[0] = kept.count

    kernel(out := np.zeros(1, np.int64), 3)
    assert out[0] == 3


def test_the_fields_of_keys_are_ptocs_own():
    assert TilingKeyField is ptoc.language.TilingKeyField


@pytest.mark.parametrize("dtype", [pl.DT_FP8E4M3FN, pl.DT_FP4E2M1])
def test_mx_scales_are_loaded_from_pairs_in_either_order(dtype):
    spaces, e8m0 = pl.MemorySpace, pl.DT_FP8E8M0
    Values, Scales = pl.Tensor[[...], dtype], pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], e8m0]

    def fetched(tensor, shape, space, id, layout, order):
        kinds = [
            pl.TileType(shape, tensor.dtype, each, layout=layout) for each in (spaces.Mat, space)
        ]
        staged = pl.make_tile_group(type=kinds[0], addrs=id * 4096, mutex_ids=[id]).next()
        tile = pl.make_tile_group(type=kinds[1], addrs=0, mutex_ids=[id + 4]).next()
        pl.load(staged, tensor, [0] * len(tensor.shape), order=order)
        pl.move(tile, staged)
        return tile

    @pl.jit
    def kernel(a: Values, b: Values, a_scales: Scales, b_scales: Scales, out: pl.Tensor):
        pl.set_stride(a, [128, 1])
        pl.set_stride(b, [1, 128])
        factors = (
            fetched(a, [32, 128], spaces.Left, 0, pl.NZ, None),
            fetched(b, [128, 32], spaces.Right, 1, pl.ZN, [1, 0]),
            fetched(a_scales, [32, 4], spaces.ScaleLeft, 2, pl.ZZ, None),
            fetched(b_scales, [4, 32], spaces.ScaleRight, 3, pl.NN, [1, 0]),
        )
        product = square(spaces.Acc, pl.DT_FP32, ids=[8])
        pl.matmul_mx(product, *factors)
        pl.matmul_mx_acc(product, product, *factors)
        pl.store(out, product, [0, 0])

    generator = np.random.default_rng(0)
    values = generator.integers(-4, 5, (2, 32, 128))
    codes = generator.integers(125, 130, (2, 32, 2, 2), np.uint8)
    stored = values.astype(ml_dtypes.float8_e4m3fn)
    if dtype is pl.DT_FP4E2M1:
        nibbles = values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
        stored = nibbles[..., ::2] | nibbles[..., 1::2] << 4
    kernel(*map(Foreign, stored), *codes, out := np.zeros((32, 32), np.float32))
    a, b = values * 2.0 ** (codes.reshape(2, 32, 4).repeat(32, 2) - 127.0)
    assert (out == 2 * a @ b.T).all()
