"""Every kernel that a test compiles in auto mode goes before the verifier."""

import gc

import pytest

from ptoc.api import Kernel
from ptoc.checking import refusals
from ptoc.dialects.entries import kernels
from ptoc.passes.proof.model import ObstacleKind
from ptoc.passes.proof.prover import prove


def pytest_addoption(parser):
    help = "What to spend on each kernel. The default proves most, and 30000 nearly all."
    parser.addoption("--proof-steps", type=int, default=6000, help=help)


def pytest_collection_finish():
    # What has been imported stays alive, so the collector need not walk it again and again.
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True, scope="session")
def verify_what_auto_mode_writes(pytestconfig):
    steps = pytestconfig.getoption("proof_steps")
    compiled, seen = Kernel.compiled, set()

    def verified(*arguments):
        kernel = compiled(*arguments)
        if not kernel.is_automatic or (text := str(kernel.module)) in seen:
            return kernel
        seen.add(text)
        for function in kernels(kernel.module):
            # The verifier may fall short, but then no run may bear its doubt out.
            obstacle = prove(function, blocks=1, steps=steps).obstacle
            if obstacle and obstacle.kind is ObstacleKind.RACE_IN_CORE:
                races = [f for f in refusals(function, is_automatic=True)[0] if "race:" in str(f)]
                assert not races, races[0]
        return kernel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "compiled", verified)
        yield
