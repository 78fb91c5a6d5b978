"""The protocol's ports over lists. Every call is a point where the caller may pause or die."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.errors import Unavailable
from streamgrad.events.paths import FieldTree
from streamgrad.features.spec import Spec
from streamgrad.model.records import Partition
from streamgrad.protocol.ports import Batch, OutOfRange

TOPIC = "events"


@cache
def _decoder_of(fields):
    return JsonDecoder(FieldTree(fields))


class Killed(BaseException):
    pass


class Event(NamedTuple):
    kind: str  # "good", "bad", "tombstone", or "marker" for an offset that holds nothing
    payload: bytes | None = None
    slot: int = 0


@dataclass
class Stored:
    """One partition. What retention or a trim has deleted stays here, for the auditor."""

    items: list = field(default_factory=list)
    start: int = 0


class SimulatedLog:
    def __init__(self, world, name):
        self._world, self._name, self._offset = world, name, None

    @property
    def _stored(self):
        return self._world.logs[self._name]

    def append(self, messages):
        world, messages = self._world, list(messages)
        for sent, message in enumerate(messages):
            try:
                world.interrupt("mid-record" if sent else "write")
            except (Killed, Unavailable):
                if world.strikes("late write", 0.5):
                    world.late_writes.append((self._name, messages[sent:]))
                raise
            if world.strikes("damaged write", 0.01):
                message = message[:-9] + bytes(byte ^ 0x40 for byte in message[-9:])
            offset = world.write(self._name, message)
            if world.strikes("repeated write", 0.02):
                world.late_writes.append((self._name, messages[: sent + 1]))
        world.interrupt("unconfirmed write")
        return offset

    def seek(self, offset):
        self._offset = offset

    def read(self, timeout_s):
        world = self._world
        world.interrupt()
        stored = self._stored
        if not stored.start <= self._offset <= len(stored.items):
            world.happened[f"reader of {self._name} overtaken"] += 1
            raise OutOfRange
        stop = self._offset + (world.random.choice((1, 3, 100)) if world.is_rough else 100)
        read = list(enumerate(stored.items[self._offset : stop], self._offset))
        self._offset += len(read)
        return read

    def bounds(self):
        bounds = self._stored.start, len(self._stored.items)
        self._world.interrupt()
        return bounds

    def trim(self, before):
        self._world.interrupt()
        stored = self._stored
        stored.start = max(stored.start, min(before, len(stored.items)))


class SimulatedTopics:
    def __init__(self, world, may_lag=False):
        self._world, self._may_lag = world, may_lag

    def ids(self):
        world = self._world
        ids = list(world.incarnations)
        lags = self._may_lag and len(ids) > 1 and world.strikes("stale metadata", 0.3)
        world.interrupt()
        return {TOPIC: ids[-2 if lags else -1]}

    def partitions(self):
        return [Partition(TOPIC, number) for number in range(len(self._world.source))]

    def first_offsets(self, partitions):
        return self.start_offsets()

    def end_offsets(self, partitions):
        self._world.interrupt()
        return {p: len(self._world.source[p.number].items) for p in partitions}

    def start_offsets(self):
        self._world.interrupt()
        return {Partition(TOPIC, n): stored.start for n, stored in enumerate(self._world.source)}


class SimulatedSource:
    """A member that hears of a rebalance late, and reads its old partitions until then."""

    def __init__(self, world):
        self.assignment, self.generation = (), 0
        self.due_assignment, self._granted, self._whole = None, (), None
        self._world, self._offsets = world, {}
        self.decode_for(Spec.of(world.config))

    def decode_for(self, spec):
        self._decoder = _decoder_of(spec.fields)

    def read_from(self, offsets):
        self._offsets = dict(offsets)

    def report(self, frontier):
        pass

    def read_as_one(self, partitions):
        self._whole = partitions
        if self._due() != self.assignment:
            self._assign()

    def _due(self):
        if self._whole is None:
            return self._granted
        return tuple(self._whole) if self._whole[0] in self._granted else ()

    def _assign(self):
        self.assignment, self.generation, self._offsets = self._due(), self.generation + 1, {}

    def poll(self, timeout_s, horizon=None):
        world = self._world
        world.interrupt()
        if self.due_assignment is not None and not world.strikes("stale assignment", 0.3):
            self._granted, self.due_assignment = self.due_assignment, None
            self._assign()
        events, ends, starts, drained = [], {}, {}, True
        for partition, offset in self._offsets.items():
            stored = world.source[partition.number]
            if offset < stored.start:
                self._offsets[partition] = starts[partition] = stored.start
                drained = False
            elif offset <= len(stored.items):
                taken = stored.items[offset : offset + world.fetch_size()]
                owner = self.assignment.index(partition)
                events += [
                    (owner, at, event.payload)
                    for at, event in enumerate(taken, offset)
                    if event.kind != "marker"
                ]
                self._offsets[partition] = offset + len(taken)
                if offset + len(taken) == len(stored.items):
                    ends[partition] = len(stored.items)
                else:
                    drained = False
        owners, offsets, payloads = zip(*events, strict=True) if events else ((), (), ())
        cells = self._decoder.decode(payloads)
        owners, offsets = np.array(owners, np.int32), np.array(offsets, np.int64)
        return Batch(cells, owners, offsets, payloads, drained, ends, starts)


class SimulatedRejects:
    def __init__(self, world):
        self._world = world

    def deliver(self, rejects):
        for reject in rejects:
            self._world.interrupt("write")
            self._world.rejected.add((reject.partition, reject.offset, reject.payload))
