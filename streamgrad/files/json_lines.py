"""JSON Lines, arrays of objects and pretty-printed objects, split into one payload an event."""

import codecs
import json
import re
from collections.abc import Iterator

from streamgrad.errors import DataError
from streamgrad.files.opening import CHUNK_BYTES, MAX_ROW_BYTES, ByteStream, check_utf8

_BETWEEN_OBJECTS = re.compile(r"[ \t\r\n,]*")


def read_json(stream: ByteStream) -> Iterator[list[bytes]]:
    first, _, rest = stream.peek(CHUNK_BYTES).lstrip().partition(b"\n")
    # The second line settles it when the first is damaged.
    by_line = not first.startswith(b"[") and (_is_json(first) or rest.startswith(b"{"))
    return _lines(stream) if by_line else _objects(stream)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _lines(stream: ByteStream) -> Iterator[list[bytes]]:
    pending, lines_before = b"", 0
    while fresh := stream.read(CHUNK_BYTES):
        whole, newline, pending = (pending + fresh).rpartition(b"\n")
        check_utf8(whole, stream.name, lines_before)
        lines = whole.split(b"\n") if newline else []
        lines_before += len(lines)
        yield list(filter(None, map(bytes.strip, lines)))
        if len(pending) > MAX_ROW_BYTES:
            raise DataError(
                f"{stream.name}, line {lines_before + 1:,}: "
                f"the event is over {MAX_ROW_BYTES >> 20} MiB"
            )
    if last := pending.strip():
        check_utf8(last, stream.name, lines_before)
        if not _is_json(last):
            raise DataError(
                f"{stream.name}, line {lines_before + 1:,}: the last line is not whole JSON; "
                "the file may be cut short"
            )
        yield [last]


def _objects(stream: ByteStream) -> Iterator[list[bytes]]:
    """Split objects that span lines or share one, whether or not an array encloses them."""
    utf8 = codecs.getincrementaldecoder("utf-8")()
    parser = json.JSONDecoder(parse_int=str, parse_float=str)  # only the extent is needed
    text, lines_before, in_array = "", 0, False

    def fault(offset: int, cause: str) -> DataError:
        line = lines_before + text.count("\n", 0, offset) + 1
        return DataError(f"{stream.name}, line {line:,}: {cause}")

    while True:
        fresh = stream.read(CHUNK_BYTES)
        try:
            text += utf8.decode(fresh, final=not fresh)
        except UnicodeDecodeError as error:
            check_utf8(error.object, stream.name, lines_before + text.count("\n"))
            raise
        payloads, at = [], 0
        while (gap := _BETWEEN_OBJECTS.match(text, at)) and (at := gap.end()) < len(text):
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            if text[at] != "{":
                raise fault(at, f"each event must be a JSON object, not {text[at : at + 20]!r}")
            try:
                _, end = parser.raw_decode(text, at)
            except RecursionError:
                raise fault(at, "the JSON is nested too deeply") from None
            except json.JSONDecodeError as error:
                # No token spans lines, so more text can only mend a fault on the last line.
                if not fresh or "\n" in text[error.pos :]:
                    raise fault(error.pos, f"the JSON is cut or invalid: {error.msg}") from None
                if len(text) - at > MAX_ROW_BYTES:
                    cause = f"the event is invalid or over {MAX_ROW_BYTES >> 20} MiB"
                    raise fault(at, cause) from None
                break
            payloads.append(text[at:end].encode())
            at = end
        yield payloads
        lines_before += text.count("\n", 0, at)
        text = text[at:]
        if not fresh:
            if in_array:
                raise fault(0, "the array is never closed; the file may be cut short")
            return
