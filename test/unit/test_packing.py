"""The packer against a validator and an exhaustive search, both slow and obvious."""

from itertools import combinations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from ptoc.passes.planning import packing
from ptoc.passes.planning.packing import Block, first_fit, largest_first, merged, pack, peak

spans = st.tuples(st.integers(0, 7), st.integers(1, 4)).map(lambda s: (s[0], s[0] + s[1]))
blocks = st.builds(Block, st.integers(1, 3), st.lists(spans, min_size=1, max_size=2).map(merged))


def is_valid(placement, capacity):
    cells = [
        {
            (time, unit)
            for span in b.lifetime
            for time in range(*span)
            for unit in range(at, at + b.size)
        }
        for b, at in placement.items()
    ]
    inside = all(at + block.size <= capacity for block, at in placement.items())
    return inside and not any(a & b for a, b in combinations(cells, 2))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(blocks, min_size=1, max_size=5))
def test_finds_a_packing_whenever_there_is_one(given_blocks):
    capacity = peak(given_blocks)[0]
    offsets = product(*(range(capacity - block.size + 1) for block in given_blocks))
    exists = any(is_valid(dict(zip(given_blocks, at, strict=True)), capacity) for at in offsets)
    for found in (pack(given_blocks, capacity), packing._Search(given_blocks, capacity).run()):
        assert (found is not None) == exists
        assert found is None or (len(found) == len(given_blocks) and is_valid(found, capacity))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(blocks, min_size=1, max_size=40))
def test_first_fit_never_overlaps(given_blocks):
    assert is_valid(first_fit(given_blocks, 120), 120)


def test_packs_what_the_greedy_order_cannot():
    given_blocks = [Block(3, [(0, 1)]), Block(2, [(0, 2)]), Block(1, [(1, 3)]), Block(4, [(2, 3)])]
    assert isinstance(first_fit(largest_first(given_blocks), 5), Block)
    assert is_valid(pack(given_blocks, 5), 5)


def test_partners_lie_exactly_on_or_clear_of_each_other():
    floor, source, result = Block(1, [(0, 1)], offset=0), Block(2, [(0, 1)]), Block(2, [(1, 2)])
    source.partners, result.partners = [result], [source]
    assert first_fit([floor, source, result], 3) == {floor: 0, source: 1, result: 1}
