"""Dumps written by `kcat -J`: a JSON object for each message."""

import json
from collections.abc import Iterator
from typing import Any

from streamgrad.errors import DataError
from streamgrad.files.dumps.messages import NO_TIMESTAMP, Messages
from streamgrad.files.opening import CHUNK_BYTES, MAX_ROW_BYTES, ByteStream


def read_kcat(stream: ByteStream) -> Iterator[Messages]:
    """The messages in the dump's order, as if of one topic."""
    pending, lines_before = b"", 0
    while (fresh := stream.read(CHUNK_BYTES)) or pending:
        *lines, pending = (pending + (fresh or b"\n")).split(b"\n")
        rows = []
        for number, line in enumerate(lines, lines_before + 1):
            try:
                rows += [_row(line)] if line.strip() else []
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                raise DataError(
                    f"{stream.name}, line {number:,} is not a whole message as `kcat -J` writes it"
                ) from None
        lines_before += len(lines)
        if len(pending) > MAX_ROW_BYTES:
            raise DataError(
                f"{stream.name}, line {lines_before + 1:,} is over {MAX_ROW_BYTES >> 20} MiB"
            )
        if rows:
            yield Messages.of(*zip(*rows, strict=True))


def _row(line: bytes) -> tuple[Any, ...]:
    # kcat copies bytes that are not UTF-8 into its strings as they are.
    message = json.loads(line.decode(errors="surrogateescape"))
    numbers = message["partition"], message["offset"], message.get("ts", NO_TIMESTAMP)
    if not all(type(number) is int and -1 <= number < 2**62 for number in numbers):
        raise ValueError
    listed = message.get("headers") or ()
    pairs = listed.items() if type(listed) is dict else zip(listed[::2], listed[1::2], strict=True)
    headers = [(name.encode().decode(), _bytes(value)) for name, value in pairs]
    return 0, *numbers, _bytes(message.get("key")), headers or None, _bytes(message["payload"])


def _bytes(value: Any) -> bytes | None:
    """What kcat has decoded itself, as with `-s avro`, becomes JSON."""
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="surrogateescape")
