"""Python's dicts, and tables of pandas, polars or Arrow, as streams of events."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.codecs.payloads import decode_slices
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventSlice, EventStream, in_slices

if TYPE_CHECKING:
    import pyarrow as pa


_ROWS_A_BATCH = 20_000  # which are copied apart, so that no whole column is


def stream_of(events: Any) -> EventStream:
    if isinstance(events, EventStream):
        return events
    table = as_table(events)
    return DictStream(events) if table is None else TableStream(table)


class DictStream(EventStream):
    name = "the events"

    def __init__(self, events: Iterable[Mapping[str, Any]]) -> None:
        self._payloads = as_json(events)

    @classmethod
    def of_json(cls, payloads: list[bytes]) -> "DictStream":
        (stream := cls(()))._payloads = payloads
        return stream

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        decoder = _decoder_of(request.tree, request.checks_names)
        return in_slices(self.name, 0, decode_slices(decoder, self._payloads), self._payloads)


class TableStream(EventStream):
    name = "the table"

    def __init__(self, table: "pa.Table") -> None:
        self._table = table

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        import pyarrow as pa

        from streamgrad.files.arrow.columns import decode_columns, require_columns

        require_columns(self._table.schema, request.tree)
        parts = (
            decode_columns(pa.concat_batches([batch]), request.tree)
            for batch in self._table.to_batches(_ROWS_A_BATCH)
        )
        return in_slices(self.name, 0, chain.from_iterable(parts))


_decoder_of = lru_cache(16)(JsonDecoder)  # making one takes as long as decoding many events


def _is_pandas(events: Any) -> bool:
    return hasattr(events, "iterrows")


def as_json(events: Any) -> list[bytes]:
    if _is_pandas(events):
        return encode_json(events.to_dict("records"))
    if hasattr(events, "__arrow_c_stream__"):
        import pyarrow as pa

        return encode_json(pa.table(events).to_pylist(maps_as_pydicts="lossy"))
    return encode_json(events)


def as_table(events: Any) -> "pa.Table | None":
    """None for dicts, and for a pandas frame whose columns mix types."""
    if not (_is_pandas(events) or hasattr(events, "__arrow_c_stream__")):
        return None
    import pyarrow as pa

    try:
        table = pa.table(events)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    for at, column in enumerate(table.schema):  # Arrow cannot decode polars' categories as they are
        if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
            plain = pa.dictionary(column.type.index_type, pa.large_string())
            table = table.set_column(at, column.name, table.column(at).cast(plain))
    return table
