"""Files of Kafka messages: our recordings, and kcat's dumps."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from streamgrad.codecs.wire import JSON, Encoded, Wire, with_frames
from streamgrad.errors import DataError
from streamgrad.events.message_fields import MessageParts
from streamgrad.files.dumps.kcat import read_kcat
from streamgrad.files.dumps.messages import Messages
from streamgrad.files.dumps.recording import Recording
from streamgrad.files.dumps.signatures import is_kcat_dump, is_recording
from streamgrad.files.opening import ByteStream, seekable


class Dump(NamedTuple):
    messages: Iterator[Messages]
    # What only a recording tells:
    wire: Wire | None = None
    topics: Mapping[str, int] | None = None  # and how many partitions each has
    events: int | None = None


@contextmanager
def open_dump(stream: ByteStream) -> Iterator[Dump]:
    head = stream.peek(4096)
    if is_kcat_dump(head):
        yield Dump(read_kcat(stream))
        return
    if not is_recording(head):
        raise DataError(
            f"{stream.name} is neither a whole recording nor a `kcat -J` dump; "
            "`streamgrad produce` publishes data files"
        )
    with seekable(stream) as file:
        recording = Recording(file, stream.name)
        yield Dump(recording.messages(), recording.wire, recording.topics, recording.events)


def read_dump(stream: ByteStream) -> Iterator[tuple[Encoded, float | None]]:
    """The messages' values as events, with the share of them that has been read."""
    with open_dump(stream) as dump:
        wire, done = dump.wire or JSON, 0
        for messages in dump.messages:
            payloads, done = messages.values.tolist(), done + messages.size
            if wire.framing == "confluent" and any(messages.headers):
                payloads = with_frames(payloads, messages.headers.tolist())
            parts = MessageParts(
                messages.keys.tolist(), messages.timestamps.tolist(), messages.headers.tolist()
            )
            yield Encoded(payloads, *wire, parts), done / dump.events if dump.events else None
