"""Scalars and control flow mean in a kernel what they mean in Python."""

from itertools import product

import numpy as np
import pytest
from language_tools import assert_ptoas_accepts

import ptoc.language as pl


def arithmetic(a, b, loop):
    quotient = a // b * 1000 + a % b if b else -a
    return quotient + (a << 2 ^ b >> 1) + (a & b | 3) + ~a + abs(b) + min(a, b, 2) * max(a, b)


def floats(a, b, loop):
    half = a / 2 - 0.25
    return int(max(half, float(b)) * 8) + (half < b) + 10 * (-half == 0.25)


def logic(a, b, loop):
    return (a and b) + 10 * (a or 7) + 100 * (not a) + 1000 * (-3 < a <= b) + bool(b and a // b)


def branches(a, b, loop):
    scale = 1
    if a > b:
        result, scale = a, 3
    elif a == b:
        result = 5
    else:
        result = [4, 9, b][a % 3]
    return result * scale


def fibonacci(a, b, loop):
    for _ in loop(b):
        a, b = b, a + b
    return a


def strides(a, b, loop):
    total = 0
    for i in loop(a, b, -2):
        total = total * 3 + i // 3
    if b != 0:
        for i in loop(a, 2 * b, b):
            total += i
    return total


def early_returns(a, b, loop):
    if a < 0:
        return -1
    for step in (1, 2):
        if a * step == b:
            return step
    return a + b


def jumps(a, b, loop):
    total = 0
    for i in loop(8):
        if i == a:
            continue
        for j in loop(i):
            if j > b:
                break
            total += i * j
        if total > 40:
            break
        total += 1
    return total


def euclid(a, b, loop):
    rounds = 0
    while b != 0:
        a, b = b, a % b
        rounds += 1
    return a * 100 + rounds


def search(a, b, loop):
    tries = 0
    while True:
        tries += 1
        if tries % 2 == 0:
            continue
        if tries * tries > a * b:
            break
    return tries


def unrolled(a, b, loop):
    first, *rest = [a * n for n in range(6) if n != 4]
    size = 1
    while size < 100:
        size *= 3
    return first + sum(rest) + size + {"b": b}["b"]


CASES = [
    *(arithmetic, floats, logic, branches, fibonacci, strides),
    *(early_returns, jumps, euclid, search, unrolled),
]
PAIRS = np.array([*product((-7, -2, 0, 1, 3, 6), repeat=2)], np.int32)


@pytest.mark.parametrize("function", CASES)
def test_a_helper_gives_what_python_gives(function):
    @pl.jit
    def kernel(pairs: pl.Tensor, out: pl.Tensor):
        with pl.section_vector():
            core = pl.get_block_idx()
            out[core, 0] = function(pairs[core, 0], pairs[core, 1], pl.range)

    out = np.zeros((len(PAIRS), 8), np.int64)  # A cache line for each block.
    kernel[len(PAIRS)](PAIRS, out)
    assert out[:, 0].tolist() == [function(a, b, range) for a, b in PAIRS.tolist()]
    assert_ptoas_accepts(kernel)


def test_a_kernel_may_return_from_inside_a_loop():
    @pl.jit
    def fill(out: pl.Tensor, stop: int):
        for i in pl.range(out.shape[0]):
            if i == stop:
                return
            out[i] = i + 1
        out[0] = -1

    for stop, expected in (2, [1, 2, 0, 0]), (9, [-1, 2, 3, 4]):
        fill(out := np.zeros(4, np.int32), stop)
        assert out.tolist() == expected


def test_narrow_scalars_widen_and_narrow():
    @pl.jit
    def mix(bytes: pl.Tensor, out: pl.Tensor, gain: pl.DT_FP16, shift: pl.Scalar[pl.DT_INT8]):
        out[0] = (bytes[0] + shift) * gain
        bytes[1] = bytes[0] + 100

    data, out = np.array([200, 0], np.uint8), np.zeros(1, np.float16)
    mix(data, out, 0.5, -3)
    assert (out[0], data[1]) == (98.5, 44)


def test_a_branch_on_arithmetic_alone_is_a_select():
    @pl.jit
    def clamp(out: pl.Tensor[[1], pl.DT_INT32], n: int):
        if n > 5:
            n = 5 + n % 2 * 0
        out[0] = 3 * n if n > 0 else 0

    assert str(clamp.module()).count("scf.if") == 1  # Only the arm that divides stays a branch.
    clamp(out := np.zeros(1, np.int32), 9)
    assert out[0] == 15
