"""tsort32 and tmrgsort, against a sort and a merge in plain Python."""

import math

import numpy as np
import pytest
from harness import DTYPES, Tile, run
from vector_data import blank, execute, sample

import ptoc

FLOATS = ["f32", "f16"]


def rank(value):
    """Ascends in the order of the output."""
    return (-math.copysign(1, value), 0) if np.isnan(value) else (0, -float(value))


def values_with_edges(dtype, seed, shape):
    values = sample(dtype, seed, shape)
    rng, bits = np.random.default_rng(seed), values.view(f"u{values.itemsize}")
    values[np.isnan(values) & (rng.random(shape) < 0.5)] = np.copysign(np.nan, -1)
    bits |= np.isnan(values) * rng.integers(8, size=shape, dtype=bits.dtype)
    return values


def packed(pairs, dtype):
    """(value, index) pairs as a row of a tile."""
    layout = {"names": ["value", "index"], "formats": [DTYPES[dtype], "u4"], "offsets": [0, 4]}
    row = np.zeros(len(pairs), layout)
    row["value"], row["index"] = zip(*pairs, strict=True)
    return row.view(DTYPES[dtype]).reshape(1, -1)


def in_order(pairs):
    return sorted(pairs, key=lambda pair: rank(pair[0]))


def lists_of(dtype, lengths, ordered=True):
    """The indices descend, so that ties broken by index would show."""
    lists = [
        list(zip(values_with_edges(dtype, n, length), range(999 - n, 0, -4), strict=False))
        for n, length in enumerate(lengths)
    ]
    return [in_order(pairs) for pairs in lists] if ordered else lists


def merged(lists, exhausted=False):
    """Takes the largest head each time."""
    lists, taken = [list(pairs) for pairs in lists], []
    while all(lists) if exhausted else any(lists):
        taken.append(min(filter(None, lists), key=lambda pairs: rank(pairs[0][0])).pop(0))
    return taken


def assert_starts_with(got, row):
    """`got` began as `blank`."""
    expected = np.full_like(got, 77)
    expected[:, : row.shape[1]] = row
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("cols", [96, 70, 1])
@pytest.mark.parametrize("idx_rows", [1, 3])
def test_sort32_sorts_each_block_and_fills_a_tail_with_negative_nan(arch, dtype, cols, idx_rows):
    src = values_with_edges(dtype, 0, (3, 96))
    idx = np.random.default_rng(0).integers(1 << 32, size=(idx_rows, 96), dtype=np.uint32)
    dst = blank(dtype, None, (3, 400))
    (got,) = execute("tsort32", [Tile(src, (3, cols)), idx], [dst], arch)
    src[:, cols:] = np.copysign(np.nan, -1)
    rows = []
    for values, indices in zip(src, np.broadcast_to(idx, src.shape), strict=True):
        pairs = list(zip(values, indices, strict=True))
        blocks = [in_order(pairs[start : start + 32]) for start in range(0, cols, 32)]
        rows.append(np.hstack([packed(block, dtype) for block in blocks]))
    assert_starts_with(got, np.vstack(rows))


def test_sort32_faults_if_the_pairs_do_not_fit():
    ins = [sample("f16", 0, (1, 32)), np.zeros((1, 32), np.uint32)]
    with pytest.raises(ptoc.KernelFault, match=r"bounds.*1x128"):
        execute("tsort32", ins, [blank("f16", None, (1, 64))])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("ordered", [True, False])
def test_one_list_merges_every_four_runs(dtype, ordered):
    runs = lists_of(dtype, [32] * 12, ordered)
    src = np.hstack([packed(pairs, dtype) for pairs in runs])
    length = src.shape[1] // 12
    ins = [Tile(src, (1, 8 * length)), (length, "i32")]
    (got,) = execute("tmrgsort", ins, [blank(dtype, None, src.shape)])
    assert_starts_with(got, packed(merged(runs[:4]) + merged(runs[4:8]), dtype))


def merge_lists(lists, dtype, dst, exhausted=False):
    """Each list is the valid part of a longer tile. `dst` may be the name of one of them."""
    tiles = {}
    for n, pairs in enumerate(lists):
        row = packed(pairs, dtype)
        padded = np.full((1, 256), np.inf, row.dtype)
        padded[:, : row.shape[1]] = row
        tiles[f"list{n}"] = Tile(padded, row.shape)
    names, types = (", ".join(sigil + name for name in tiles) for sigil in "%!")
    out = dst if isinstance(dst, str) else "dst"
    tiles.setdefault(out, dst)
    body = f"""%taken = arith.constant dense<0> : vector<4xi16>
        pto.tmrgsort ins({names} no_tmp {{exhausted = {str(exhausted).lower()}}} : {types}) \
            outs(%{out}, %taken : !{out}, vector<4xi16>)"""
    return run(body, **tiles)[out]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("lengths", [(64, 5), (1, 40, 17), (30, 31, 32, 33)])
@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("exhausted", [False, True])
def test_lists_merge_by_their_heads(dtype, lengths, ordered, exhausted):
    lists = lists_of(dtype, lengths, ordered)
    got = merge_lists(lists, dtype, blank(dtype, None, (1, 512)), exhausted)
    assert_starts_with(got, packed(merged(lists, exhausted), dtype))


def test_a_short_destination_keeps_the_top_and_may_be_a_source():
    lists = lists_of("f32", [20, 50])
    got = merge_lists(lists, "f32", "list0")
    assert got[:, :40].tobytes() == packed(merged(lists)[:20], "f32").tobytes()
    assert np.isposinf(got[:, 40:]).all()


def test_one_list_cannot_merge_in_place():
    body = """%n = arith.constant 64 : i32
        pto.tmrgsort ins(%t, %n : !t, i32) outs(%t : !t)"""
    with pytest.raises(ptoc.KernelFault, match="alias"):
        run(body, t=np.zeros((1, 256), np.float32))


def test_a_computed_run_length_is_checked():
    body = """%half = arith.constant 24 : i32
        %n = arith.addi %half, %half : i32
        pto.tmrgsort ins(%a, %n : !a, i32) outs(%b : !b)"""
    with pytest.raises(ptoc.KernelFault, match="multiple of 64, not 48"):
        run(body, a=np.zeros((1, 256), np.float32), b=np.zeros((1, 256), np.float32))
