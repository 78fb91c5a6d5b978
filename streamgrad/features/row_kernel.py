"""The kernel that turns cells into sparse rows."""

import math
from typing import Any

from streamgrad.events import reasons
from streamgrad.events.cells import FLOAT, INTEGER, MISSING, TEXT, Cells
from streamgrad.events.reasons import MAX_FEATURES, OK
from streamgrad.events.text import mix
from streamgrad.events.values.categories import (
    is_marker,
    read_category,
    read_plain_text,
    read_rare_category,
)
from streamgrad.events.values.quantities import (
    as_number,
    as_seconds,
    read_quantity,
    read_rare_quantity,
)
from streamgrad.features.combinations import put_crosses, put_overlaps
from streamgrad.features.context import KEEP, MODE, REUSE, keep_context, reuse_context
from streamgrad.features.labels import read_exposure, read_label
from streamgrad.features.layout import (
    CATEGORY,
    CLOCK,
    EXPOSURE,
    LABEL,
    NUMBER,
    UNUSED,
    WEIGHT,
    WORDS,
    Scratch,
    Tables,
)
from streamgrad.features.numbers import fine_value, knot_position, signed_octaves, squash
from streamgrad.features.rows import (
    COUNT,
    END_OF_LIST,
    FIRST,
    OFFSET,
    Rows,
    put_feature,
    put_hashed,
    put_token,
)
from streamgrad.features.scaling import CENTRE, SPREAD
from streamgrad.features.words import distinct_words
from streamgrad.jit import (
    Array,
    choose,
    inlined,
    kernel,
    signed,
    unsigned,
)

ROOM = MAX_FEATURES + 30_000  # features in the rows of one call
_WORD_SCALE = 20.0  # past 54 words, each counts less
_MAX_WEIGHT = 1e9
_GAP = math.inf
_LONGEST_MARKER = 40  # bytes; longer text is not looked up among the words for missing values
# Added to a field's seed, so that its roles do not share weights.
_AS_WORD, _AS_CLOCK, _AS_NUMBER, _AS_VALUE = (role << 40 for role in range(1, 5))


@inlined
def _put_words(
    tables: Tables, scratch: Scratch, data: Array, cell: Any, rows: Rows, count: int, tokens: int
) -> tuple[int, int]:
    field, start, found = tables.fields[cell["field"]], cell["value"], 1
    if cell["kind"] < TEXT or cell["length"] <= _LONGEST_MARKER:
        present, scratch.words[0] = read_rare_category(tables.readings, data, cell)
        found = signed(present)
    if found and cell["kind"] >= TEXT:
        end, room = start + cell["length"], (scratch.hashes, scratch.seen, scratch.words)
        found = distinct_words(data, start, end, tables.characters, tables.ngrams, *room)
    if found < 0 or count + found > ROOM or tokens + found > MAX_FEATURES:
        return count + MAX_FEATURES + 1 if found < 0 else count + found, tokens + max(found, 0)
    seed, value = (
        field["seed"] + _AS_WORD + mix(cell["key"]),
        min(_WORD_SCALE / max(found, 1) ** 0.75, 1.0),
    )
    for word in scratch.words[:found]:
        count = put_hashed(tables, rows, count, seed + word, value, field["words_group"])
        tokens = put_token(scratch, tokens, field["words_list"], word, value)
    return count, tokens


@inlined
def _put_time(
    tables: Tables, scratch: Scratch, field: Any, seconds: int, rows: Rows, count: int, tokens: int
) -> tuple[int, int]:
    hours, days = seconds // 3600, seconds // 86_400
    for part, value in enumerate((hours % 24, (days + 3) % 7, days, hours)):
        name = mix(4 * value + part + 1)
        if field["clock_group"] != UNUSED:
            seed = field["seed"] + _AS_CLOCK
            count = put_hashed(tables, rows, count, seed + name, 1.0, field["clock_group"] + part)
        if part < 2:  # a cross takes only the parts that recur
            tokens = put_token(scratch, tokens, field["clock_list"], name, 1.0)
    return count, tokens


@inlined
def _put_numbers(
    tables: Tables, scratch: Scratch, scaling: Array, rows: Rows, row: int, count: int, tokens: int
) -> tuple[int, int]:
    """Give the new count of features, and a `linear` number that is out of reach, or UNUSED."""
    raw, terms, positions, too_far = rows.numbers[row], scratch.terms, scratch.positions, UNUSED
    for number in range(len(terms)):  # apart from the rest, so that it runs on vectors
        centre, spread = scaling.flat[2 * number + CENTRE], scaling.flat[2 * number + SPREAD]
        is_present = (raw[number] == raw[number]) & (spread != 0)
        scaled = (raw[number] - centre) / spread
        terms[number] = choose(number < tables.linear_count, scaled, squash(scaled))
        positions[number] = choose(is_present, knot_position(scaled), -1.0)
    for number in range(len(terms)):
        place, term, position = tables.numbers[number], terms[number], positions[number]
        # A missing number's features are written too, and then left out: a branch costs more.
        is_present, after = position >= 0, count
        if number >= tables.linear_count:
            knot = int(position)
            index, above = place["first_knot"] + knot, position - knot
            after = put_feature(rows, after, index, 1 - above, place["group"] + 1)
            after = put_feature(rows, after, index + 1, above, place["group"] + 1)
            if tables.fine_values:
                name = (
                    tables.fields[place["field"]]["seed"]
                    + _AS_VALUE
                    + fine_value(raw[number], position)
                )
                after = put_hashed(tables, rows, after, name, 1.0, place["group"] + 2)
        elif abs(term) > tables.linear_reach and is_present:
            too_far = number
        count = choose(
            is_present, put_feature(rows, after, 1 + number, term, place["group"]), count
        )
        if len(scratch.lists) and is_present:
            tokens = put_token(scratch, tokens, place["list"], 1, term)
    return count, too_far


@inlined
def _put_category(
    tables: Tables, scratch: Scratch, field: Any, name: int, rows: Rows, count: int, tokens: int
) -> tuple[int, int]:
    count = put_hashed(tables, rows, count, field["seed"] + name, 1.0, field["category_group"])
    return count, put_token(scratch, tokens, field["category_list"], name, 1.0)


@inlined
def _put_plain_categories(
    tables: Tables,
    scratch: Scratch,
    cells: Cells,
    at: int,
    stop: int,
    rows: Rows,
    count: int,
    tokens: int,
) -> tuple[int, int, int]:
    """Take cells for as long as each is text that is just a category."""
    stop = min(stop, at + ROOM + 1 - count, at + MAX_FEATURES + 1 - tokens)
    rules = tables.readings.rules
    while at < stop:
        cell = cells.cells[unsigned(at)]
        field, rule = tables.fields[unsigned(cell["field"])], rules[unsigned(cell["field"])]
        if not (field["roles"] == CATEGORY and cell["kind"] == TEXT and not cell["key"]):
            break
        is_plain, name = read_plain_text(rule, cells.data, cell["value"], signed(cell["length"]))
        if not is_plain or is_marker(tables.readings, rule, name):
            break
        count, tokens = _put_category(tables, scratch, field, name, rows, count, tokens)
        at += 1
    return at, count, tokens


@inlined
def _take_plain_numbers(tables: Tables, cells: Cells, at: int, stop: int, numbers: Array) -> int:
    """Take cells for as long as each is the first value of a field that is just a number."""
    while at < stop:
        cell = cells.cells[unsigned(at)]
        field = tables.fields[unsigned(cell["field"])]
        column = unsigned(field["number"])
        if field["roles"] != NUMBER or cell["key"] or not math.isnan(numbers[column]):
            break
        kind, value = read_quantity(tables.readings, cells.data, cell)
        if kind != INTEGER and kind != FLOAT:
            break
        numbers[column] = as_number(kind, value)
        at += 1
    return at


@inlined
def _featurize_event(
    tables: Tables,
    scratch: Scratch,
    scaling: Array,
    cells: Cells,
    event: int,
    labelled: bool,
    rows: Rows,
    row: int,
) -> tuple[int, int]:
    """Append one event's features; give its status and the new count of features."""
    data, count, tokens = cells.data, rows.bounds[row], 0
    most = min(count + MAX_FEATURES, ROOM)
    count = put_feature(rows, count, 0, 1.0, 0)
    at, stop, has_gaps = cells.bounds[event], cells.bounds[event + 1], False
    if scratch.context[MODE] == REUSE:
        at, count, tokens, has_gaps = reuse_context(scratch, rows.numbers[row])
    while True:
        # Most cells are plain, and loops of their own keep their variables in registers.
        before, at = at, _take_plain_numbers(tables, cells, at, stop, rows.numbers[row])
        at, count, tokens = _put_plain_categories(
            tables, scratch, cells, at, stop, rows, count, tokens
        )
        if at == stop or count > most or tokens > MAX_FEATURES:
            break
        if at > before:
            continue
        cell, at = cells.cells[unsigned(at)], at + 1
        field = tables.fields[unsigned(cell["field"])]
        roles, rule = field["roles"], tables.readings.rules[unsigned(cell["field"])]
        status, column = OK, unsigned(field["number"])
        if roles & CATEGORY:
            present, name = read_category(tables.readings, data, cell)
            if present:
                name += mix(cell["key"])
                count, tokens = _put_category(tables, scratch, field, name, rows, count, tokens)
        if roles & (NUMBER | CLOCK | WEIGHT | EXPOSURE):
            kind, value = read_rare_quantity(tables.readings, data, cell)
            number = as_number(kind, value)
            if roles & WEIGHT and kind != MISSING and labelled:
                rows.weights[row] = number
                status = (
                    reasons.BAD_WEIGHT if kind == TEXT or not 0 <= number <= _MAX_WEIGHT else OK
                )
            if roles & EXPOSURE and kind != MISSING and status == OK:
                status = read_exposure(kind, number, labelled, rows, row)
            if roles & NUMBER and kind == TEXT:
                status = reasons.NOT_A_NUMBER
            elif roles & NUMBER and kind != MISSING:
                if cell["key"] == 0 and math.isnan(rows.numbers[row, column]):
                    rows.numbers[row, column] = number
                else:  # in a map or a list, named by its key or its position
                    scratch.repeats[column] += cell["key"] == 0
                    name = mix(cell["key"] if cell["key"] else scratch.repeats[column])
                    place, seed = tables.numbers[column], field["seed"] + _AS_NUMBER
                    term = number if place["first_knot"] == UNUSED else signed_octaves(number)
                    count = put_hashed(tables, rows, count, seed + name, term, place["group"])
                    tokens = put_token(scratch, tokens, place["list"], name, term)
            elif roles & NUMBER and not cell["key"] and not rule["as_stored"]:
                # A gap in a list keeps the later numbers in their places.
                if math.isnan(rows.numbers[row, column]):
                    rows.numbers[row, column], has_gaps = _GAP, True
                else:
                    scratch.repeats[column] += 1
            if roles & CLOCK and kind != MISSING:
                fault, seconds = as_seconds(rule, kind, value)
                if fault != OK:
                    status = fault
                else:
                    count, tokens = _put_time(tables, scratch, field, seconds, rows, count, tokens)
        if roles & WORDS:
            count, tokens = _put_words(tables, scratch, data, cell, rows, count, tokens)
        if roles & LABEL and labelled:
            status = read_label(tables, scaling, data, cell, rows, row)
        if count > most or tokens > MAX_FEATURES:
            return reasons.TOO_MANY_FEATURES, count
        if status != OK:
            rows.culprits[row] = cell["field"]
            return status, count
    if count > most or tokens > MAX_FEATURES:
        return reasons.TOO_MANY_FEATURES, count
    if scratch.context[MODE] == KEEP:
        keep_context(scratch, rows.numbers[row], (at, count, tokens, has_gaps))
    for number in range(len(scratch.repeats) if has_gaps else 0):
        found = rows.numbers[row, number]
        rows.numbers[row, number] = choose(found == _GAP, math.nan, found)
    count, too_far = _put_numbers(tables, scratch, scaling, rows, row, count, tokens)
    if labelled and too_far != UNUSED:
        rows.culprits[row] = tables.numbers[too_far]["field"]
        return reasons.OUT_OF_REACH, count
    if len(scratch.lists):
        count = put_crosses(tables, scratch, rows, put_overlaps(tables, scratch, rows, count), most)
    if count > most:
        return reasons.TOO_MANY_FEATURES, count
    if labelled and math.isnan(rows.labels[row]):
        rows.culprits[row] = tables.label_field
        return reasons.NO_LABEL, count
    if tables.is_binary and rows.labels[row] == 0:
        rows.weights[row] *= tables.negative_weight
    return OK, count


def _fill_rows(
    tables: Tables,
    scratch: Scratch,
    scaling: Array,
    cells: Cells,
    start: int,
    labelled: bool,
    rows: Rows,
) -> int:
    rows.bounds[0] = 0
    for row in range(len(rows.status)):
        rows.labels[row], rows.weights[row], rows.culprits[row] = math.nan, 1.0, 0
        for number in range(rows.numbers.shape[1]):
            rows.numbers[row, number] = math.nan
        rows.numbers[row, OFFSET] = 0
        for number in range(len(scratch.repeats)):
            scratch.repeats[number] = 0
        for token_list in range(len(scratch.lists)):
            scratch.lists[token_list, FIRST], scratch.lists[token_list, COUNT] = END_OF_LIST, 0
        status, count = signed(cells.status[start + row]), rows.bounds[row]
        if status == OK:
            status, count = _featurize_event(
                tables, scratch, scaling, cells, start + row, labelled, rows, row
            )
        elif cells.bounds[start + row] < cells.bounds[start + row + 1]:
            rows.culprits[row] = cells.cells[cells.bounds[start + row]]["field"]
        if status == reasons.TOO_MANY_FEATURES and rows.bounds[row] + MAX_FEATURES > ROOM:
            return row  # it may fit at the start of the next call
        rows.status[row] = status
        rows.bounds[row + 1] = count if status == OK else rows.bounds[row]
    return len(rows.status)


featurize_rows = kernel(_fill_rows)
# For kernels, where passing all these arrays would take as long as a short event does.
fill_rows = inlined(_fill_rows)
