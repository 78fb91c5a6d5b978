"""Notices when decisions and outcomes with the same key would not share a partition."""

import math
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from streamgrad.consumers.join.window import Record

_MASK = 0xFFFFFFFF
_MURMUR_FACTOR = 0x5BD1E995
_SAMPLE_KEYS = 1600  # of each topic, over all partitions
_EVIDENCE_BITS = 16  # before a partitioner's agreement counts as more than chance


def murmur2(key: bytes) -> int:
    """Java's hash of a key."""
    whole = len(key) // 4
    state = 0x9747B28C ^ len(key)
    for word in struct.unpack_from(f"<{whole}I", key):
        word = word * _MURMUR_FACTOR & _MASK
        state = (state * _MURMUR_FACTOR ^ (word ^ word >> 24) * _MURMUR_FACTOR) & _MASK
    if tail := key[4 * whole :]:
        state = (state ^ int.from_bytes(tail, "little")) * _MURMUR_FACTOR & _MASK
    state = (state ^ state >> 13) * _MURMUR_FACTOR & _MASK
    return int(state ^ state >> 15) & 0x7FFFFFFF


def fnv1a(key: bytes) -> int:
    """Sarama's hash of a key."""
    state = 0x811C9DC5
    for byte in key:
        state = (state ^ byte) * 0x01000193 & _MASK
    return abs(state - (state >> 31 << 32))


# By librdkafka's names for them.
PARTITIONERS: dict[str, Callable[[bytes], int]] = {
    "murmur2_random": murmur2,
    "consistent_random": zlib.crc32,
    "fnv1a_random": fnv1a,
}


def is_widespread(faults: int, cases: int) -> bool:
    """Whether faults are a producer's habit, not a few strays."""
    return faults >= 3 and 4 * faults > cases


class KeySample:
    """The first keys of each partition, slowly replaced by newer ones."""

    def __init__(self, topic: str, partitions: int) -> None:
        self.topic, self.partitions = topic, partitions
        self._each = max(_SAMPLE_KEYS // partitions, 20)
        # The partitioners that would put a key where it is. A record with none is under its offset.
        self.keys: dict[int, dict[bytes | int, set[str]]] = defaultdict(dict)

    def add(self, partition: int, records: Iterable[Record]) -> None:
        keys = self.keys[partition]
        for offset, _, key, _ in islice(records, max(self._each - len(keys), 1)):
            keys[key or offset] = {
                name
                for name, hash_of in PARTITIONERS.items()
                if key and hash_of(key) % self.partitions == partition
            }
        if len(keys) > self._each:
            del keys[next(iter(keys))]

    def fits(self) -> Sequence[set[str]]:
        return [names for keys in self.keys.values() for names in keys.values()]

    def places(self) -> dict[bytes | int, int]:
        return {key: partition for partition, keys in self.keys.items() for key in keys}

    def partitioner(self) -> str | None:
        fits = self.fits()
        if len(fits) * math.log2(self.partitions) >= _EVIDENCE_BITS:
            for name in PARTITIONERS:
                if sum(name in names for names in fits) >= 0.95 * len(fits):
                    return name
        return None


def find_mismatch(decisions: KeySample, outcomes: KeySample) -> str | None:
    """Why outcomes cannot meet their decisions, if that is so."""
    ours, theirs = decisions.places(), outcomes.places()
    if is_widespread(sum(type(key) is int for key in theirs), len(theirs)):
        return f"records of {outcomes.topic} have no key; key each by its decision's id"
    differ = f"{decisions.topic} and {outcomes.topic} are partitioned differently"
    for known, other in ((decisions, outcomes), (outcomes, decisions)):
        name, fits = known.partitioner(), other.fits()
        if name and is_widespread(sum(name not in names for names in fits), len(fits)):
            return f'{differ}; have the producers of {other.topic} use the partitioner "{name}"'
    both = [key for key in theirs if type(key) is bytes and key in ours]
    if is_widespread(sum(ours[key] != theirs[key] for key in both), len(both)):
        return f"{differ}; have all their producers use the same partitioner"
    return None
