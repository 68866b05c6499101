"""The cores of a block, and their pipes as threads."""

from dataclasses import dataclass

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.target import Pipe

THREAD = {pipe: thread for thread, pipe in enumerate(Pipe)}
"""To a monitor each pipe is a thread, known by a number. Those of later cores follow on."""

THREADS_PER_CORE = len(THREAD)

_PIPES = tuple(THREAD)


def pipe_of(thread: int) -> Pipe:
    return _PIPES[thread % THREADS_PER_CORE]


@dataclass(frozen=True, slots=True)
class Core:
    index: int
    """Within its block."""
    kind: KernelKind
    subblock: int = 0
    name: str = ""
    """Empty if it is the block's only core."""

    def thread(self, pipe: Pipe) -> int:
        return self.index * THREADS_PER_CORE + THREAD[pipe]


MIXED = CUBE, FIRST_VECTOR, SECOND_VECTOR = (
    Core(0, KernelKind.CUBE, 0, "the cube"),
    Core(1, KernelKind.VECTOR, 0, "vector core 0"),
    Core(2, KernelKind.VECTOR, 1, "vector core 1"),
)
VECTORS = FIRST_VECTOR, SECOND_VECTOR
