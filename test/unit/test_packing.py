"""The packer against a validator and an exhaustive search, both slow and obvious."""

from itertools import combinations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from ptoc.passes.analysis.intervals import merged
from ptoc.passes.planning import packing
from ptoc.passes.planning.packing import Allocation, first_fit, largest_first, pack, peak

spans = st.tuples(st.integers(0, 7), st.integers(1, 4)).map(lambda s: (s[0], s[0] + s[1]))
allocations = st.builds(
    Allocation, st.integers(1, 3), st.lists(spans, min_size=1, max_size=2).map(merged)
)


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
    inside = all(at + allocation.size <= capacity for allocation, at in placement.items())
    return inside and not any(a & b for a, b in combinations(cells, 2))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(allocations, min_size=1, max_size=5))
def test_finds_a_packing_whenever_there_is_one(given_allocations):
    capacity = peak(given_allocations)[0]
    offsets = product(*(range(capacity - allocation.size + 1) for allocation in given_allocations))
    exists = any(
        is_valid(dict(zip(given_allocations, at, strict=True)), capacity) for at in offsets
    )
    for found in (
        pack(given_allocations, capacity),
        packing._Search(given_allocations, capacity).run(),
    ):
        assert (found is not None) == exists
        assert found is None or (len(found) == len(given_allocations) and is_valid(found, capacity))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(allocations, min_size=1, max_size=40))
def test_first_fit_never_overlaps(given_allocations):
    assert is_valid(first_fit(given_allocations, 120), 120)


def test_packs_what_the_greedy_order_cannot():
    given_allocations = [
        Allocation(3, [(0, 1)]),
        Allocation(2, [(0, 2)]),
        Allocation(1, [(1, 3)]),
        Allocation(4, [(2, 3)]),
    ]
    assert isinstance(first_fit(largest_first(given_allocations), 5), Allocation)
    assert is_valid(pack(given_allocations, 5), 5)


def test_in_place_candidates_lie_exactly_on_or_clear_of_each_other():
    floor, source, result = (
        Allocation(1, [(0, 1)], offset=0),
        Allocation(2, [(0, 1)]),
        Allocation(2, [(1, 2)]),
    )
    source.in_place_candidates, result.in_place_candidates = [result], [source]
    assert first_fit([floor, source, result], 3) == {floor: 0, source: 1, result: 1}
