"""Scores JSON events in one call of one kernel, on buffers that are made once.

The kernel only chains those that decode, featurize and score a batch, so its numbers are theirs.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.codecs.json.decoder import (
    JsonReader,
    decode_objects,
    mark_envelopes,
    without_envelope,
)
from streamgrad.config.computed import MAX_DERIVED, MAX_WINDOWS
from streamgrad.errors import DataError
from streamgrad.events import reasons
from streamgrad.events.cells import CELL, PADDING, Cells
from streamgrad.events.reasons import MAX_CLASSES
from streamgrad.features.computed.counting import Journal
from streamgrad.features.computed.machine import Event
from streamgrad.features.computed.program import NO_JOURNAL, Program, compute_event, feature_program
from streamgrad.features.context import FEATURES, KEEP, MODE, REUSE, TOKENS
from streamgrad.features.featurize import Featurizer
from streamgrad.features.layout import Scratch, Tables
from streamgrad.features.presence import no_presence, note_event
from streamgrad.features.row_kernel import fill_rows
from streamgrad.features.rows import Rows
from streamgrad.features.scaling import read_scaling
from streamgrad.jit import Array, entry_point, inlined, kernel, signed
from streamgrad.learners.family import Predictor
from streamgrad.learners.losses.link import Link
from streamgrad.learners.scoring import as_answers, score_rows
from streamgrad.model.state import ModelState

MAX_EVENTS = 10_000
MAX_TOTAL_FEATURES = 10_000_000  # so that no call holds up a server for long
CONTEXT = -1  # an `EventError`'s position, where the fault is the context's

_FIRST_BYTES = 1 << 16
_CLASH, _TOO_MUCH, _ENVELOPED = 250, 251, 252  # beside the reasons
_STATUS, _EVENT, _FIELD = range(3)  # of a fault

Json = Any  # bytes, or another buffer


class EventError(DataError):
    """One of the events of a call cannot be scored."""

    def __init__(self, position: int, cause: str, field: str | None) -> None:
        super().__init__(f"{'context' if position == CONTEXT else f'event {position}'}: {cause}")
        self.position, self.cause, self.field = position, cause, field


class _Computing(NamedTuple):
    program: Program
    table: Array
    journal: Journal
    window_values: Array  # by event


class _Work(NamedTuple):
    reader: JsonReader
    tables: Tables
    scratch: Scratch
    start: Array  # of the part in hand
    lengths: Array
    cells: Array
    bounds: Array
    status: Array
    marks: Array  # whether the context gives each field a plain value
    rows: Rows
    scored: Array
    predictions: Array  # for options, the second column has their doubts
    fault: Array
    presence: Array  # of the first event of each call


class Scorer:
    """Not for several threads at once. `use` a state before scoring, and whenever it changes."""

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer = featurizer
        self.presence = no_presence(len(featurizer.spec.fields))
        nothing = Cells(
            np.zeros(len(PADDING), np.uint8),
            np.empty(
                2 * reasons.MAX_VALUES + MAX_DERIVED + MAX_WINDOWS + 1, CELL
            ),  # of the context and one event
            np.zeros(2, np.int64),
            np.zeros(1, np.uint8),
        )
        scaling = read_scaling(None, featurizer.spec)
        self._work = _Work(
            reader=JsonReader.of(featurizer.tree, True),
            tables=featurizer.layout.tables,
            scratch=featurizer.layout.new_scratch(),
            start=np.empty(1, np.int64),
            lengths=np.empty(MAX_EVENTS + 1, np.int64),
            cells=nothing.cells,
            bounds=nothing.bounds,
            status=nothing.status,
            marks=np.zeros(len(featurizer.spec.fields), np.uint8),
            rows=featurizer.rows(nothing, scaling, 0, 1, labelled=False),
            scored=np.empty((2, 1)),
            predictions=np.empty((MAX_EVENTS, MAX_CLASSES if featurizer.spec.has_classes else 2)),
            fault=np.zeros(3, np.int64),
            presence=self.presence,
        )
        self._program = feature_program(featurizer.spec, labelled=False)
        self.window_values = np.empty((MAX_EVENTS, len(featurizer.spec.windows)))  # by event
        self._make_room(_FIRST_BYTES)

    def use(self, state: ModelState) -> None:
        evidence = state.family.evidence(state.parameters.values)
        self._predictor, self._model = state.predictor, (state.link, state.scaling, evidence)
        self._classes = state.classes
        computing = _Computing(self._program, state.windows, NO_JOURNAL, self.window_values)
        self._computing = computing if self._program.outputs else None
        self._work = self._work._replace(scored=np.empty((len(self._model[0].priors) + 1, 1)))
        self._run: Callable[..., float] = self._compile_and_run

    def one(self, event: Json) -> Any:
        """A number; or for classes, a dict of each one's probability."""
        size = len(event)
        if size > self._room:
            self._make_room(size)
        self._bytes[:size] = event
        prediction = self._run(
            self._work,
            self._computing,
            self._predictor,
            self._model,
            self._data,
            1,
            size,
            False,
            True,
        )
        if prediction == prediction and self._classes is None:
            return prediction
        return self.listed([event])[0]

    def listed(self, events: Sequence[Json]) -> list[Any]:
        return as_answers(self.many(events), self._classes)

    def many(
        self, events: Sequence[Json], context: Json | None = None, unwraps: bool = True
    ) -> Array:
        """Each event's prediction, as if it began with the context's fields."""
        if len(events) > MAX_EVENTS:
            raise DataError(f"there are {len(events):,} events; the limit is {MAX_EVENTS:,}")
        if not events:
            return np.empty(0)
        parts = events if context is None else [context, *events]
        self._work.lengths[: len(parts)] = list(map(len, parts))
        joined = b"".join(parts)
        if len(joined) > self._room:
            self._make_room(len(joined))
        self._bytes[: len(joined)] = joined
        shape = len(parts), len(parts[0]), context is not None, unwraps and context is None
        if not math.isnan(
            self._run(self._work, self._computing, self._predictor, self._model, self._data, *shape)
        ):
            columns = 0 if self._classes is None else slice(len(self._classes))
            return self._work.predictions[: len(events), columns].copy()
        if self._work.fault[_STATUS] != _ENVELOPED:
            raise self._fault(parts[self._work.fault[_EVENT] + (context is not None)])
        tree = self._featurizer.tree
        return self.many([without_envelope(bytes(event), tree) for event in events], unwraps=False)

    def options(self, events: Sequence[Json], context: Json) -> tuple[Array, Array]:
        """Of a model of one number: predictions, and the variance that each one's total has."""
        return self.many(events, context), self._work.predictions[: len(events), 1].copy()

    def _compile_and_run(self, *arguments: Any) -> float:
        self._run = entry_point(_score_events, *arguments)
        return self._run(*arguments)  # type: ignore[no-any-return]

    def _make_room(self, size: int) -> None:
        self._room, self._data = size, np.zeros(size + len(PADDING), np.uint8)
        self._bytes = self._data.data

    def _fault(self, part: Json) -> DataError:
        status, position, number = self._work.fault.tolist()
        field = self._featurizer.spec.fields[number]
        if status == _TOO_MUCH:
            return DataError(f"the events give over {MAX_TOTAL_FEATURES:,} features; send fewer")
        if status == _CLASH:
            return EventError(position, f'"{field}" is in the context too; keep one', field)
        if status == reasons.OK:
            return EventError(position, "a linear field is too large to score", None)
        cause = self._featurizer.explain(status, number, bytes(part))
        return EventError(position, cause, field if cause.startswith(f'"{field}"') else None)


@inlined
def _mark_context(work: _Work, count: int) -> None:
    for field in range(len(work.marks)):
        work.marks[field] = 0
    for cell in work.cells[:count]:
        work.marks[cell["field"]] |= cell["key"] == 0


@inlined
def _clashing_field(work: _Work, shared: int) -> int:
    """A field that both the context and the event give a plain value, or -1."""
    for cell in work.cells[shared : work.bounds[1]]:
        if cell["key"] == 0 and work.marks[cell["field"]]:
            return signed(cell["field"])
    return -1


@inlined
def _doubt(evidence: Array, rows: Rows, first: int) -> float:
    """Of the one row's features from `first` on."""
    doubt = 0.0
    for at in range(first, rows.bounds[1] if len(evidence) else first):
        doubt += min(rows.values[at] ** 2, 1.0) / (evidence[rows.indices[at]] + 1)
    return doubt


@inlined
def _fail(work: _Work, status: int, event: int, field: int) -> float:
    work.fault[_STATUS], work.fault[_EVENT], work.fault[_FIELD] = status, event, field
    return math.nan


@kernel
def _score_events(
    work: _Work,
    computing: _Computing | None,
    predictor: Predictor,
    model: tuple[Link, Array, Array],
    data: Array,
    count: int,
    first_length: int,
    has_context: bool,
    spots_envelopes: bool,
) -> float:
    """Fill `predictions` and give the last, or fill `fault` and give NaN."""
    link, scaling, evidence = model
    lengths, bounds, status, rows = work.lengths, work.bounds, work.status, work.rows
    # Plain constants would have numba compile each callee again, for those values.
    zero, one, labelled = signed(0), signed(1), count < 0
    start, shared, features = work.start, zero, zero
    start[0], lengths[0], has_features = 0, first_length, False
    for part in range(count):
        event = part - signed(has_context)
        # The context's cells stay in front, and each event's own overwrite the last one's.
        length, own = lengths[part : part + 1], work.cells[shared:]
        if spots_envelopes and mark_envelopes(data, start, length, status):
            return _fail(work, signed(_ENVELOPED), event, zero)
        decode_objects(work.reader, data, start, length, own, bounds, status)
        start[0] += lengths[part]
        # With a context, it is enough that any one of the events has something of its own.
        has_features |= event != CONTEXT and status[0] != reasons.NO_FEATURES
        if has_context and status[0] == reasons.NO_FEATURES:
            if part == count - 1 and not has_features:
                return _fail(work, signed(reasons.NO_FEATURES), zero, zero)
            status[0] = reasons.OK
        bounds[1] += shared
        field = _clashing_field(work, shared) if shared else -1
        if field >= 0:
            return _fail(work, signed(_CLASH), event, field)
        decoded = bounds[1]
        if computing is not None and status[0] == reasons.OK and event != CONTEXT:
            program = computing.program
            in_hand = Event(work.tables.readings, data, work.cells, program.firsts)
            status[0], bounds[1] = compute_event(
                program, computing.table, computing.journal, labelled, in_hand, zero, decoded
            )
            for window in range(len(program.windows.values)):
                computing.window_values[event, window] = program.windows.values[window]
        cells = Cells(data, work.cells, bounds, status)
        context = work.scratch.context
        context[MODE] = (KEEP if event == CONTEXT else REUSE) if has_context else 0
        fill_rows(work.tables, work.scratch, scaling, cells, zero, labelled, rows)
        score_rows(predictor, link, rows, zero, one, work.scored)
        if rows.status[0] != reasons.OK or (len(link.priors) and math.isnan(work.scored[0, 0])):
            return _fail(work, signed(rows.status[0]), event, signed(rows.culprits[0]))
        features += rows.bounds[1] + bounds[1] + (signed(context[TOKENS]) if has_context else 0)
        if features > MAX_TOTAL_FEATURES:
            return _fail(work, signed(_TOO_MUCH), event, zero)
        if event == CONTEXT:
            shared = decoded
            _mark_context(work, shared)
        else:
            for output in range(len(link.priors)):
                work.predictions[event, output] = work.scored[output, 0]
            if has_context:
                work.predictions[event, 1] = _doubt(evidence, rows, signed(context[FEATURES]))
        if event == 0:
            note_event(work.tables, data, work.cells[: bounds[1]], work.presence)
    return work.scored[0, 0] if len(link.priors) else 0.0
