"""What a launch may pass: tiling data, keys, shared extents, and tensors of other libraries."""

from __future__ import annotations

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from language_tools import Foreign, assert_ptoas_accepts

import ptoc
import ptoc.language as pl

Vector = pl.Tensor[["n"], pl.DT_FP32]
Out = pl.Tensor[[4], pl.DT_FP32]


@dataclass
class Tiling:
    count: int
    gain: float
    negate: bool
    sizes: int[3]
    weights: float[2]
    flags: bool[2]


@pl.jit
def read_tiling(out: Out, tiling: Tiling, last: pl.DT_BOOL):
    out[0] = -tiling.gain if tiling.negate else tiling.gain
    out[1] = sum(tiling.sizes[i] for i in range(len(tiling.sizes)))
    out[2] = tiling.weights[tiling.count]
    out[3] = tiling.flags[1 if last else 0]


def test_the_fields_of_a_tiling_are_run_time_values():
    out = np.zeros(4, np.float32)
    read_tiling(out, Tiling(1, 0.5, True, [1, 2, 3], [7, 8.5], [False, True]), True)
    assert out.tolist() == [-0.5, 6, 8.5, 1]
    read_tiling(out, Tiling(0, 2.0, False, (4, 4, 4), [7, 8.5], [False, True]), False)
    assert out.tolist() == [2, 12, 7, 0]
    assert len(read_tiling.compiled) == 1
    assert_ptoas_accepts(read_tiling)


@pytest.mark.parametrize(
    ("tiling", "error", "message"),
    [
        (Tiling(0, 0, False, [1, 2], [0, 0], [0, 0]), ptoc.ArgumentError, "must be 3, not 2"),
        (Tiling(0, 0, False, [1, 2, 0.5], [0, 0], [0, 0]), ptoc.ArgumentError, "that fit i64"),
        (Tiling(2, 0, False, [1, 2, 3], [0, 0], [0, 0]), ptoc.KernelFault, "tiling_weights"),
        (None, ptoc.ArgumentError, "must be a Tiling"),
    ],
)
def test_a_tiling_must_fit_its_class(tiling, error, message):
    with pytest.raises(error, match=message):
        read_tiling(np.zeros(4, np.float32), tiling, False)


class Key:
    Rounds = pl.TilingKeyField(bits=2, values=[1, 2, 5])
    Doubles = pl.TilingKeyField(bits=1, values=[0, 1])

    def is_valid(self, key):
        return key != (5, 1)


def gain():
    return pl.const(2 if Doubles else 1, pl.DT_INT32)  # noqa: F821


@pl.jit(tiling_key=Key, datatype={"out": "element"})
def keyed(out: pl.Ptr[pl.DT_UINT8]):
    for i in range(Rounds):  # noqa: F821
        pl.make_ptr(out, element)[i] = gain()  # noqa: F821


def test_keys_are_constants_of_the_kernel_and_its_helpers():
    words, halves = np.zeros(3, np.int32), np.zeros(3, np.float16)
    keyed[None, 1, {"Rounds": 2, "Doubles": 1}, {"out": pl.DT_INT32}](words.view(np.uint8))
    keyed(halves.view(np.uint8), Rounds=1, Doubles=0, element=pl.DT_FP16)
    assert (words.tolist(), halves.tolist()) == ([2, 2, 0], [1, 0, 0])
    assert pickle.loads(pickle.dumps(keyed)) is keyed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([{"Rounds": 3, "Doubles": 0}, {"out": pl.DT_FP16}], r"`Rounds` is one of \[1, 2, 5\]"),
        ([{"Rounds": 5, "Doubles": 1}, {"out": pl.DT_FP16}], "`is_valid` refuses"),
        ([{"Rounds": 1, "Doubles": 1}, {"out": "f16"}], "is an element type"),
        ([{"Rounds": 1}, {"out": pl.DT_FP16}], "expected kernel"),
        ([], "`Rounds` has no value"),
    ],
)
def test_a_launch_gives_each_key_one_of_its_values(keys, message):
    with pytest.raises(ptoc.ArgumentError, match=message):
        keyed[None, 1, *keys](np.zeros(32, np.uint8))


@pytest.mark.parametrize(("bits", "values"), [(0, [0]), (1, []), (1, [0, 1, 2]), (2, [1, 1])])
def test_a_field_has_room_for_its_values(bits, values):
    with pytest.raises(ValueError, match="values"):
        pl.TilingKeyField(bits=bits, values=values)


@pl.jit(name="outer")
@pl.jit(arch="a5")
def copy_last(x: Vector, y: Vector):
    y[x.shape[0] - 1] = x[-1]


def test_tensors_share_a_named_extent():
    copy_last(np.float32([1, 2, 3]), y := np.zeros(3, np.float32))
    assert y.tolist() == [0, 0, 3]
    assert [each.name_hint for each in copy_last.specialize(y, y).kernel.function.args] == [*"xyn"]
    with pytest.raises(ptoc.ArgumentError, match="`y` has 2 on axis 0, but `x` makes `n` 3"):
        copy_last(y, y[:2])


def test_stacked_decorators_make_one_kernel():
    assert (copy_last.target.name, "@outer(" in copy_last.ir) == ("a5", True)


def make_kernel():
    return pl.jit(copy_last, arch="a3")


def test_a_decorated_function_that_only_launches_is_host_code():
    y = np.zeros(2, np.float32)

    @pl.jit
    def host():
        for number in 1, 2:
            copy_last(np.float32([0, y[1] + number]), y)
        make_kernel()(y, y)

    host()
    assert y.tolist() == [0, 3]


class Tracked(Foreign):
    """Like a PyTorch parameter, it exports nothing until it is detached."""

    requires_grad = True

    def __dlpack__(self, **options):
        raise BufferError("use detach()")

    def detach(self):
        return Foreign(self._array)


def test_a_tensor_that_requires_gradients_is_read_but_not_written():
    x, y = np.float32([1, 2]), np.zeros(2, np.float32)
    copy_last(Tracked(x), y)
    assert y.tolist() == [0, 2]
    with pytest.raises(ptoc.ArgumentError, match="read-only"):
        copy_last(y, Tracked(x))
