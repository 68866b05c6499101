"""A kernel means what its Python means, or is refused at that line."""

import pickle
import random
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pytest
from language_tools import assert_ptoas_accepts
from random_programs import PLAIN, Writer, compare, define

import ptoc
import ptoc.language as pl
from ptoc.dialects.axes import user_axis
from ptoc.dialects.pto.ops.debug import TrapOp
from ptoc.dialects.pto.ops.views import MakeTensorViewOp
from ptoc.dialects.traps import trap_error

Out = pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]
ROW = pl.TileType([1, 8], pl.DT_INT32)
RAGGED = pl.TileType([4, 16], pl.DT_INT32, valid_shape=[-1, -1])


def run(kernel, *args, count=1, **kwargs):
    kernel(out := np.zeros(count, np.int64), *args, **kwargs)
    return out.tolist()


def calling(function):
    @pl.jit
    def kernel(out: Out, n: int):
        out[0] = function(n, pl.range)

    return kernel


def test_random_programs_agree_with_python():
    verdicts = [*map(compare, range(60))]
    assert sum(verdict.startswith("agrees") for verdict in verdicts) > 45


def test_the_generator_notices_a_difference(monkeypatch):
    monkeypatch.setattr(PLAIN, "range", lambda *bounds: range(*bounds)[1:])
    with pytest.raises(AssertionError):
        for seed in range(60):
            compare(seed)


def test_ptoas_takes_a_random_program():
    seed = next(n for n in range(99) if Writer(n).is_ragged and compare(n) == "agrees")
    kernel = pl.jit(define(Writer(seed).program(), pl))
    assert kernel.ir
    assert_ptoas_accepts(kernel)


def inner_break(n, loop):
    i = j = -1
    for i in loop(9, 0, -2):
        for j in (4, 6, 8):
            if i + j < n:
                break
        if i < n:
            break
    return 10 * i + j


def first_square_above(n, loop):
    for i in loop(3):
        for j in loop(3):
            if (3 * i + j) * (3 * i + j) > n:
                return 3 * i + j
    return -1


def endless(n, loop):
    while True:
        n += 3
        if n % 5 == 0:
            return n


def nested_returns(n, loop):
    if n > 2:
        if n > 5:
            return 1
        return 2
    else:  # noqa: RET505
        return 3


def long_pick(n, loop):
    return [3 * k for k in range(300)][n * 37 - 50]


def shared_list(n, loop):
    first = second = [n]
    first += [2]
    first.append(3)
    total = 0
    for i in loop(n):
        fresh = [i]
        fresh.append(len(second))
        total += sum(fresh)
    return total


def lazy_generator(n, loop):
    numbers = (n + k for k in range(4))
    return next(numbers) + 10 * sum(numbers) + 100 * sum(numbers)


def membership(n, loop):
    return (n in (1, 4)) + 2 * (3 not in [n, 0]) + 4 * (n is None) + 8 * ((n > 2) is True)


def wide_shift(n, loop):
    return -n >> 20 * n


def signed_pair(n):
    if n % 2:
        return -n, (n, 1)
    return n, (0, n * n)


def first_pair_above(n, loop):
    for i in loop(5):
        if i * i > n:
            return i, i * i
    return 0, 0


def tuples(n, loop):
    (sign, (a, b)), (root, square), fibonacci = signed_pair(n), first_pair_above(n, loop), (0, 1)
    for _ in loop(n):
        fibonacci = fibonacci[1], sum(fibonacci)
    return sign + 10 * a + 100 * b + 1000 * root + 10**4 * square + 10**6 * fibonacci[0]


def in_ranges(n, loop):
    return (n in loop(1, 7, 2)) + 2 * (4 in loop(n)) + 4 * (n not in loop(8, 2, -3))


@pytest.mark.parametrize(
    "function",
    [
        *(tuples, in_ranges),
        *(inner_break, first_square_above, endless, nested_returns, long_pick),
        *(shared_list, lazy_generator, membership, wide_shift),
    ],
)
def test_a_function_gives_what_python_gives(function):
    kernel = calling(function)
    assert [run(kernel, n)[0] for n in range(9)] == [function(n, range) for n in range(9)]
    assert_ptoas_accepts(kernel)


COUNTS = []


def count_call():
    COUNTS.append(1)
    return len(COUNTS)


def bad_bare_return(n, loop):
    return sometimes(n)  # the result of sometimes needs a number


def sometimes(n):
    if n > 0:
        return None
    return n


def bad_global(n, loop):
    for _ in loop(n):
        count_call()  # changes a list from outside


def bad_random(n, loop):
    generator = random.Random(0)
    return generator.randrange(9) if n else 0  # changes a Random from outside


def bad_array(n, loop):
    table = np.zeros(2)
    while n:
        table[0] += 1  # changes a ndarray from outside


def bad_iteration(n, loop):
    items = zip("ab", "cd", strict=True)
    for _ in loop(n):
        for _ in items:  # changes a zip from outside
            pass


def bad_leftovers(n, loop):
    items = iter(range(4))
    for item in items:  # changes a range_iterator from outside
        if item == n:
            break


def bad_identity(n, loop):
    return n is n + 0 * n  # cannot tell run-time numbers apart


def bad_class(n, loop):
    return isinstance(n, float)  # only known at run time


def bad_local(n, loop):
    COUNTS = COUNTS + 1  # `COUNTS` is not defined  # noqa: F823, F841


def bad_element(n, loop):
    pl.expands(pl.make_tile(ROW), 2**31)  # does not fit in i32


def bad_resize(n, loop):
    a, b = pl.make_tile(RAGGED), pl.make_tile(RAGGED)
    current = a
    for _ in loop(n):
        pl.set_validshape(b, [1, 8])  # a loop may carry this tile
        pl.expands(current, 0)
        current = b
    return 0


is_same_tile = lambda a, b: a is b  # noqa: E731


def bad_lambda(n, loop):
    a, b = pl.make_tile(ROW), pl.make_tile(ROW)
    return is_same_tile(a if n else b, a)  # lets Python use `is`


def is_first(tiles):
    return tiles[0] is tiles[1]


def bad_callback(n, loop):
    a, b = pl.make_tile(ROW), pl.make_tile(ROW)
    return sum(map(is_first, [(a if n else b, a)]))  # lets Python use `is`


def bad_field_type(n, loop):
    pl.struct("Count", total=0).total = n / 2  # holds integers, not floats


def bad_field_name(n, loop):
    pl.struct("Count", total=0).totl = n  # has no field `totl`


def bad_tuple_field(n, loop):
    pl.make_tuple(total=0).total = n  # the fields of a pl.struct


def bad_struct_of_a_round(n, loop):
    last = pl.struct("Count", total=0)
    for i in loop(n):
        last = pl.struct("Count", total=i)
    return last.total  # which cannot carry it here


def made_in_a_round(n, loop):
    for i in loop(n):
        if i > 2:
            return pl.struct("Count", total=i)
    return pl.struct("Count", total=0)


def bad_returned_struct(n, loop):
    return made_in_a_round(n, loop).total  # the result of made_in_a_round


def bad_constexpr(n, loop):
    return 1 if pl.constexpr(n > 0) else 2  # only known at run time


def bad_slice(n, loop):
    return pl.make_tile(ROW)[:, n : 2 * n]  # ends at `i + n`


@pytest.mark.parametrize("mistake", [f for name, f in globals().items() if name.startswith("bad_")])
def test_what_cannot_mean_the_same_is_refused_at_its_line(mistake):
    with pytest.raises(ptoc.CompileError) as error:
        calling(mistake).module()
    report = error.value.diagnostic
    assert report.location.text.split("  # ")[1] in report.message, report


@pytest.mark.parametrize("through_view", [False, True])
def test_indices_count_from_the_end_and_stay_on_their_axis(through_view):
    @pl.jit
    def read(out: Out, x: pl.Tensor[[pl.DYNAMIC] * 3], i: int, j: int, k: int):
        out[-1] = (pl.make_tensor(x, x.shape) if through_view else x)[i, j, k]

    x = np.arange(24).reshape(2, 3, 4)
    for at in (1, 2, 3), (-2, -3, -4), (0, -1, 2):
        assert run(read, x, *at) == [x[at]]
    for at in (2, 0, 0), (-3, 2, 3), (0, 3, 0), (1, -4, 0), (0, 0, 4), (1, 1, -5):
        with pytest.raises(ptoc.KernelFault, match=r"(?s)bounds.*out\[-1\] = "):
            run(read, x, *at)
    assert_ptoas_accepts(read)


def test_an_index_that_must_be_in_range_is_not_checked():
    @pl.jit
    def fill(x: pl.Tensor[[8, pl.DYNAMIC], pl.DT_INT32], n: int):
        tile = pl.make_tile(ROW)
        for i in pl.range(7, -1, -1):
            for j in pl.range(x.shape[1]):
                x[i, j] = tile[0, (n + j) % 8]

    assert "cmpi" not in str(fill.module())


@pytest.mark.parametrize("index", [-9, 8])
def test_a_constant_index_is_a_fault_only_if_it_is_reached(index):
    @pl.jit
    def guarded(out: pl.Tensor[[8], pl.DT_INT32], n: int):
        if n:
            out[index] = 1

    guarded(np.zeros(8, np.int32), 0)
    with pytest.raises(ptoc.KernelFault, match="bounds"):
        guarded(np.zeros(8, np.int32), 1)


def test_a_pick_that_is_out_of_range_stops_the_kernel_at_its_line():
    @pl.jit
    def choose(out: Out, n: int):
        ring = pl.make_tile_group(type=ROW, addrs=[0, 256, 64])
        for number, tile in enumerate(ring):
            pl.expands(tile, number)
        out[0] = ring[n][0, 0]

    assert [run(choose, n) for n in (-3, -1, 1)] == [[0], [2], [1]]
    with pytest.raises(ptoc.PtocError, match=r"out\[0\] = ring\[n\]"):
        run(choose, 3)
    (trap,) = (op for op in choose.module().walk() if isinstance(op, TrapOp))
    assert "bounds: the index is out of range for a group of 3" in str(trap_error(trap))
    assert_ptoas_accepts(choose)


def test_a_tile_that_is_made_in_each_round_is_a_new_one():
    @pl.jit
    def identities(out: Out):
        first = pl.make_tile(ROW)
        older = old = first
        for i in pl.range(4):
            new = pl.make_tile(ROW)
            out[i] = (old is first) + 2 * (old is older) + 4 * (old is new)
            older, old = new if i == 2 else old, new

    assert run(identities, count=4) == [3, 0, 0, 2]


def test_a_chosen_tile_follows_the_valid_shape_of_the_tile_that_it_is():
    @pl.jit
    def shapes(out: Out, n: int):
        tiles = [pl.make_tile(RAGGED) for _ in range(3)]
        chosen, other = tiles[n], tiles[1 if n else 2]
        pl.set_validshape(tiles[1], [2, 8])
        out[0] = chosen.valid_shape[0]
        pl.set_validshape(chosen, [3, 8])
        out[1] = other.valid_shape[0]

    assert [run(shapes, n, count=2) for n in range(3)] == [[4, 4], [2, 3], [4, 2]]
    assert_ptoas_accepts(shapes)


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_part_is_valid_where_its_tile_is(is_fixed):
    @pl.jit
    def parts(y: pl.Tensor[[8, 16], pl.DT_INT32], rows: int, top: int):
        valid = [3 if is_fixed else rows, 12]
        tile = pl.make_tile(pl.TileType([4, 16], pl.DT_INT32, valid_shape=valid))
        pl.expands(tile, 1)
        pl.store(y, tile[-2:, 8:99], [0, 0])
        pl.store(y, pl.part(tile, [top, 0], [2, 8]), [4, 0])

    parts(y := np.zeros((8, 16), np.int32), 3, 2)
    assert y.sum(axis=1).tolist() == [4, 0, 0, 0, 8, 0, 0, 0]
    assert_ptoas_accepts(parts)


@dataclass(eq=False)
class Settings:
    gains: list


SETTINGS = ModuleType("settings")
SETTINGS.offset, TABLE = 0, np.zeros(2, int)


def offset():
    return SETTINGS.offset + int(TABLE[1])


def test_a_launch_sees_python_objects_as_they_are_now(monkeypatch):
    @pl.jit
    def kernel(out: Out, settings: Settings):
        out[0] = settings.gains[0] + offset() + bias

    settings, bias = Settings([1]), 0
    assert run(kernel, settings) == [1]
    compiled = [*kernel.compiled.values()]
    assert (run(kernel, settings), [*kernel.compiled.values()]) == ([1], compiled)
    settings.gains[0] = 2
    assert run(kernel, settings) == [2]
    bias = 10
    assert run(kernel, settings) == [12]
    monkeypatch.setattr(SETTINGS, "offset", 100)
    assert run(kernel, settings) == [112]
    TABLE[1] = 1000
    assert run(kernel, settings) == [1112]
    monkeypatch.setitem(globals(), "offset", lambda: 0)
    assert run(kernel, settings) == [12]


def test_equal_constants_of_different_types_compile_apart():
    @pl.jit
    def kernel(out: Out, pair: pl.STATIC):
        out[0] = isinstance(pair[0], float)

    assert [run(kernel, pair) for pair in [(1, 2), (1.0, 2)]] == [[0], [1]]


@pl.jit
def named(out: Out, blocks: int, check: int = 0, progress: int = 0, self: int = 0):
    out[0] = blocks + 10 * check + 100 * progress + 1000 * self


def test_a_parameter_may_have_the_name_of_an_option():
    out = np.zeros(1, np.int64)
    assert run(named, blocks=1, check=2, progress=3, self=4) == [4321]
    assert run(named, 1, 2, check=False) == [21]
    assert named.profile(out, blocks=2).cycles > 0
    named.check(blocks=2)
    with pytest.raises(ptoc.KernelFault, match="race"):
        named.check(out, 1, blocks=2)


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [(pl.DT_INT8, -128, np.uint8(128)), (pl.DT_UINT16, 65535, -1), (int, 2**63 - 1, 2**63)],
)
def test_an_argument_must_fit_its_type(dtype, good, bad):
    @pl.jit
    def kernel(out: Out, n: dtype):
        out[0] = n

    assert run(kernel, good) == [good]
    with pytest.raises(ptoc.ArgumentError, match="`n` must be from"):
        run(kernel, bad)


def plain(out: Out, n: pl.STATIC):
    out[0] = n


def test_a_kernel_pickles_like_a_function():
    for kernel in named, named.on("a5"):
        assert pickle.loads(pickle.dumps(kernel)) is kernel
    assert run(pickle.loads(pickle.dumps(pl.jit(plain)[1])), 7) == [7]


def test_threads_may_compile_and_launch_at_once():
    kernel = pl.jit(plain)
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda n: run(kernel.on("a5"), n % 6), range(24))]
    assert results == [[n % 6] for n in range(24)]
    assert len(kernel.on("a5").compiled) == 6


def test_a_traceback_holds_the_users_frames():
    with pytest.raises(ptoc.CompileError) as error:
        run(calling(bad_element), 0)
    files = [frame.filename for frame in traceback.extract_tb(error.tb)]
    assert len(files) - files.count(__file__) <= 1


def test_the_text_keeps_the_users_names_and_axes():
    @pl.jit
    def kernel(cube: pl.Tensor[[2, 4, 8], pl.DT_INT32]):
        rows = [pl.make_tile(ROW) for _ in range(2)]
        pl.load(rows[1], cube, [0, 0, 0], order=[0, 2])

    module = kernel.module()
    (view,) = (op for op in module.walk() if isinstance(op, MakeTensorViewOp))
    assert [user_axis(view, axis) for axis in range(3)] == [1, 0, 2]
    assert "%cube:" in str(module) and "outs(%rows_1 " in str(module)


def announce(text):
    print(text)


def test_a_kernel_whose_assert_pytest_has_rewritten_is_compiled_once():
    @pl.jit
    def kernel(n: int):
        assert n != 2

    assert kernel.specialize(0).kernel is kernel.specialize(1).kernel


def test_print_and_assert_act_at_run_time(capsys):
    @pl.jit
    def kernel(n: int):
        announce(f"{n:3d} of {[n, 2]}, {'a'!r:>4}")
        assert n != 2, f"{10 // (n - 1)} is wrong"

    kernel(1)
    assert "  1 of [1, 2],  'a'" in capsys.readouterr().out
    with pytest.raises(ptoc.ExecutionError, match="assert n != 2"):
        kernel(2)
    assert "10 is wrong" in capsys.readouterr().out
