"""Every kernel that a test compiles in auto mode goes before the verifier."""

import pytest

from ptoc.api import Kernel
from ptoc.checking import refusals
from ptoc.dialects.entries import kernels
from ptoc.passes.proof.model import ObstacleKind
from ptoc.passes.proof.prover import prove

STEPS = 30_000
"""Enough to prove nearly all, and to follow the first rounds of the rest, where races show."""


@pytest.fixture(autouse=True, scope="session")
def verify_what_auto_mode_writes():
    compiled, seen = Kernel.compiled, set()

    def verified(*arguments):
        kernel = compiled(*arguments)
        if not kernel.is_automatic or (text := str(kernel.module)) in seen:
            return kernel
        seen.add(text)
        for function in kernels(kernel.module):
            # The verifier may fall short, but then no run may bear its doubt out.
            obstacle = prove(function, blocks=1, steps=STEPS).obstacle
            if obstacle and obstacle.kind is ObstacleKind.RACE_IN_CORE:
                races = [f for f in refusals(function, is_automatic=True)[0] if "race:" in str(f)]
                assert not races, races[0]
        return kernel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "compiled", verified)
        yield
