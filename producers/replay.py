"""Publishes a recording, or a kcat dump."""

import sys
import time
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamgrad.codecs.formats import open_registry
from streamgrad.codecs.wire import (
    ID_HEADER,
    UnusableSchema,
    frame_of,
    header_frame,
    is_registry_frame,
)
from streamgrad.config import Config
from streamgrad.errors import ConfigError, DataError
from streamgrad.events.stream import OnProgress
from streamgrad.files.dumps.messages import NO_TIMESTAMP, Messages
from streamgrad.files.dumps.reader import Dump, open_dump
from streamgrad.files.folders import expand_paths
from streamgrad.files.opening import open_stream
from streamgrad.kafka.cluster import Cluster
from streamgrad.producers.publisher import PACING_STEP_S, Publisher

# Retention goes by the messages' own timestamps, so it would soon delete an old recording.
_KEEP_FOR_EVER = {"retention.ms": "-1"}
_MESSAGES_A_TURN = 64


class Replay(NamedTuple):
    partitions: int | None = None
    rate: float | None = None  # events a second
    speed: float | None = None  # as a multiple of the recording's own pace
    keeps_timestamps: bool = True


def replay(config: Config, path: str, how: Replay, on_progress: OnProgress | None = None) -> int:
    """Give the number of events published."""
    path, *others = expand_paths([path])
    if others:
        raise DataError(f"{len(others) + 1} files match; replay takes one at a time")
    with open_stream(path) as (_, stream), open_dump(stream) as dump:
        if dump.wire and dump.wire.format != config.require_source().format:
            raise ConfigError(
                f"{stream.name} holds {dump.wire.format} events, but source.format differs; "
                "change it, or convert them with `streamgrad produce`"
            )
        targets = _targets(config, dump, how)
        # Messages are sent by topic and partition. Only their timestamps can undo that.
        is_undone = how.keeps_timestamps and len({t.publisher for t in targets}) == len(targets)
        published, step = 0, sys.maxsize if is_undone else _MESSAGES_A_TURN
        try:
            for messages in _paced(dump.messages, how.speed) if how.speed else dump.messages:
                for start in range(0, messages.size, step):
                    for part in _by_topic(messages.take(slice(start, start + step)), len(targets)):
                        targets[part.topics[0]].publish(part)
                published += messages.size
                if on_progress:
                    on_progress(messages.size, published / dump.events if dump.events else None)
        except DataError as error:
            so_far = f"Only the first {published:,} were" if published else "Nothing was"
            raise DataError(f"{error}\n{so_far} published.") from None
        finally:
            for target in targets:
                target.publisher.confirm()
        return published


class _Target:
    """Where the messages of one recorded topic go."""

    def __init__(
        self, config: Config, publisher: Publisher, dump: Dump, how: Replay, partitions: int | None
    ) -> None:
        self.publisher = publisher
        self._keeps_partitions = partitions == publisher.partitions
        self._is_flat_out = not (how.rate or how.speed)
        self._keeps_timestamps = how.keeps_timestamps
        self._new_frames = _new_frames(config, dump, publisher.topic)

    def publish(self, messages: Messages) -> None:
        if self._keeps_partitions and self._is_flat_out:  # the client batches these with less work
            messages = messages.take(np.argsort(messages.partitions, kind="stable"))
        values, headers = messages.values.tolist(), messages.headers.tolist()
        if self._new_frames:
            self._reframe(values, headers)
        self.publisher.publish(
            values,
            messages.keys.tolist(),
            partitions=messages.partitions.tolist() if self._keeps_partitions else None,
            # The client takes 0 for "now".
            timestamps=messages.timestamps.clip(0).tolist() if self._keeps_timestamps else None,
            headers=headers,
        )

    def _reframe(self, values: list[bytes | None], headers: list[list[tuple[str, bytes]]]) -> None:
        for at, (value, listed) in enumerate(zip(values, headers, strict=True)):
            if old := header_frame(listed):
                new = self._new_frames.get(frame := frame_of(old), frame) + old[len(frame) :]
                headers[at] = [(name, new if name == ID_HEADER else text) for name, text in listed]
            elif value and (old := frame_of(value)) in self._new_frames:
                values[at] = self._new_frames[old] + value[len(old) :]


def _targets(config: Config, dump: Dump, how: Replay) -> list[_Target]:
    """One for each recorded topic: the topic of the same name, or else the config's only one."""
    topics, cluster = config.require_source().topics, Cluster(config.kafka_properties())
    recorded: Mapping[str, int | None] = dump.topics or {"the dump": None}
    if len(topics) > 1 and (missing := set(recorded) - set(topics)):
        raise ConfigError(
            f"source.topic lists several topics, but not {min(missing)}; "
            "replay with a config that has it, or has one topic"
        )
    publishers: dict[str, Publisher] = {}
    targets = []
    for name, partitions in recorded.items():
        topic = name if len(topics) > 1 else topics[0]
        if topic not in publishers:
            settings = _KEEP_FOR_EVER if how.keeps_timestamps else {}
            if wanted := how.partitions or partitions:
                cluster.ensure_topic(topic, wanted, settings)
            pace = next(iter(publishers.values()), None)
            publishers[topic] = Publisher(
                config, cluster, how.partitions, how.rate, topic, settings, paced_with=pace
            )
        targets.append(_Target(config, publishers[topic], dump, how, partitions))
    return targets


def _new_frames(config: Config, dump: Dump, topic: str) -> dict[bytes, bytes]:
    """Register the schemas that the config's registry lacks, or knows by other ids."""
    if dump.wire is None or (registry := open_registry(config.require_source())) is None:
        return {}
    changed = {}
    for frame, schema in dump.wire.schemas.items():
        try:
            is_same = not is_registry_frame(frame) or registry.schema_of(frame) == schema
        except UnusableSchema:
            is_same = False
        if not is_same:
            changed[frame] = registry.register(topic, schema)
    return changed


def _by_topic(messages: Messages, topics: int) -> list[Messages]:
    if topics == 1:
        return [messages]
    return [messages.take(messages.topics == topic) for topic in np.unique(messages.topics)]


def _paced(batches: Iterator[Messages], speed: float) -> Iterator[Messages]:
    """Each message when as much time has passed since the first as had then, over `speed`."""
    began_s, first_ms, latest_s = time.monotonic(), None, 0.0
    for messages in batches:
        timed = messages.timestamps[messages.timestamps != NO_TIMESTAMP]
        if first_ms is None and len(timed):
            first_ms = timed[0]
        due_s = (messages.timestamps - (first_ms or 0)) / 1000 / speed
        due_s = np.maximum(np.maximum.accumulate(due_s), latest_s)
        latest_s = due_s[-1]
        cuts = np.flatnonzero(np.diff(due_s // PACING_STEP_S)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), messages.size]):
            time.sleep(max(began_s + due_s[start] - time.monotonic(), 0))
            yield messages.take(slice(start, stop))
