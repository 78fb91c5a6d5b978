"""Files as a stream of events, read ahead on a second thread."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.json.absent_fields import AbsentFields
from streamgrad.codecs.wire import Encoded
from streamgrad.config import Files
from streamgrad.events.cells import Cells
from streamgrad.events.read_ahead import read_ahead
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventSlice, EventStream, OnProgress, in_slices
from streamgrad.files.batches import FileBatch
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.date_order import DateCells
from streamgrad.files.decoding import FileDecoder
from streamgrad.files.opening import STDIN
from streamgrad.files.reading import across_files, read_files


class FileStream(EventStream):
    def __init__(
        self,
        paths: Sequence[str],
        options: Files | None = None,
        on_progress: OnProgress | None = None,
        is_live: bool = False,
    ) -> None:
        self._is_live = is_live
        self.paths, self.options, self.on_progress = paths, options or Files(), on_progress
        self.name, self.is_repeatable = ", ".join(map(str, paths[:1])), STDIN not in paths

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        request = replace(request, is_live=True) if self._is_live else request
        tree = request.tree
        request = across_files(request, tree.fields[: tree.features], self.paths, self.options)
        batches, decoder = read_files(self.paths, self.options, request), FileDecoder(request)
        absent = AbsentFields(tree, request.optional)
        dates_of = lru_cache(1)(
            lambda _: DateCells(tree.fields, request.date_orders, self.options.date_order)
        )

        def decoded(batch: FileBatch) -> tuple[FileBatch, Iterable[Cells]]:
            # Cells of text take less time to make than to fetch from another core's cache.
            if isinstance(events := batch.events, TextTable):
                return batch, decoder.decode(batch)
            parts = list(decoder.decode(batch))
            dates_of(batch.path).settle(parts, batch.place)
            if isinstance(events, Encoded) and not codec_of(events.format).has_schema:
                for cells in parts:
                    absent.note(cells)
                absent.note_batch(events.payloads, batch.path)
            return batch, parts

        for batch, parts in read_ahead(map(decoded, batches)):
            payloads = batch.events.payloads if isinstance(batch.events, Encoded) else ()
            yield from in_slices(batch.path, batch.first_row, parts, payloads)
            if self.on_progress:
                self.on_progress(len(batch.events), batch.fraction_read)
        absent.finish()
