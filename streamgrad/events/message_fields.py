"""A Kafka message's key, timestamp and headers, as fields of its event."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.config.source import HEADER_PREFIX, KEY_FIELD, TIMESTAMP_FIELD, is_message_field
from streamgrad.events.cells import CELL, PADDING, TEXT, TIME, Cells, put_cell
from streamgrad.events.reasons import OK
from streamgrad.jit import Array, kernel

_ABSENT = -1


class MessageParts(NamedTuple):
    """Of some messages. A part that no field reads may be left empty."""

    keys: Sequence[bytes | None]
    timestamps: Sequence[int]  # in milliseconds
    headers: Sequence[Any]

    def part(self, start: int, stop: int) -> "MessageParts":
        return MessageParts(
            self.keys[start:stop], self.timestamps[start:stop], self.headers[start:stop]
        )


def message_fields(fields: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(fields) if is_message_field(name)}


def with_message_fields(cells: Cells, fields: dict[str, int], parts: MessageParts) -> Cells:
    """An event that has such a field itself keeps its own."""
    added, texts = np.zeros((len(cells.status), len(fields)), CELL), [cells.data.tobytes()]
    for column, (name, number) in zip(added.T, fields.items(), strict=True):
        column["field"] = number
        if name == TIMESTAMP_FIELD:
            column["kind"], column["value"] = TIME, 1000 * np.asarray(parts.timestamps)
            column["length"] = np.where(column["value"] > 0, 0, _ABSENT)
            continue
        header = name.removeprefix(HEADER_PREFIX)
        found = (
            parts.keys if name == KEY_FIELD else (dict(h or ()).get(header) for h in parts.headers)
        )
        values = [value or b"" for value in found]
        lengths = np.fromiter(map(len, values), np.int64, len(values))
        column["kind"], column["length"] = TEXT, np.where(lengths, lengths, _ABSENT)
        column["value"] = sum(map(len, texts)) + np.cumsum(lengths) - lengths
        texts.append(b"".join(values))
    joined = Cells(
        np.frombuffer(bytearray().join([*texts, PADDING]), np.uint8),
        np.empty(cells.bounds[-1] + added.size, CELL),
        np.zeros_like(cells.bounds),
        cells.status,
    )
    _append(cells, added, joined)
    return joined


@kernel
def _append(cells: Cells, added: Array, joined: Cells) -> None:
    count = 0
    for event in range(len(cells.status)):
        own = cells.cells[cells.bounds[event] : cells.bounds[event + 1]]
        for cell in own:
            joined.cells[count] = cell
            count += 1
        for new in added[event]:
            is_wanted = new["length"] != _ABSENT and cells.status[event] == OK
            for cell in own:
                is_wanted &= cell["field"] != new["field"]
            if is_wanted:
                put_cell(
                    joined.cells, count, new["field"], 0, new["kind"], new["value"], new["length"]
                )
                count += 1
        joined.bounds[event + 1] = count
