"""A model's fields from files, as cells, read ahead on a second thread."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from streamgrad.codecs.json.absent_fields import AbsentFields
from streamgrad.codecs.wire import Encoded
from streamgrad.config import Files
from streamgrad.events.cells import Cells
from streamgrad.events.read_ahead import read_ahead
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rows import Rows
from streamgrad.features.spec import Spec
from streamgrad.features.stages.duplicates import Duplicates
from streamgrad.files.batches import FileBatch
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.date_order import DateCells
from streamgrad.files.decoding import FileDecoder
from streamgrad.files.reading import across_files, read_files

OnProgress = Callable[[int, float | None], None]  # more events, and the share of all that is done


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
        tree, repeats = spec.tree(), Duplicates(spec) if labelled and spec.label.id else None
        request = across_files(
            spec.request(labelled), spec.features.fields, self.paths, self.options
        )
        decoder = FileDecoder(tree, request, checks_names=not labelled)
        batches, absent = (
            read_files(self.paths, self.options, request),
            AbsentFields(tree, request.optional),
        )
        dates_of = lru_cache(1)(
            lambda _: DateCells(tree.fields, request.date_orders, self.options.date_order)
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
