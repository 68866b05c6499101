"""The ordering rules in their plainest form: sets of bytes, sets of finished ops, and all pairs."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ptoc.interp.machine.cores import MIXED, THREADS_PER_CORE, pipe_of
from ptoc.interp.runtime.arguments import bind_arguments
from ptoc.interp.runtime.launch import Interpreter, Launch
from ptoc.target import CACHE_LINE_BYTES as LINE
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, PIPES, Pipe, Space


@dataclass(eq=False)
class Event:
    op: object
    thread: int
    accesses: list
    after: frozenset
    """What has finished before it starts: events of its own block, and (event, block) pairs."""
    flushed: object = None
    """For a flush of the scalar cache: a pointer into the line, or "all". "fence" awaits them."""


@dataclass
class Use:
    """An access by one block. Through the scalar cache it may start early and end late."""

    block: int
    event: Event
    access: object
    bytes: int
    writes: bool
    start: Event
    end: Event | None
    """None if it lasts until the kernel ends."""

    def precedes(self, other):
        known = other.start.after
        return (self.end, self.block) in known or (self.block == other.block and self.end in known)


def threads(thread):
    """PIPE_ALL stands for every pipe of its core."""
    core = MIXED[thread // THREADS_PER_CORE]
    return [core.thread(pipe) for pipe in PIPES] if pipe_of(thread) is Pipe.ALL else [thread]


class Recorder:
    """Records what a cluster issues. Its blocks share their order, but not their windows."""

    def __init__(self, finished):
        self.finished, self.events = finished, []
        self.waited = defaultdict(frozenset)

    def issue(self, bound, batch):
        event = Event(bound.op, bound.thread, [*bound.accesses], self.waited[bound.thread])
        self.events.append((event, batch.blocks.tolist()))

    def signal(self, thread):
        own = threads(thread)
        done = frozenset(event for event, _ in self.events if event.thread in own)
        return done.union(*(self.waited[each] for each in own))

    def either(self, choices):
        return frozenset.intersection(*(frozenset().union(*signals) for signals in choices))

    def wait(self, op, thread, id, signals):
        for each in threads(thread):
            self.waited[each] = self.waited[each].union(*signals)

    def barrier(self, op, thread):
        self.wait(op, thread, 0, [self.signal(thread)])

    def meet(self, op, thread, meeting, block):
        signals = [
            {(known, b) if isinstance(known, Event) else known for known in carried for b in blocks}
            for blocks, carried in meeting.signals
        ]
        self.wait(op, thread, 0, signals)

    def report(self, finding):
        raise finding.error

    def renew(self, tile, core):
        pass

    def flush(self, batch, pointer):
        thread = batch.core.thread(Pipe.S)
        event = Event(None, thread, [], self.waited[thread], pointer or "all")
        self.events.append((event, batch.blocks.tolist()))

    def poll(self, op, count, batch):
        pass

    def finish_flushes(self, batch):
        self.flush(batch, "fence")

    def finish(self, blocks):
        for block in blocks.tolist():
            self.finished[block] = [(e, batch.index(block)) for e, batch in self.events]

    def split(self):
        twin = Recorder(self.finished)
        twin.events, twin.waited = [*self.events], self.waited.copy()
        return twin


def bytes_of(access, position):
    """Those of the block at this position in its batch, as the bits of an integer."""
    if access.blocks is not None:
        at = access.start[access.blocks == position]
    else:
        at = np.array([access.start if isinstance(access.start, int) else access.start[position]])
    for count, stride in zip((*access.shape, access.size), (*access.strides, 1), strict=True):
        at = np.add.outer(at, np.arange(count) * stride).ravel()
    marks = np.zeros(at.max(initial=0) + 1, bool)
    marks[at] = True
    return int.from_bytes(np.packbits(marks, bitorder="little"), "little")


def chained(first, a, second, b):
    """Whether `second` uses exactly the large tile that `first` made, and a and b are on it."""

    def tile(access):
        t = access.tile
        return t and not access.scratch and (t.address, t.type.dtype, t.layout.strides, t.valid)

    if not tile(a) or tile(a) != tile(b):
        return False
    rows, cols = a.tile.valid
    if pipe_of(first.thread) is Pipe.M:
        return a.memory is Space.ACC and -(-rows // 16) * -(-cols // 16) >= CHAINED_FRACTALS
    return (
        pipe_of(first.thread) is Pipe.V
        and rows * cols * a.size >= CHAINED_BYTES
        and any(tile(t) == tile(a) and t.writes for t in first.accesses)
        and any(tile(t) == tile(a) and not t.writes for t in second.accesses)
    )


def line_of(thread, array, offset, position):
    return thread, array, int(offset if np.ndim(offset) == 0 else offset[position]) // LINE


def uses_of(block, events):
    fills, dirty, flushed = {}, defaultdict(list), defaultdict(list)
    for event, position in events:
        if event.flushed == "fence":
            for use in flushed.pop(event.thread, ()):
                use.end = event
            continue
        if event.flushed == "all":
            lines = [line for line in fills if line[0] == event.thread]
        else:
            lines = [line_of(event.thread, *event.flushed, position)] if event.flushed else []
        for line in lines:
            fills.pop(line, None)
            flushed[event.thread] += dirty.pop(line, ())
        for access in event.accesses:
            yield (
                use := Use(
                    block, event, access, bytes_of(access, position), access.writes, event, event
                )
            )
            if pipe_of(event.thread) is not Pipe.S or isinstance(access.memory, Space):
                continue
            line = line_of(event.thread, access.memory, access.start, position)
            fill = fills.setdefault(line, event)
            if access.writes:
                # The write-back restores the rest of the line, which is as if it had been read.
                whole = (1 << LINE) - 1 << line[-1] * LINE
                yield (rest := Use(block, event, access, whole, False, fill, None))
                use.end = None
                dirty[line] += use, rest
            else:
                use.start = fill


def races(program, arguments, blocks):
    """Every pair of ops that races."""
    finished, by_memory, found = {}, defaultdict(list), set()
    launch = Launch(bind_arguments(program.function, arguments, blocks), blocks)
    Interpreter(program).run(launch, lambda: Recorder(finished))
    for block, events in finished.items():
        for use in uses_of(block, events):
            memory = use.access.memory
            by_memory[
                (memory, use.access.owner, block) if isinstance(memory, Space) else memory
            ].append(use)
    for a, b in itertools.chain(*(itertools.combinations(uses, 2) for uses in by_memory.values())):
        if not (a.bytes & b.bytes and (a.writes or b.writes)) or (
            a.access.atomic and b.access.atomic
        ):
            continue
        if a.precedes(b) or b.precedes(a):
            continue
        first, second = a.event, b.event
        if (a.block, first.thread) == (b.block, second.thread) and (
            first is second
            or pipe_of(first.thread) in program.target.in_order
            or chained(first, a.access, second, b.access)
        ):
            continue
        found.add(frozenset({first.op, second.op}))
    return found
