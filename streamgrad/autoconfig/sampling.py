"""The events to infer a config from: the files' first ones, and later ones that add to them."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streamgrad.autoconfig.selecting import Selector, filter_only
from streamgrad.autoconfig.survey import Leaf, leaves, survey
from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.forms import other_message_form
from streamgrad.codecs.wire import Encoded
from streamgrad.config import MAX_FIELDS, Features, Files
from streamgrad.config.conditions import split_comparison
from streamgrad.errors import DataError
from streamgrad.events.reasons import OK
from streamgrad.events.request import FieldRequest, fold
from streamgrad.events.values.categories import read_categories
from streamgrad.events.values.field_rules import readings_of
from streamgrad.files.batches import FileBatch
from streamgrad.files.decoding import FileDecoder
from streamgrad.files.folders import expand_paths, shared_folder
from streamgrad.files.opening import STDIN, sampled_stdin_bytes
from streamgrad.files.python_events import as_values
from streamgrad.files.reading import NoRows, read_each, slice_of
from streamgrad.jit import Array

SAMPLED_EVENTS = 10_000
_FEWEST_VALUES = 20  # to judge a field by
_ROWS_A_FIND, _ROWS_FOR_ALL_FINDS = 500, 20_000
_ROWS_PROBED = 20  # of a batch, for new names
_JSON_ROWS_PROBED = 1_000_000  # of a file
_STDIN_BYTES = 256 << 20  # which are held for the next reader

Event = dict[str, Any]


def sample_events(
    paths: Sequence[str],
    options: Files,
    label: str | None = None,
    filter: str | None = None,
    limit: int = SAMPLED_EVENTS,
) -> list[Event]:
    """Standard input can still be read from its start afterwards. `label` may be a comparison."""
    sampler, files, top = _Sampler(label, filter, limit), expand_paths(paths), shared_folder(paths)
    request = FieldRequest(keeps_dates=True, header_has=sampler.label)
    for path in files:
        with (
            suppress(*[NoRows] * (len(files) > 1)),
            closing(read_each([path], options, request, top, sampling=True)) as batches,
        ):
            for batch in batches:
                is_overfull = path == STDIN and sampled_stdin_bytes() > _STDIN_BYTES
                if not sampler.take(batch) or is_overfull:
                    break
    if not sampler.events:
        raise DataError(sampler.complaint or f"{files[0]} has no rows, nor have the other files")
    return sampler.events


def sample_batches(batches: Iterable[FileBatch], label: str) -> list[Event]:
    sampler = _Sampler(label, None, SAMPLED_EVENTS)
    all(map(sampler.take, batches))
    return sampler.events


class _Sampler:
    def __init__(self, label: str | None, filter: str | None, limit: int) -> None:
        self.events: list[Event] = []
        self.label = label and split_comparison(label)[0]
        self.complaint: str | None = None
        self._filter, self._limit = filter_only(filter), limit
        self._known: set[str] = set()
        self._thin: dict[str, int] = {}  # how many values each such field has had
        self._blanks: dict[str, tuple[str, ...]] = {}  # what it has had instead
        self._labels: set[int] | None = None  # the values so far, while more may yet come
        self._examples = 0
        self._decoder: tuple[list[str], FileDecoder] | None = None

    def take(self, batch: FileBatch) -> bool:
        """Say whether the rest of this batch's file may add to the sample."""
        if (room := self._limit - len(self.events)) > 0:
            self.events += filter(None, self._values(batch, 0, room))
            if len(self.events) < self._limit:
                return bool(self.events) or batch.first_row < self._limit
            self._take_stock()
            if len(batch.events) <= room:
                return True
            batch = replace(batch, events=slice_of(batch.events, room, len(batch.events)))
        lacks_schema = (
            isinstance(batch.events, Encoded) and not codec_of(batch.events.format).has_schema
        )
        if lacks_schema or batch.first_row == 0:
            last = self._values(batch, max(len(batch.events) - _ROWS_PROBED, 0), _ROWS_PROBED)
            self._note_fields([event for event in last if event], is_sampled=False)
        if self._is_searching and (rows := self._find_rows(batch)):
            values = self._values(batch, rows[0], rows[-1] + 1 - rows[0])
            self.events += filter(None, (values[row - rows[0]] for row in rows))
        return self._is_searching or (lacks_schema and batch.first_row < _JSON_ROWS_PROBED)

    @property
    def _is_searching(self) -> bool:
        lacks_examples = self._filter is not None and self._examples < self._limit
        is_wanting = bool(self._thin) or self._labels is not None or lacks_examples
        return is_wanting and len(self._known) <= MAX_FIELDS

    def _values(self, batch: FileBatch, start: int, count: int) -> list[Event | None]:
        events = slice_of(batch.events, start, count)
        try:
            values = as_values(events, as_decoded=True)
        except (ValueError, ArithmeticError) as error:
            raise DataError(f"{batch.place(start)} or later: unreadable value: {error}") from None
        if isinstance(events, Encoded) and not self.complaint:
            form = events.format == "json" and other_message_form(events.payloads[0] or b"")
            cause = f"the first event is {form}" if form else None
            self.complaint = (
                f"{batch.path}: {cause or 'no event is a valid JSON object or Avro record'}"
            )
        return [value if isinstance(value, dict) else None for value in values]

    def _take_stock(self) -> None:
        examples = Selector(self._filter).among(self.events) if self._filter else self.events
        self._examples = len(examples)
        self._note_fields(self.events, is_sampled=not self._filter)
        self._note_fields(examples if self._filter else [], is_sampled=True)

    def _note_fields(self, events: list[Event], is_sampled: bool) -> None:
        for leaf in leaves(survey(events)) if events else ():
            parents = {leaf.path[:at] for at, letter in enumerate(leaf.path) if letter == "."}
            is_in_map = any(path in self._known and path not in self._thin for path in parents)
            if leaf.path not in self._known and not is_in_map:
                self._known.add(leaf.path)
                self._thin[leaf.path] = 0
            if is_sampled and leaf.path in self._thin:
                self._note_values(leaf)

    def _note_values(self, leaf: Leaf) -> None:
        node = leaf.node
        self._blanks[leaf.path] = tuple(node.no_number_words)
        blanks = sum(node.counts[word] for word in node.no_number_words)
        self._count(leaf.path, node.counts.total() - blanks)
        if self.label and fold(leaf.path) == fold(self.label.removeprefix("payload.")):
            self.label, values = leaf.path, list(filter(node.counts.__contains__, node.values))
            # Sorted, or of a rare outcome: the other values are still to come.
            if sum(before != after for before, after in pairwise(values)) <= 1:
                self._labels = set()

    def _count(self, path: str, values: int) -> None:
        self._thin[path] += values
        if self._thin[path] >= _FEWEST_VALUES:
            del self._thin[path]

    def _find_rows(self, batch: FileBatch) -> list[int]:
        """The examples that are lacking, or that have a value that is."""
        thin, label = list(self._thin), self.label if self._labels is not None else None
        tested = self._filter.fields if self._filter else ()
        fields = list(dict.fromkeys([*thin, *filter(None, [label]), *tested]))
        rows, numbers, names, examples = self._read(batch, fields)
        found = [examples[: max(self._limit - self._examples, 0) if self._filter else 0]]
        self._examples += len(found[0])
        most = min(_ROWS_A_FIND, max(_ROWS_FOR_ALL_FINDS // len(fields), _FEWEST_VALUES))
        for number in np.unique(numbers[numbers < len(thin)]).tolist():
            found.append(np.unique(rows[numbers == number])[:most])
            self._count(thin[number], len(found[-1]))
        if label and self._labels is not None:
            is_label = numbers == fields.index(label)
            is_new = is_label & ~np.isin(names, list(self._labels))
            found.append(rows[is_new][:: int(is_new.sum()) // _ROWS_A_FIND + 1])
            self._labels.update(names[is_new].tolist())
            changes = np.count_nonzero(np.diff(names[is_label]))
            self._labels = (
                None if len(self._labels) > _FEWEST_VALUES or changes > 100 else self._labels
            )
        return sorted(set(np.concatenate(found).tolist()))

    def _read(self, batch: FileBatch, fields: list[str]) -> tuple[Array, Array, Array, Array]:
        """The row, field and hash of each value that an example has; and the examples' rows."""
        if self._decoder is None or self._decoder[0] != fields:
            self._decoder = fields, FileDecoder(FieldRequest(fields=fields, optional=fields))
        blanks = {field: self._blanks[field] for field in fields if self._blanks.get(field)}
        readings = readings_of(fields, Features(categorical=tuple(fields), missing=dict(blanks)))
        selector = Selector(self._filter, fields) if self._filter else None
        parts, first = [], 0
        for cells in self._decoder[1].decode(batch):
            cells = selector.apply(cells) if selector else cells
            used, is_example = cells.cells[: cells.bounds[-1]], cells.status == OK
            read_categories(readings, cells.data, used, names := np.empty(len(used), np.int64))
            rows = np.repeat(np.arange(len(is_example)), np.diff(cells.bounds))
            kept = (names != 0) & is_example[rows]
            examples = first + np.flatnonzero(is_example)
            parts.append((first + rows[kept], used["field"][kept], names[kept], examples))
            first += len(is_example)
        return tuple(map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[return-value]
