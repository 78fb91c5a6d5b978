"""A model's fields from files, as cells, read ahead on a second thread."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from streamgrad.codecs.decoding import FileDecoder
from streamgrad.codecs.json.absent_fields import AbsentFields
from streamgrad.config import Files
from streamgrad.events.cells import Cells
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rows import Rows
from streamgrad.features.spec import Spec
from streamgrad.features.stages.duplicates import Repeats
from streamgrad.files.batches import Encoded, FileBatch
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.date_order import DateCells
from streamgrad.files.reading import across_files, read_files

Item = TypeVar("Item")
OnProgress = Callable[[int, float | None], None]  # more events, and the share of all that is done

SLICES_AHEAD = 8
_BATCHES_AHEAD = 3


class FileCells(NamedTuple):
    cells: Cells
    batch: FileBatch
    first_row: int  # in the batch

    def place(self, row: int) -> str:
        return self.batch.place(self.first_row + row)

    def explain(self, featurizer: Featurizer, rows: Rows, first: int, row: int) -> str:
        """Why a row is unusable, with its place. `rows` start at this slice's event `first`."""
        events = self.batch.events
        payloads = (
            events.payloads[self.first_row + first + row :] if isinstance(events, Encoded) else ()
        )
        cause = featurizer.explain_status(rows, row, payloads[0] if payloads else None)
        return f"{self.place(first + row)}: {cause}"


class Data(NamedTuple):
    """Files to read, how to read them, and whom to tell how far that has got."""

    paths: Sequence[str]
    options: Files = Files()
    on_progress: OnProgress | None = None

    def cells(self, spec: Spec, labelled: bool) -> Iterator[FileCells]:
        """Events that are only to be scored must each have some of the features."""
        tree, repeats = spec.tree(), Repeats(spec) if labelled and spec.label.id else None
        wanted = across_files(spec.wanted(labelled), spec.features.fields, self.paths, self.options)
        decoder = FileDecoder(tree, wanted, checks_names=not labelled)
        batches, absent = (
            read_files(self.paths, self.options, wanted),
            AbsentFields(tree, wanted.optional),
        )
        dates_of = lru_cache(1)(
            lambda _: DateCells(tree.fields, wanted.date_orders, self.options.date_order)
        )

        def decoded(batch: FileBatch) -> tuple[FileBatch, Iterable[Cells]]:
            # Cells of text take less time to make than to fetch from another core's cache.
            if isinstance(events := batch.events, TextTable):
                return batch, decoder.decode(batch)
            slices = list(decoder.decode(batch))
            dates_of(batch.path).settle(slices, batch.place)
            if isinstance(events, Encoded) and events.format == "json":
                for cells in slices:
                    absent.note(cells)
                absent.note_batch(events.payloads, batch.path)
            return batch, slices

        for batch, slices in read_ahead(map(decoded, batches)):
            first_row = 0
            for cells in slices:
                yield FileCells(repeats.skip_next(cells) if repeats else cells, batch, first_row)
                first_row += len(cells.status)
            if self.on_progress:
                self.on_progress(first_row, batch.fraction_read)
        absent.finish()


def read_ahead(items: Iterator[Item], count: int = _BATCHES_AHEAD) -> Iterator[Item]:
    """The same items, produced on another thread while the caller works on the last ones."""
    ready: queue.Queue[tuple[Item] | Exception | None] = queue.Queue(count)
    is_abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if is_abandoned.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (next_up := ready.get()) is not None:
            if isinstance(next_up, Exception):
                raise next_up
            yield next_up[0]
    finally:
        is_abandoned.set()
        while not ready.empty():
            ready.get()
        thread.join(1)  # it may be waiting for standard input
