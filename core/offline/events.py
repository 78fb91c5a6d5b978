"""A model's fields from files, as cells, read ahead on a second thread."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from streamgrad.config import Files
from streamgrad.features.repeats import Repeats
from streamgrad.features.spec import Spec
from streamgrad.formats.batches import FileBatch
from streamgrad.formats.cells import Cells
from streamgrad.formats.decoding import FileDecoder
from streamgrad.formats.files import read_files
from streamgrad.formats.paths import FieldTree
from streamgrad.formats.text_table import TextTable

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


class Data(NamedTuple):
    """Files to read, how to read them, and whom to tell how far that has got."""

    paths: Sequence[str]
    options: Files = Files()
    on_progress: OnProgress | None = None

    def cells(self, spec: Spec, labelled: bool) -> Iterator[FileCells]:
        optional = spec.optional_fields(labelled)
        decoder = FileDecoder(FieldTree(spec.fields), optional)
        batches = read_files(
            self.paths, self.options, spec.fields, optional=optional, verbatim=spec.worded_fields
        )
        repeats = Repeats(spec) if labelled and spec.label.id else None

        def decoded(batch: FileBatch) -> tuple[FileBatch, Iterable[Cells]]:
            # Cells of text take less time to make than to fetch from another core's cache.
            slices = decoder.decode(batch)
            return batch, slices if isinstance(batch.events, TextTable) else list(slices)

        for batch, slices in read_ahead(map(decoded, batches)):
            first_row = 0
            for cells in slices:
                yield FileCells(repeats.skip_next(cells) if repeats else cells, batch, first_row)
                first_row += len(cells.status)
            if self.on_progress:
                self.on_progress(first_row, batch.fraction_read)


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
