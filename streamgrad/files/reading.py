"""Events from files of any supported format, in batches and in bounded memory."""

from __future__ import annotations

import codecs
import functools
import os
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from streamgrad.codecs.forms import other_file_form
from streamgrad.codecs.json.names import paths_in
from streamgrad.codecs.wire import Encoded
from streamgrad.config import Files
from streamgrad.errors import DataError
from streamgrad.events.paths import flat_name
from streamgrad.events.request import FieldRequest, fold
from streamgrad.files.batches import FileBatch, Table
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.dumps.signatures import is_kcat_dump, is_recording
from streamgrad.files.folders import expand_paths, partition_values, shared_folder
from streamgrad.files.opening import STDIN, ByteStream, open_stream
from streamgrad.files.partition_columns import with_constants
from streamgrad.files.python_events import as_values

MAX_BATCH_ROWS = 20_000

_JSON_START = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{\]])')
_JSON_NAME = re.compile(r"\.(?:json|jsonl|ndjson)(?:\.gz|\.zstd?)?$", re.IGNORECASE)
_ROWS_TO_SHOW_NAMES = 100


class NoRows(DataError):
    pass


def read_files(
    paths: Sequence[str], options: Files, request: FieldRequest | None = None
) -> Iterator[FileBatch]:
    """Read the events of each file in turn. A path may be a glob, a folder or -.

    Tables give only the wanted fields, under those spellings. Local numbers and dates in
    delimited files are put in standard form.
    """
    return read_each(expand_paths(paths), options, request or FieldRequest(), shared_folder(paths))


def across_files(
    request: FieldRequest, fields: Collection[str], paths: Sequence[str], options: Files
) -> FieldRequest:
    """Let a file lack any of these fields, so long as another has it."""
    files = [path for path in expand_paths(paths) if os.path.isfile(path)]

    @functools.cache
    def names_in(path: str) -> set[str]:
        with (
            suppress(DataError),
            closing(read_each([path], options, FieldRequest(), "")) as batches,
        ):
            events = slice_of(next(batches).events, 0, _ROWS_TO_SHOW_NAMES)
            return set(map(fold, paths_in(as_values(events, as_decoded=True))))
        return set()

    @functools.cache
    def is_elsewhere(field: str) -> bool:
        names = {fold(field), fold(flat_name(field, request.row_path))}
        return field in fields and any(names & names_in(path) for path in reversed(files))

    return replace(request, is_elsewhere=is_elsewhere) if files[1:] else request


def read_each(
    paths: Sequence[str], options: Files, request: FieldRequest, top: str, sampling: bool = False
) -> Generator[FileBatch, None, None]:
    """Of files by their own paths. Folders down to `top` give only columns that are asked for."""
    sizes = [os.path.getsize(p) if p != STDIN and os.path.isfile(p) else 0 for p in paths]
    total_bytes = sum(sizes) if all(sizes) else 0
    bytes_before = 0
    found_events = False
    for path, size in zip(paths, sizes, strict=True):
        with open_stream(path, sampling=sampling, is_live=request.is_live) as (stored, content):
            first_row = 0
            constants, own = _partition_columns(path, request, top)
            for events, share in _read_stream(content, options, own):
                events = with_constants(events, constants)
                done = min(stored.bytes_read, size) if share is None else share * size
                fraction = (bytes_before + done) / total_bytes if total_bytes else None
                for start in range(0, len(events), MAX_BATCH_ROWS):
                    part = slice_of(events, start, MAX_BATCH_ROWS)
                    yield FileBatch(part, stored.name, first_row, fraction)
                    first_row += len(part)
                    found_events = True
        bytes_before += size
    if not found_events:
        others = f", nor have the other {len(paths) - 1} file(s)" if paths[1:] else ""
        raise NoRows(f"{stored.name} has no rows{others}")


def _partition_columns(
    path: str, request: FieldRequest, top: str
) -> tuple[dict[str, str], FieldRequest]:
    """The wanted columns that the path gives, and what is then wanted of the file."""
    if request.fields is None:
        return partition_values(path, top), request
    values = {fold(name): value for name, value in partition_values(path).items()}
    constants = {field: values[fold(field)] for field in request.fields if fold(field) in values}
    return constants, replace(request, optional={*request.optional, *constants})


def _read_stream(
    stream: ByteStream, options: Files, request: FieldRequest
) -> Iterator[tuple[Table | Encoded, float | None]]:
    """Tell the format from the content. A batch may come with the share of the file read."""
    if stream.peek(3) == codecs.BOM_UTF8:
        stream.read(3)
    head = stream.peek(4096)
    if form := other_file_form(head):
        raise DataError(f"{stream.name} is {form}")

    if is_recording(head) or is_kcat_dump(head):
        from streamgrad.files.dumps.reader import read_dump

        return read_dump(stream)
    if head.startswith(b"Obj\x01"):
        from streamgrad.files.avro_container import read_avro

        return ((events, None) for events in read_avro(stream))
    if head.startswith((b"PAR1\x15", b"PAR1\x00")):
        from streamgrad.files.arrow.parquet import read_parquet

        return read_parquet(stream, request)
    if not head:
        raise DataError(f"{stream.name} is empty")
    if b"\0" in head.partition(b"\n")[0] or head.count(b"\0") > 4 + len(head) // 100:
        raise DataError(f"{stream.name} is not UTF-8 text, Parquet or an Avro container")
    if _JSON_START.match(head) or _JSON_NAME.search(stream.name):
        from streamgrad.files.json_lines import read_json

        return ((Encoded(payloads, "json"), None) for payloads in read_json(stream))

    from streamgrad.files.csv.reader import read_delimited

    return ((batch, None) for batch in read_delimited(stream, options, request))


def slice_of(events: Table | Encoded, start: int, rows: int) -> Table | Encoded:
    if start == 0 and len(events) <= rows:
        return events
    if isinstance(events, Encoded):
        messages = events.messages and events.messages.part(start, start + rows)
        return Encoded(events.payloads[start : start + rows], *events.wire, messages)
    if isinstance(events, TextTable):
        return events.slice(start, rows)
    import pyarrow as pa

    # Copied, so that no column starts at an offset into its buffers.
    return pa.concat_batches([events.slice(start, rows)])
