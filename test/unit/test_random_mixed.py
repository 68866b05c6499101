"""Auto mode on the whole chip: a random mixed program keeps its sequential meaning.

For a long run, give this file a range of seeds: `python test/unit/test_random_mixed.py 0 10000`.
"""

import random
import sys
import traceback
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mixed_kernels import TRIPS, MixedKernel, RoundTripKernel
from official import assert_accepted
from test_checks import agrees_with_slow_checker
from xdsl.rewriter import Rewriter

import ptoc
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, CrossCoreOp
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.dialects.pto.ops.sync import FlagOp
from ptoc.passes.proof.prover import explain, prove
from ptoc.target import CROSS_CORE_IDS


def compiled(random, kind=MixedKernel):
    arch = random.choice(["a3", "a5"])
    source = kind(random, arch)
    return source, ptoc.compile(source.text, arch)


def assert_exact(source, kernel, random):
    """One launch is long enough to overflow a counter, and the other may skip any loop."""
    for blocks, n, m in (1, TRIPS - 3, 1), (random.randint(1, 3), *random.choices(range(4), k=2)):
        got, expected = source.arrays(blocks), source.arrays(blocks)
        valid = random.randint(1, source.rows)
        kernel[blocks](*got, n, m, valid)
        source.run(expected, n, m, valid, blocks)
        for pair in zip(got, expected, strict=True):
            np.testing.assert_array_equal(*pair)


def assert_proved(kernel):
    assert not (obstacle := prove(kernel.function).obstacle), explain(obstacle)


def weakened(kernel, random):
    """Takes from a kernel one of its hand-overs, or else one of its flags or its cache flushes."""
    module, groups = kernel.module, defaultdict(list)
    for op in module.walk():
        if isinstance(op, CrossCoreOp):
            groups["between cores", location_of(op), op.sync.id % CROSS_CORE_IDS].append(op)
        elif isinstance(op, FlagOp):
            groups["within", op.pipes, declared_kind(op)].append(op)
        elif isinstance(op, CacheFlushOp):
            groups["cache", declared_kind(op)].append(op)
    weights = [10 if key[0] == "between cores" else 1 for key in groups]
    for op in random.choices([*groups.values()], weights)[0]:
        Rewriter.erase_op(op)
    return ptoc.Kernel(module)


def trial(seed, kind=MixedKernel):
    """Raises if the kernel is wrong or unproved, or the checkers differ once it is weakened."""
    rng = random.Random(seed)
    source, kernel = compiled(rng, kind)
    assert_exact(source, kernel, rng)
    assert_proved(kernel)
    arguments = lambda: [*source.arrays(1), 2, 2, source.rows]  # noqa: E731
    kernel = weakened(kernel, rng)
    try:
        races = agrees_with_slow_checker(kernel, arguments, 1)
    except ptoc.KernelFault as fault:
        # A counter may now overflow, or a race may send the cores down different branches.
        is_expected = fault.kind == "flag" or source.style == "scalars"
        assert is_expected and fault.kind in ("flag", "deadlock", "leak"), fault
        with pytest.raises(ptoc.KernelFault):
            kernel(*arguments())
        assert prove(kernel.function).obstacle
        return "stops when weakened"
    assert not races or prove(kernel.function).obstacle
    return "races when weakened" if races else "still ordered when weakened"


@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2**32))
def test_compiled_kernels_are_faultless_and_exact(seed):
    rng = random.Random(seed)
    assert_exact(*compiled(rng), rng)


@pytest.mark.parametrize("seed", [5, 16, 26, 31, 33, 34, 38, 39, 43])
def test_loops_that_are_cut_into_stages_are_exact_and_proved(seed):
    source, kernel = compiled(rng := random.Random(seed), RoundTripKernel)
    assert any("overlapped" in remark.message for remark in kernel.remarks)
    assert_exact(source, kernel, rng)
    assert_proved(kernel)


@pytest.mark.parametrize(
    "seed",
    [8, 9, 16, 89, 209, 250],
    ids=["loaded branch", "inserted halves", "ragged halves", "opposite arms", "rerun", "unrolled"],
)
def test_the_cores_are_seen_to_agree(seed):
    source, kernel = compiled(rng := random.Random(seed))
    assert_exact(source, kernel, rng)
    assert_proved(kernel)


def test_the_checkers_agree_with_signals_deleted():
    outcomes = Counter(map(trial, range(25)))
    assert min(outcomes["races when weakened"], outcomes["still ordered when weakened"]) >= 3


@pytest.mark.parametrize("seed", range(6))
def test_ptoas_accepts_them(seed):
    source, kernel = compiled(random.Random(seed))
    assert_accepted(kernel.ir, source.arch)


if __name__ == "__main__":
    outcomes = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            outcomes[trial(seed, RoundTripKernel if seed % 2 else MixedKernel)] += 1
        except Exception as error:
            outcomes["failed"] += 1
            print(f"seed {seed}:", *traceback.format_exception(error, limit=-1)[1:], flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["failed"] > 0)
