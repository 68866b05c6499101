"""The compiler as a whole: a random kernel, compiled and checked, equals its sequential meaning.

For a long run, give this file a range of seeds: `python test/unit/test_random_kernels.py 0 20000`.
"""

import random
import re
import sys
import traceback
from collections import Counter
from itertools import count

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from random_kernels import RandomKernel

import ptoc
from ptoc.passes.cores.order_cores import OrderCoresPass
from ptoc.passes.cores.sections import FormSectionsPass
from ptoc.passes.legalize.legalize import LegalizePass
from ptoc.passes.replan import ReplanPass
from ptoc.passes.scratch import AddScratchPass
from ptoc.passes.sync.insert_sync import InsertSyncPass

LAUNCHES = [(1, 0, 0), (1, 1, 2), (2, 2, 1), (1, 5, 0), (3, 4, 3)]
"""Blocks, n and m."""


def synchronised_by_name(module):
    """A manual kernel with no addresses, whose flags are right so long as no two tiles overlap."""
    OrderCoresPass().run(module)
    LegalizePass().run(module)
    AddScratchPass().run(module)
    far_apart = (f"%far{n} = arith.constant {n << 18} : i64\n" for n in count())

    def place(match):
        constant = next(far_apart)
        return f"{constant}{match[0]} addr = {constant.split()[0]}"

    module = ptoc.parse(re.sub(r"%\S+ = pto.alloc_\w+", place, str(module)))
    FormSectionsPass().run(module)
    InsertSyncPass().run(module)
    text = re.sub(r" addr = %far\d+", "", str(module))
    return ptoc.parse(text.replace(") {", ') attributes {ptoc.mode = "manual"} {', 1))


def agrees(random):
    """Raises if the compiled kernel is wrong. Returns False if its live tiles cannot fit."""
    placed = random.random() < 0.3
    source = RandomKernel(random, placed)
    module = ptoc.parse(source.text, random.choice(["a3", "a3", "a5"]))
    try:
        if placed and random.random() < 0.6:
            ReplanPass().run(module)  # `replan=True` would often keep the addresses.
        if not placed and random.random() < 0.2:
            module = synchronised_by_name(module)
        kernel = ptoc.compile(module)
    except ptoc.CompileError as error:
        if re.search("overflows|no way to lay out", error.diagnostic.message):
            return False
        raise
    for blocks, n, m in LAUNCHES:
        got, expected = source.arrays(blocks), source.arrays(blocks)
        kernel[blocks](*got, n, m)
        source.run(*expected, n, m)
        np.testing.assert_array_equal(got, expected)
    return True


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2**32))
def test_compiled_kernels_are_faultless_and_exact(seed):
    assume(agrees(random.Random(seed)))


def test_a_product_in_a_vector_section_moves_to_the_cube():
    assert agrees(random.Random(214))


if __name__ == "__main__":
    outcomes = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            outcomes["exact" if agrees(random.Random(seed)) else "too large"] += 1
        except Exception as error:
            outcomes["failed"] += 1
            print(f"seed {seed}:", *traceback.format_exception(error, limit=-1)[1:], flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["failed"] > 0)
