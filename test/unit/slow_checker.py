"""The ordering rules in their plainest form: sets of bytes, sets of finished ops, and all pairs."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ptoc.interp.machine.synchroniser import PIPE_OF
from ptoc.interp.runtime.arguments import bind_arguments
from ptoc.interp.runtime.launch import Interpreter, Launch
from ptoc.target import CHAINED_BYTES, PIPES, Pipe


@dataclass(eq=False)
class Event:
    op: object
    pipe: Pipe
    accesses: list
    after: frozenset
    """The events that have finished before this one starts."""


class Core:
    """Records what a batch issues. Its cores share their order, but not their windows."""

    def __init__(self, finished):
        self.finished, self.events = finished, []
        self.waited = {pipe: frozenset() for pipe in PIPES}

    def issue(self, bound, batch):
        event = Event(bound.op, bound.pipe, bound.accesses, self.waited[bound.pipe])
        self.events.append((event, batch.blocks.tolist()))

    def signal(self, thread):
        pipe = PIPE_OF[thread]
        return self.waited[pipe] | {event for event, _ in self.events if event.pipe is pipe}

    def wait(self, op, thread, id, signals):
        self.waited[PIPE_OF[thread]] = self.waited[PIPE_OF[thread]].union(*signals)

    def barrier(self, op, thread):
        if PIPE_OF[thread] is Pipe.ALL:
            self.waited = dict.fromkeys(PIPES, frozenset(event for event, _ in self.events))
        else:
            self.waited[PIPE_OF[thread]] = self.signal(thread)

    def report(self, finding):
        raise finding.error

    def renew(self, tile):
        pass

    def finish(self, batch):
        for block in batch.blocks.tolist():
            self.finished[block] = [(e, blocks.index(block)) for e, blocks in self.events]

    def split(self):
        twin = Core(self.finished)
        twin.events, twin.waited = [*self.events], {**self.waited}
        return twin


def bytes_of(access, core):
    """As the bits of an integer."""
    at = np.array([access.start if isinstance(access.start, int) else access.start[core]])
    for count, stride in zip((*access.shape, access.size), (*access.strides, 1), strict=True):
        at = np.add.outer(at, np.arange(count) * stride).ravel()
    marks = np.zeros(at.max() + 1, bool)
    marks[at] = True
    return int.from_bytes(np.packbits(marks, bitorder="little"), "little")


def chained(first, a, second, b):
    """Whether `second` reads exactly the large tile that `first` wrote, and a and b are on it."""

    def tile(access):
        t = access.tile
        return t and not access.scratch and (t.address, t.type.dtype, t.layout.strides, t.valid)

    return (
        first.pipe is Pipe.V
        and tile(a)
        and tile(a) == tile(b)
        and a.tile.valid[0] * a.tile.valid[1] * a.size >= CHAINED_BYTES
        and any(tile(t) == tile(a) and t.writes for t in first.accesses)
        and any(tile(t) == tile(a) and not t.writes for t in second.accesses)
    )


def races(program, arguments, blocks):
    """Every pair of ops that races. For vector kernels with no atomics and no buffer locks."""
    finished, by_memory, found = {}, defaultdict(list), set()
    launch = Launch(bind_arguments(program.function, arguments), blocks)
    Interpreter(program).run(launch, lambda: Core(finished))
    for block, events in finished.items():
        for event, core in events:
            for access in event.accesses:
                memory = (access.memory, block) if isinstance(access.memory, str) else access.memory
                by_memory[memory].append((block, event, access, bytes_of(access, core)))
    for accesses in by_memory.values():
        for (i, first, a, x), (j, second, b, y) in itertools.combinations(accesses, 2):
            ordered = i == j and (first is second or first in second.after)
            if not ordered and (a.writes or b.writes) and x & y:
                exempt = first.pipe in program.target.in_order or chained(first, a, second, b)
                if not (i == j and first.pipe is second.pipe and exempt):
                    found.add(frozenset({first.op, second.op}))
    return found
