"""Which events are examples, and what a comparison makes of their label."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.config import Label
from streamgrad.config.conditions import Condition
from streamgrad.errors import ConfigError
from streamgrad.events.cells import CELL, FLOAT, INTEGER, MISSING, TEXT, TIME, Cells, put_cell
from streamgrad.events.reasons import OK, SKIPPED
from streamgrad.events.stream import Positions
from streamgrad.events.values.categories import as_printed, category_of, read_rare_category
from streamgrad.events.values.quantities import (
    as_number,
    as_seconds,
    read_rare_quantity,
    read_text_quantity,
)
from streamgrad.events.values.readings import Readings
from streamgrad.jit import Array, inlined, kernel

log = logging.getLogger(__name__)

_WARN_AFTER_EVENTS = 10_000

# What a test asks of a value: how it stands to a number, as bits, or else one of the last two.
_LESS, _EQUAL, _GREATER, _IS_CATEGORY, _IS_PRESENT = 1, 2, 4, 8, 16
_ASKS = {"<": _LESS, "<=": _LESS | _EQUAL, ">": _GREATER, ">=": _GREATER | _EQUAL}
_LABEL_BIT = 1 << 62
# A condition is one bit, which any of its tests sets.
_TEST = np.dtype(
    [(name, "i8") for name in ("field", "bit", "asks", "kind", "category")] + [("number", "f8")]
)


class _Tests(NamedTuple):
    readings: Readings
    rows: Array
    first_rows: Array  # by field
    negated: int  # the conditions that hold where no test does
    required: int
    label_field: int  # or -1, if the label is left as it is
    labels_absence: bool


class Examples:
    lookback = 0

    def __init__(
        self, label: Label, fields: Sequence[str], readings: Readings, warns: bool = True
    ) -> None:
        conditions = {1 << number: test for number, test in enumerate(label.conditions)}
        required = sum(conditions)
        if rule := label.rule:
            conditions[_LABEL_BIT] = rule
        rows = [
            (fields.index(condition.field), bit, *test)
            for bit, condition in conditions.items()
            for test in _tests_of(condition, readings, fields.index(condition.field))
        ]
        table = np.array(sorted(rows), _TEST)
        self._tests = _Tests(
            readings=readings,
            rows=table,
            first_rows=np.searchsorted(table["field"], np.arange(len(fields) + 1)),
            negated=sum(bit for bit, condition in conditions.items() if _is_negated(condition)),
            required=required,
            label_field=fields.index(label.field) if rule else -1,
            labels_absence=rule is not None and rule.values == (None,),
        )
        self._filter = label.filter
        self._events_without_example: int | None = 0 if label.filter and warns else None

    def apply(self, cells: Cells, positions: Positions | None = None) -> Cells:
        """The events with those that fail the filter skipped, and the label 0 or 1 by its rule."""
        chosen = cells._replace(status=cells.status.copy())
        if self._tests.label_field >= 0:
            room = np.empty(cells.bounds[-1] + len(cells.status), CELL)
            chosen = chosen._replace(cells=room, bounds=np.zeros_like(cells.bounds))
        _select(self._tests, cells, chosen)
        self._warn_if_none_passes(cells, chosen)
        return chosen

    def _warn_if_none_passes(self, cells: Cells, chosen: Cells) -> None:
        if self._events_without_example is None or OK in chosen.status:
            self._events_without_example = None
            return
        self._events_without_example += int((cells.status == OK).sum())
        if self._events_without_example >= _WARN_AFTER_EVENTS:
            log.warning("No event has passed label.filter yet (%s); is it right?", self._filter)
            self._events_without_example = None


def _is_negated(condition: Condition) -> bool:
    return (condition.operator == "not in") != (condition.values == (None,))


def _tests_of(
    condition: Condition, readings: Readings, field: int
) -> Iterator[tuple[int, int, int, float]]:
    for value in condition.values:
        if condition.is_order or isinstance(value, float):
            kind, _, number = read_text_quantity(str(value))
            if kind in (TEXT, MISSING):
                raise ConfigError(
                    f"[label]: {condition.field} {condition.operator} needs a number or a time, "
                    f'not "{value}"'
                )
            yield _ASKS.get(condition.operator, _EQUAL), kind, 0, number
        elif value is None:
            yield _IS_PRESENT, 0, 0, 0.0
        elif (category := category_of(readings, field, value)) is None:
            raise ConfigError(
                f'[label]: "{value}" counts as missing; compare with null, '
                f'or list the words that "{condition.field}" has for that under [features.missing]'
            )
        else:
            yield _IS_CATEGORY, 0, category, 0.0


@inlined
def _run_tests(tests: _Tests, data: Array, cell: Any) -> tuple[int, int]:
    """The conditions that the cell meets, and those for which it has a value of the right kind."""
    present, category = read_rare_category(tests.readings, data, cell)
    kind, value = read_rare_quantity(tests.readings, data, cell)
    rule = tests.readings.rules[cell["field"]]
    met = readable = 0
    for row in range(tests.first_rows[cell["field"]], tests.first_rows[cell["field"] + 1]):
        test = tests.rows[row]
        if test["asks"] >= _IS_CATEGORY:
            can_tell = present
            holds = test["asks"] == _IS_PRESENT or category == test["category"]
        else:
            number, can_tell = as_number(kind, value), kind != MISSING and kind != TEXT
            if test["kind"] == TIME and kind != TIME and can_tell:
                fault, seconds = as_seconds(rule, kind, value)
                number, can_tell = float(seconds), fault == OK
            elif kind == FLOAT and number != test["number"] and not rule["as_stored"]:
                number = as_printed(number)
            order = _LESS if number < test["number"] else _EQUAL << (number > test["number"])
            holds = order & test["asks"] != 0
        readable |= test["bit"] if can_tell else 0
        met |= test["bit"] if can_tell and holds else 0
    return met, readable


@kernel
def _select(tests: _Tests, cells: Cells, chosen: Cells) -> None:
    count = 0
    for event in range(len(cells.status)):
        met = readable = 0
        for at in range(cells.bounds[event], cells.bounds[event + 1]):
            cell = cells.cells[at]
            field = cell["field"]
            if tests.first_rows[field] < tests.first_rows[field + 1]:
                more_met, more_readable = _run_tests(tests, cells.data, cell)
                met, readable = met | more_met, readable | more_readable
            if tests.label_field >= 0 and field != tests.label_field:
                chosen.cells[count] = cell
                count += 1
        met ^= tests.negated
        if cells.status[event] == OK and met & tests.required != tests.required:
            chosen.status[event] = SKIPPED
        if tests.label_field >= 0:
            if readable & _LABEL_BIT or tests.labels_absence:
                truth = 1 if met & _LABEL_BIT else 0
                put_cell(chosen.cells, count, tests.label_field, 0, INTEGER, truth, 0)
                count += 1
            chosen.bounds[event + 1] = count
