"""When each message of a partition happened: by `label.time`, or else by Kafka's timestamp."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from confluent_kafka import Message

from streamgrad.config import Config
from streamgrad.events.cells import Payloads
from streamgrad.events.request import FieldRequest
from streamgrad.events.values.columns import numbers_in
from streamgrad.events.values.field_rules import readings_of
from streamgrad.jit import Array
from streamgrad.kafka.decoding import MessageDecoder

_STAMP_EVERY = 8  # messages; asking each one would take a tenth of a worker's time


class FieldReader:
    """Reads one field by itself."""

    def __init__(self, config: Config, field: str) -> None:
        self._decoder = MessageDecoder(
            config.require_source(),
            FieldRequest(fields=[field], optional=[field], row_path=config.label.row_path),
        )
        self._readings = readings_of([field], config.features)

    def read(
        self, payloads: Payloads, messages: Sequence[Message], as_times: bool = False
    ) -> Array:
        return numbers_in(self._readings, self._decoder.decode(payloads, messages), 0, as_times)


class EventTimes:
    def __init__(self, config: Config) -> None:
        self._field = FieldReader(config, config.label.time) if config.label.time else None

    def of(self, messages: Sequence[Message], payloads: Payloads) -> Array:
        """In milliseconds, or NaN."""
        if self._field:
            return self._field.read(payloads, messages, as_times=True)
        stamped = [*messages[:-1:_STAMP_EVERY], messages[-1]]
        stamps = [stamp if stamp > 0 else np.nan for _, stamp in map(Message.timestamp, stamped)]
        times = np.full(len(messages), np.nan)
        times[:-1:_STAMP_EVERY], times[-1] = stamps[:-1], stamps[-1]
        return times


def as_objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))
