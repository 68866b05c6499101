"""Histograms against NumPy, and random numbers against Philox's published answers."""

import numpy as np
import pytest
from harness import Tile, run

import ptoc


def histogram(src, idx, byte, arch="a5"):
    body = f"pto.thistogram ins(%x, %i : !x, !i) outs(%h : !h) {{byte = {byte} : i32}}"
    return run(body, arch, x=src, i=idx, h=np.zeros((32, 256), "u4"))["h"]


def cumulative(values, chosen):
    rows = zip(values, chosen, strict=True)
    return [np.bincount(row[mask], minlength=256).cumsum() for row, mask in rows]


@pytest.mark.parametrize("byte", [0, 1])
def test_a_byte_of_16_bits(byte):
    rng = np.random.default_rng(0)
    x, high = rng.integers(0, 1024, (32, 64), "u2"), rng.integers(0, 4, (32, 1), "u1")
    got = histogram(Tile(x, (32, 50)), Tile(high, extra="blayout=col_major"), byte)
    x = x[:, :50]
    np.testing.assert_array_equal(got, cumulative(x >> 8 * byte & 255, (x >> 8 == high) | byte > 0))


@pytest.mark.parametrize("byte", [0, 1, 2, 3])
def test_a_byte_of_32_bits(byte):
    bytes = np.random.default_rng(0).choice(np.array([3, 200], "u1"), (32, 64, 4))
    prefix = np.array([200, 3, 3], "u1")[: 3 - byte]
    idx = np.resize(prefix, (max(3 - byte, 1), 1)).repeat(64, 1)
    got = histogram(bytes.view("u4")[..., 0], idx, byte)
    chosen = (bytes[..., :byte:-1] == prefix).all(2)
    np.testing.assert_array_equal(got, cumulative(bytes[..., byte], chosen))


def random(words, shape=(1, 8), rounds=10, arch="a5"):
    lines = [f"%w{i} = arith.constant {word} : i32" for i, word in enumerate(words)]
    names, types = ", ".join(f"%w{i}" for i in range(6)), ", ".join(["i32"] * 6)
    lines.append(f"pto.trandom ins({names} {{rounds = {rounds} : i32}} : {types}) outs(%r : !r)")
    return run("\n".join(lines), arch, r=np.zeros(shape, "u4"))["r"]


ONES = 0xFFFFFFFF
PI = 0xA4093822, 0x299F31D0, 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344


@pytest.mark.parametrize(
    "words, rounds, first",
    [
        ([0] * 6, 10, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([ONES] * 6, 10, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (PI, 10, [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]),
        ([0] * 6, 7, [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]),
    ],
)
def test_philox_gives_its_known_answers(words, rounds, first):
    assert random(words, rounds=rounds)[0, :4].tolist() == first


def test_the_counter_carries_and_moves_on_by_the_librarys_step():
    got = random([1, 2, ONES, ONES, 5, 0], (2, 72))
    np.testing.assert_array_equal(got[0, 4:12], random([1, 2, 0, 0, 6, 0])[0])
    np.testing.assert_array_equal(got[1, :8], random([1, 2, 7, 0, 6, 0])[0])


def test_a3_has_neither():
    with pytest.raises(ptoc.CompileError, match="trandom is not on A3"):
        random(PI, arch="a3")
    with pytest.raises(ptoc.CompileError, match="thistogram is not on A3"):
        histogram(np.zeros((32, 64), "u4"), np.zeros((1, 64), "u1"), 3, "a3")
