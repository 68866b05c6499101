"""Which accesses may be unfinished, as each pipe and each signal in flight sees it.

A vector clock would say the same of one run. Sets can be joined, and so speak for many.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain, product
from typing import NamedTuple

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.ops.cross_core import SyncAllOp
from ptoc.dialects.pto.ops.sync import BUFFER_IDS, SyncOp
from ptoc.dialects.pto.synchronisation import (
    BufferLock,
    CrossCoreCounter,
    Fence,
    Flag,
    Reach,
    Rendezvous,
    SyncKind,
)
from ptoc.passes.proof.accesses import Accesses, GlobalAccess, thread_of
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.model import (
    AwaitRoom,
    ExpectLowered,
    FlushStep,
    Model,
    Obstacle,
    ObstacleKind,
    Prime,
    Synchronise,
    Touch,
    ViewUse,
    unmatched,
)
from ptoc.passes.proof.terms import Atom, bits_of, symbols_of
from ptoc.target import CROSS_CORE_IDS, EVENT_IDS, MAX_CROSS_CORE_COUNT, PIPES, Pipe

_CACHED, _STALE, _DIRTY, _FLUSHED = _SETS = range(4)

_COUNTED_WAITS = 4


class Channel(NamedTuple):
    """The signals from one core that another has yet to wait for."""

    sender: int
    receiver: int
    counter: Hashable


class RaisedFlag(NamedTuple):
    source: Pipe
    taker: int
    """A thread."""
    id: int


class InFlight:
    """Each set holds the accesses that are not known to have finished."""

    __slots__ = "caches", "locks", "threads", "tokens"

    def __init__(
        self,
        threads: list[int],
        tokens: dict[Hashable, int],
        locks: dict[Hashable, int],
        caches: list[int],
    ) -> None:
        self.threads = threads
        self.tokens = tokens
        """For each flag that is up, lock that is held, and place taken in a channel."""
        self.locks = locks
        """For each lock that has been released."""
        self.caches = caches
        """For each core: the lines that it may hold, the writes that those may miss, the stores in
        them, and the stores that it has flushed since its last fence."""

    def copy(self) -> InFlight:
        return InFlight(
            self.threads.copy(), self.tokens.copy(), self.locks.copy(), self.caches.copy()
        )

    def update(self, change: Callable[[int], int], *, caches: bool = False) -> None:
        self.threads = [*map(change, self.threads)]
        self.tokens = {token: change(mask) for token, mask in self.tokens.items()}
        if self.locks:
            self.locks = {lock: change(mask) for lock, mask in self.locks.items()}
        if caches:
            self.caches = [*map(change, self.caches)]

    def join(self, other: InFlight) -> InFlight:
        """Both have the same tokens."""
        return InFlight(
            [a | b for a, b in zip(self.threads, other.threads, strict=True)],
            {token: mask | other.tokens[token] for token, mask in self.tokens.items()},
            {id: mask | other.locks[id] for id, mask in self.locks.items() if id in other.locks},
            [a | b for a, b in zip(self.caches, other.caches, strict=True)],
        )

    def covers(self, other: InFlight) -> bool:
        """Whether a join would change nothing."""
        pairs = chain(
            zip(self.threads + self.caches, other.threads + other.caches, strict=True),
            ((mask, other.tokens[token]) for token, mask in self.tokens.items()),
            ((mask, other.locks.get(id, -1)) for id, mask in self.locks.items()),
        )
        return not any(theirs & ~ours for ours, theirs in pairs)

    def sharpen(self) -> None:
        """Tells each flag what its taker knows, or a join could lose what only one of them did."""
        for token in self.tokens:
            if isinstance(token, RaisedFlag):
                self.tokens[token] &= self.threads[token.taker]

    def last_raised(self, rings: Mapping[Hashable, Hashable]) -> frozenset[Hashable]:
        """Of the flags of each ring that are up. Takes the ring of each flag."""
        return frozenset({rings[flag]: flag for flag in self.tokens if flag in rings}.values())

    def count(self, channel: Channel) -> int:
        return next(n for n in range(MAX_CROSS_CORE_COUNT + 1) if (channel, n) not in self.tokens)


class Rules:
    """Changes an `InFlight` as an instruction does. Raises Obstacle at a possible fault."""

    def __init__(self, model: Model) -> None:
        self._cores = model.cores
        self._target = model.target
        self.accesses = Accesses(model)
        self._origins = dict[Hashable, Synchronise]()
        """What last made each token, for reports."""
        self._senders = dict[tuple[int, Hashable], Sequence[int]]()
        """For a core's counter, the cores that must all signal it to count it up."""
        ops = (step.op for code in model.code for step in code)
        barriers = (op for op in ops if isinstance(op, SyncAllOp))
        self._reserved = {counter for op in barriers for counter in op.own_counters(model.target)}
        self._pipes = defaultdict[Channel, set[Pipe]](set)
        self._news = set[Channel]()
        self._waits = dict[Channel, int]()
        """The first of the bits that stand for a channel's latest waits."""

    def start(self) -> InFlight:
        return InFlight(
            [0] * len(PIPES) * len(self._cores), {}, {}, [0] * len(_SETS) * len(self._cores)
        )

    def finish(self, pending: InFlight) -> None:
        for token in pending.tokens:
            raise unmatched("may be left unmatched when the kernel returns", self._origins[token])

    # Accesses.

    def touch(
        self, pending: InFlight, touch: Touch, views: Sequence[ViewUse], facts: Constraints
    ) -> None:
        accesses, thread = self.accesses, thread_of(touch.core, touch.pipe)
        uses, bits = accesses.on_chip(touch, thread, facts)
        unfinished = pending.threads[thread]
        if touch.pipe in self._target.in_order:
            unfinished &= ~accesses.by_thread[thread]
        if touch.is_half:
            unfinished &= ~accesses.halves[touch.op] | accesses.by_thread[thread]
        for site, writes, follows in uses if unfinished else ():
            conflicts = 0
            for other in site.neighbours:
                conflicts |= other.reads if writes else other.writes
            if (conflicts := conflicts & unfinished) and follows:
                conflicts &= ~accesses.feeding[follows]
            self._refuse(touch, bits_of(conflicts))
        for use in (use for use in views if not use.is_queued):
            bits |= self._touch_gm(pending, GlobalAccess(touch, thread, use), unfinished, facts)
        pending.update(bits.__or__)

    def _touch_gm(
        self, pending: InFlight, access: GlobalAccess, unfinished: int, facts: Constraints
    ) -> int:
        accesses, (touch, thread, use, _), caches = self.accesses, access, pending.caches
        own, bits = thread // len(PIPES) * len(_SETS), accesses.in_gm(access)
        others = [
            at for at in range(0, len(caches), len(_SETS)) if not (use.is_cached and at == own)
        ]
        for at in others:
            unfinished |= caches[at + _DIRTY] | caches[at + _FLUSHED]
        if use.is_cached and not use.is_fresh:
            unfinished |= caches[own + _STALE]
        conflicts = unfinished if use.writes else unfinished & accesses.gm_writes
        conflicts &= ~accesses.atomic if use.is_atomic else -1
        self._refuse(touch, accesses.meeting(conflicts, use.view, facts))
        for at in others if use.writes else ():
            if any(True for _ in accesses.meeting(caches[at + _CACHED], use.view, facts)):
                caches[at + _STALE] |= bits
        if use.is_cached:
            # A write-back restores the rest of its line, which a write clashes with as with a read.
            line = ViewUse(use.view.cache_line, writes=False, is_cached=True)
            missed = accesses.meeting(unfinished & accesses.gm_writes, line.view, facts)
            if use.writes:
                self._refuse(touch, missed)
            caches[own + _STALE] |= sum(1 << number for number in missed)
            caches[own + _CACHED] |= (held := accesses.in_gm(access._replace(use=line)))
            caches[own + _DIRTY] |= (bits | held) * use.writes
        return bits

    def _refuse(self, touch: Touch, conflicts: Iterable[int]) -> None:
        for number in conflicts:
            other = self.accesses.touches[number] or touch
            places = (term for each in (touch, other) for term in each.terms())
            message = f"on {touch.pipe} may not be ordered after an access on {other.pipe}"
            own = (self.accesses.by_thread[t] for t in self._threads(touch.core, Pipe.ALL))
            is_own = any(mask >> number & 1 for mask in own)
            kind = ObstacleKind.RACE_IN_CORE if is_own else ObstacleKind.RACE_BETWEEN_CORES
            message += "" if is_own else " of another core"
            raise Obstacle(kind, message, touch.op, other.op, symbols=symbols_of(places))

    def flush(self, pending: InFlight, core: int, flush: FlushStep, facts: Constraints) -> None:
        caches, own = pending.caches, core * len(_SETS)
        held = caches[own + _CACHED] | caches[own + _DIRTY]
        dropped = self.accesses.within_line(held, flush.line, facts) if flush.line else held
        caches[own + _FLUSHED] |= caches[own + _DIRTY] & dropped
        caches[own + _DIRTY] &= ~dropped
        caches[own + _CACHED] &= ~dropped
        caches[own + _STALE] *= bool(caches[own + _CACHED])

    def change(self, pending: InFlight, symbol: Atom, step: int) -> None:
        """`step` has been added to a symbol. 0 is any change."""
        if self.accesses.mentioning(symbol):
            pending.update(lambda mask: self.accesses.aged(mask, symbol, step), caches=True)

    # Within a core.

    def _threads(self, core: int, pipe: Pipe) -> Sequence[int]:
        return [thread_of(core, each) for each in (PIPES if pipe is Pipe.ALL else (pipe,))]

    def _signal(self, pending: InFlight, threads: Iterable[int]) -> int:
        return reduce(
            int.__and__, (pending.threads[t] & ~self.accesses.by_thread[t] for t in threads)
        )

    def _learn(self, pending: InFlight, threads: Iterable[int], signal: int) -> None:
        for thread in threads:
            pending.threads[thread] &= signal

    def expect_lowered(self, pending: InFlight, core: int, check: ExpectLowered) -> None:
        for token in (RaisedFlag(source, thread_of(core, to), 0) for source, to in check.flags):
            if token in pending.tokens:
                raise unmatched("sets a flag inside that may be up", check, self._origins[token])

    def synchronise(self, pending: InFlight, core: int, sync: Synchronise, id: int) -> None:
        threads = self._threads(core, sync.pipe)
        if isinstance(sync.op, SyncOp) and sync.op.finishes_flushes:
            flushed = core * len(_SETS) + _FLUSHED
            pending.update(pending.caches[flushed].__or__)  # From here on, like any access on S.
            pending.caches[flushed] = 0
        match resource := sync.resource:
            case Flag(source, to) if Pipe.ALL not in (source, to) and {source, to} != {Pipe.S}:
                _check_id(sync, id, EVENT_IDS)
                token = RaisedFlag(source, thread_of(core, to), id)
                if sync.kind is SyncKind.SIGNAL:
                    self._give(pending, token, self._signal(pending, threads), sync)
                else:
                    self._learn(pending, threads, _take(pending, token, sync))
            case BufferLock():
                _check_id(sync, id, BUFFER_IDS)
                self._lock(pending, core, sync, id, resource.is_deferred)
            case Fence():
                drained = (thread_of(core, pipe) for pipe in resource.drained)
                self._learn(pending, threads, self._signal(pending, drained))
            case CrossCoreCounter() | Rendezvous() if sync.kind is SyncKind.SIGNAL:
                self._send(pending, core, sync, id)
            case CrossCoreCounter() | Rendezvous():
                self._receive(pending, core, sync, id)
            case None if sync.kind is SyncKind.BARRIER and sync.pipe is not Pipe.S:
                self._learn(pending, threads, self._signal(pending, threads))
            case _:
                raise Obstacle(
                    ObstacleKind.UNSUPPORTED,
                    "is not a synchronisation that the verifier knows",
                    sync.op,
                )

    def _give(self, pending: InFlight, token: Hashable, signal: int, sync: Synchronise) -> None:
        if token in pending.tokens:
            raise unmatched("may run twice with no match between", sync, self._origins[token])
        pending.tokens[token], self._origins[token] = signal, sync

    def _lock(self, pending: InFlight, core: int, sync: Synchronise, id: int, defers: bool) -> None:
        thread, lock = thread_of(core, sync.pipe), (core, id)
        if sync.kind is SyncKind.WAIT:
            self._give(pending, (BufferLock, thread, id), -1, sync)
            self._learn(pending, [thread] * (not defers), pending.locks.get(lock, -1))
            return
        _take(pending, (BufferLock, thread, id), sync)
        others = self._threads(core, Pipe.ALL) if defers else ()
        holders = [
            thread,
            *(other for other in others if (BufferLock, other, id) in pending.tokens),
        ]
        pending.locks[lock] = pending.locks.get(lock, -1) & self._signal(pending, holders)

    # Between cores.

    def channels(self, core: int, sync: Synchronise, id: int) -> Sequence[Channel]:
        """Those that a signal goes down, or that a wait takes from. Empty if there are none yet."""
        own, resource = self._cores[core], sync.resource
        if isinstance(resource, Rendezvous):
            peers = [other.number for other in self._cores if other.kind in resource.kinds]
            ends = [
                (core, peer) if sync.kind is SyncKind.SIGNAL else (peer, core) for peer in peers
            ]
            return [Channel(*pair, resource) for pair in ends]
        assert isinstance(resource, CrossCoreCounter)
        reach, is_cube = resource.on(self._target), own.kind is KernelKind.CUBE
        _check_id(sync, id, CROSS_CORE_IDS * (1 + (reach is Reach.DIRECT and is_cube)))
        if (reach is Reach.DIRECT, id % CROSS_CORE_IDS) in self._reserved:
            raise unmatched(f"shares cross-core flag {id} with a hard pto.syncall", sync)
        if reach is Reach.DIRECT:
            peer = 1 + id // CROSS_CORE_IDS if is_cube else 0
            pair = (core, peer) if sync.kind is SyncKind.SIGNAL else (peer, core)
            return [Channel(*pair, (reach, id % CROSS_CORE_IDS))]
        # Which of its counters a wait takes from is for the signals to say.
        if sync.kind is SyncKind.WAIT:
            return [Channel(sender, core, id) for sender in self._senders.get((core, id), ())]
        alike = [other.number for other in self._cores if other.kind is own.kind]
        crosses = reach is Reach.BLOCK or (reach is Reach.VECTOR_PAIR and is_cube)
        receivers = [c.number for c in self._cores if (c.number in alike) != crosses]
        for receiver in receivers:
            if self._senders.setdefault((receiver, id), alike) != alike:
                raise unmatched(f"shares cross-core flag {id} with a signal of another mode", sync)
        return [Channel(core, receiver, id) for receiver in receivers]

    def is_blocked(self, pending: InFlight, core: int, sync: Synchronise, id: int) -> bool:
        channels = self.channels(core, sync, id)
        return not channels or any((channel, 0) not in pending.tokens for channel in channels)

    def is_full(self, pending: InFlight, core: int, room: AwaitRoom) -> bool:
        channels = self.channels(core, room.signal, room.signal.id.constant)
        return any((channel, room.entries) in pending.tokens for channel in channels)

    def prime(self, pending: InFlight, core: int, prime: Prime) -> None:
        wait = prime.wait
        known = reduce(int.__or__, (pending.threads[t] for t in self._stalled(core, wait)))
        for channel, n in product(self.channels(core, wait, wait.id.constant), range(prime.count)):
            self._give(pending, (channel, n), known, wait)

    def widen(self, pending: InFlight) -> None:
        """A set that has missed some of a channel's waits may as well have missed them all."""
        if oldest := sum(1 << first + _COUNTED_WAITS for first in self._waits.values()):
            older = (1 << MAX_CROSS_CORE_COUNT - _COUNTED_WAITS) - 1
            pending.update(lambda mask: mask | (mask & oldest) * older)

    def receivers(self, pending: InFlight) -> set[int]:
        """The cores that have signals to take, other than credits."""
        return {c.receiver for c in self._news if (c, 0) in pending.tokens}

    def _latest_waits(self, channel: Channel, thread: int = -1) -> int:
        if channel not in self._waits:
            self._waits[channel] = self.accesses.reserve(None, thread, MAX_CROSS_CORE_COUNT)
        return (1 << MAX_CROSS_CORE_COUNT) - 1 << self._waits[channel]

    def _send(self, pending: InFlight, core: int, sync: Synchronise, id: int) -> None:
        signal = self._signal(pending, self._threads(core, sync.pipe))
        is_for_all = sync.resource == CrossCoreCounter(Reach.CHIP)
        if len(self._cores) == 1 and not (is_for_all or isinstance(sync.resource, Rendezvous)):
            raise unmatched("signals a core that the block does not have", sync)
        for channel in self.channels(core, sync, id):
            count = pending.count(channel)
            if not sync.is_queued:
                # A wait that this pipe does not know of may in truth be yet to come.
                unmet = count + (signal & self._latest_waits(channel)).bit_count()
                self._check_count(channel, sync, unmet)
            self._news.update([] if sync.is_credit else [channel])
            self._give(pending, (channel, count), signal, sync)

    def _check_count(self, channel: Channel, sync: Synchronise, unmet: int) -> None:
        self._pipes[channel].add(sync.pipe)
        if unmet and len(self._pipes[channel]) > 1:
            raise unmatched("may overtake a signal from another pipe on its counter", sync)
        if unmet >= MAX_CROSS_CORE_COUNT:
            raise unmatched("may overflow its counter", sync)

    def _stalled(self, core: int, wait: Synchronise) -> Sequence[int]:
        return self._threads(core, Pipe.ALL if self._target.waits_stall_core else wait.pipe)

    def _receive(self, pending: InFlight, core: int, sync: Synchronise, id: int) -> None:
        threads = self._stalled(core, sync)
        for channel in self.channels(core, sync, id):
            count, tokens = pending.count(channel), pending.tokens
            self._learn(pending, threads, tokens[channel, 0])
            tokens.update({(channel, n - 1): tokens[channel, n] for n in range(1, count)})
            del tokens[channel, count - 1]
            if sync.is_queued:
                continue
            waits = self._latest_waits(channel)
            newest = waits & -waits
            pending.update(lambda m, w=waits, new=newest: m & ~w | (m & w) << 1 & w | new)
            self._learn(pending, threads, ~waits)


def _take(pending: InFlight, token: Hashable, sync: Synchronise) -> int:
    if token not in pending.tokens:
        raise unmatched("may run with nothing before it to match", sync)
    return pending.tokens.pop(token)


def _check_id(sync: Synchronise, id: int, count: int) -> None:
    if not 0 <= id < count:
        raise unmatched(f"may be given id {id}", sync)
