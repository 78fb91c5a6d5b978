"""Events from files of any supported format, in batches and in bounded memory."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

from streamgrad.config import Files
from streamgrad.errors import DataError
from streamgrad.formats.batches import Encoded, FileBatch, Table
from streamgrad.formats.signatures import is_kcat_dump, is_recording
from streamgrad.formats.streams import STDIN, Stream, expand_paths, open_stream
from streamgrad.formats.text_table import TextTable
from streamgrad.formats.wanted import Wanted

MAX_BATCH_ROWS = 20_000

_JSON_START = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{\]])')
_JSON_NAME = re.compile(r"\.(?:json|jsonl|ndjson)(?:\.gz|\.zstd?)?$", re.IGNORECASE)
_UNREADABLE = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "is a workbook or a zip archive; save it as CSV, or unzip it",
    (b"\xd0\xcf\x11\xe0",): "is an Excel workbook; save it as CSV",
    (b"\xfd7zXZ", b"BZh91AY"): "is compressed with xz or bzip2; unpack it, or use gzip or zstd",
}


def read_files(
    paths: Sequence[str],
    options: Files,
    fields: Sequence[str] | None = None,
    *,
    optional: Collection[str] = (),
    verbatim: Collection[str] = (),
) -> Iterator[FileBatch]:
    """Read the events of each file in turn. A path may be a glob, or - for standard input.

    Tables give only `fields`, under those spellings, and must have all but the `optional` ones.
    Numbers and dates in delimited files are put in standard form, except in `verbatim` fields.
    """
    wanted = Wanted(fields=fields, optional=optional, verbatim=verbatim)
    return _read(expand_paths(paths), options, wanted, sampling=False)


def sample_events(
    paths: Sequence[str], options: Files, limit: int = 10_000
) -> list[dict[str, Any]]:
    """The first events, as dicts. Standard input can still be read from its start afterwards."""
    events: list[dict[str, Any]] = []
    batch = None
    with closing(_read(expand_paths(paths), options, Wanted(), sampling=True)) as batches:
        for batch in batches:
            try:
                values = as_values(_slice(batch.events, 0, limit - len(events)))
                events += [value for value in values if isinstance(value, dict)]
            except (ValueError, ArithmeticError) as error:
                raise DataError(f"{batch.place(0)} or later: unreadable value: {error}") from None
            if len(events) >= limit or (not events and batch.first_row >= limit):
                break
    if batch is not None and not events:
        raise DataError(f"{batch.path}: no event is a valid JSON object or Avro record")
    return events


def _read(
    paths: Sequence[str], options: Files, wanted: Wanted, sampling: bool
) -> Generator[FileBatch, None, None]:
    sizes = [os.path.getsize(p) if p != STDIN and os.path.isfile(p) else 0 for p in paths]
    total_bytes = sum(sizes) if all(sizes) else 0
    bytes_before = 0
    found_events = False
    for path, size in zip(paths, sizes, strict=True):
        with open_stream(path, sampling=sampling) as (stored, content):
            first_row = 0
            for events, share in _read_stream(content, options, wanted):
                done = min(stored.bytes_read, size) if share is None else share * size
                fraction = (bytes_before + done) / total_bytes if total_bytes else None
                for start in range(0, len(events), MAX_BATCH_ROWS):
                    part = _slice(events, start, MAX_BATCH_ROWS)
                    yield FileBatch(part, stored.name, first_row, fraction)
                    first_row += len(part)
                    found_events = True
        bytes_before += size
    if not found_events:
        others = f", nor have the other {len(paths) - 1} file(s)" if paths[1:] else ""
        raise DataError(f"{stored.name} has no rows{others}")


def _read_stream(
    stream: Stream, options: Files, wanted: Wanted
) -> Iterator[tuple[Table | Encoded, float | None]]:
    """Tell the format from the content. A batch may come with the share of the file read."""
    if stream.peek(3) == codecs.BOM_UTF8:
        stream.read(3)
    head = stream.peek(4096)
    for signatures, complaint in _UNREADABLE.items():
        if head.startswith(signatures):
            raise DataError(f"{stream.name} {complaint}")

    if is_recording(head) or is_kcat_dump(head):
        from streamgrad.formats.dumps import read_dump

        return read_dump(stream)
    if head.startswith(b"Obj\x01"):
        from streamgrad.formats.avro_files import read_avro

        return ((events, None) for events in read_avro(stream))
    if head.startswith((b"PAR1\x15", b"PAR1\x00")):
        from streamgrad.formats.parquet_files import read_parquet

        return read_parquet(stream, wanted)
    if not head:
        raise DataError(f"{stream.name} is empty")
    if b"\0" in head.partition(b"\n")[0] or head.count(b"\0") > 4 + len(head) // 100:
        raise DataError(f"{stream.name} is not UTF-8 text, Parquet or an Avro container")
    if _JSON_START.match(head) or _JSON_NAME.search(stream.name):
        from streamgrad.formats.json_files import read_json

        return ((Encoded(payloads, "json"), None) for payloads in read_json(stream))

    from streamgrad.formats.delimited import read_delimited

    return ((batch, None) for batch in read_delimited(stream, options, wanted))


def _slice(events: Table | Encoded, start: int, rows: int) -> Table | Encoded:
    if start == 0 and len(events) <= rows:
        return events
    if isinstance(events, Encoded):
        return Encoded(events.payloads[start : start + rows], *events.wire)
    if isinstance(events, TextTable):
        return events.slice(start, rows)
    import pyarrow as pa

    # Copied, so that no column starts at an offset into its buffers.
    return pa.concat_batches([events.slice(start, rows)])


def as_values(events: Table | Encoded) -> list[Any]:
    """A Python value an event; None for one that is damaged."""
    if isinstance(events, TextTable):
        return events.to_pylist()
    if not isinstance(events, Encoded):
        from streamgrad.formats.columns import python_rows

        return python_rows(events)
    from streamgrad.formats.framing import python_values

    return python_values(events.payloads, events.wire)
