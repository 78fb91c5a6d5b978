"""Decodes JSON objects into cells. numba checks no bounds, so every read is checked here."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.codecs.json.connect import unwrap
from streamgrad.codecs.json.names import NAMED, Names, names_of, settle_names
from streamgrad.codecs.json.wrappers import (
    NOT_A_WRAPPER,
    WRAPS_VALUE,
    kind_of_wrapper,
    read_scaled_decimal,
)
from streamgrad.codecs.payloads import OUT_OF_ROOM, Headers, decode_payloads
from streamgrad.codecs.wire import ID_FRAME_BYTES, SINGLE_OBJECT
from streamgrad.events import reasons
from streamgrad.events.cells import INTEGER, NUMERAL, TEXT, Cells, Payloads, put_cell
from streamgrad.events.paths import NO_FIELD, FieldTree, wrap64
from streamgrad.events.text import (
    EVERY_BYTE,
    HIGH_BITS,
    LOWER_CASE,
    first_bytes,
    hash_bytes,
    hash_text,
    next_character,
    put_character,
)
from streamgrad.events.values.numerals import is_digit, read_digits
from streamgrad.jit import (
    Array,
    inlined,
    kernel,
    load_word,
    signed,
    subroutine,
    trailing_zeros,
    unsigned,
)

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _DOT, _ZERO, _E, _U = b'"\\,:-+.0eu'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
_SCHEMA, _PAYLOAD, _SINGLE_OBJECT = (
    int.from_bytes(word, "little") for word in (b'"schema"', b'"payload', SINGLE_OBJECT)
)
_ENVELOPED = 255  # a status that never leaves this module
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.full(256, -1, np.int64)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]

_NO_NODE = -1
_NODE_SALT = 0x2545F4914F6CDD1D
# An edge of the field tree, in an open-addressed table; the root is never a target.
_EDGE = np.dtype([(name, "i8") for name in ("hash", "node", "field")])
# The byte that closes a container, and the container's place.
_FRAME = np.dtype([(name, "i8") for name in ("closer", "node", "field", "key")])
# What lay between a member's value and the next one's when last seen, such as `, "price":`, and
# the hash of the name in it. Events mostly spell their members alike, so that spares reading it.
_GAP = np.dtype([("length", "i8"), ("name", "i8"), ("words", "i8", (6,))])
_GAP_BYTES = 48


class JsonReader(NamedTuple):
    """What the kernel needs besides the events. Not for several threads at once."""

    edges: Array
    stack: Array
    gaps: Array  # by the hash of the name before
    names: Names
    unwraps: bool

    @classmethod
    def of(cls, tree: FieldTree, checks_names: bool = False) -> Self:
        names, numbers = names_of(tree, checks_names)
        edges, stack = _edge_table(numbers), np.empty(reasons.MAX_DEPTH, _FRAME)
        gaps = np.zeros(16 << len(tree.steps).bit_length(), _GAP)
        return cls(edges, stack, gaps, names, not tree.as_stored)


def without_envelope(event: bytes, tree: FieldTree) -> bytes:
    keeps_key = all(name.startswith("payload.") for name in tree.fields)
    return unwrap(event, keeps_key, tree.as_stored)


class JsonDecoder:
    """Passes over a registry's frame, and unwraps Connect's envelope."""

    def __init__(self, tree: FieldTree, checks_names: bool = False) -> None:
        """With `checks_names`, an event must have some of the features, and misspell none."""
        self.reader = JsonReader.of(tree, checks_names)
        self._run = partial(decode_objects, self.reader)
        self._cells_per_event = len(tree.fields)
        self._tree = tree

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        def run_unless_enveloped(*arrays: Any) -> int:
            data, starts, lengths, *_, status = arrays
            return 0 if mark_envelopes(data, starts, lengths, status) else self._run(*arrays)

        cells = decode_payloads(payloads, run_unless_enveloped, self._cells_per_event)
        if not (enveloped := np.flatnonzero(cells.status == _ENVELOPED).tolist()):
            return cells
        payloads = list(payloads)
        for event in enveloped:
            payloads[event] = without_envelope(payloads[event] or b"", self._tree)
        return decode_payloads(payloads, self._run, self._cells_per_event)


def _edge_table(numbers: dict[str, int]) -> Array:
    tree = FieldTree(list(numbers))
    nodes = {path: node for node, path in enumerate(tree.steps)}
    edges = [
        (
            wrap64(hash_text(name) + nodes[path] * _NODE_SALT),
            nodes[target],
            numbers.get(target, NO_FIELD),
        )
        for path, steps in tree.steps.items()
        for name, target in steps.items()
    ]
    table = np.zeros(8 << len(edges).bit_length(), _EDGE)
    for edge in edges:
        slot = edge[0] % len(table)
        while table[slot]["node"]:
            slot = (slot + 1) % len(table)
        table[slot] = edge
    return table


@inlined
def _skip_space(data: Array, position: int, end: int) -> tuple[int, int]:
    """The next byte that is not white space (0 at the end), and its position."""
    while position < end:
        byte = signed(data[unsigned(position)])
        if byte > 0x20 or not (byte == 0x20 or byte == 0x0A or byte == 0x0D or byte == 0x09):
            return byte, position
        position += 1
    return 0, position


@inlined
def _escaped_unit(data: Array, position: int, end: int) -> int:
    """The UTF-16 unit of a \\uXXXX escape, or a negative number."""
    if position + 6 > end or data[position] != _BACKSLASH or data[position + 1] != _U:
        return -1
    unit = 0
    for at in range(position + 2, position + 6):
        unit = unit << 4 | _HEX_DIGITS[data[at]]
    return unit


@subroutine
def _finish_string(data: Array, position: int, end: int) -> tuple[int, int]:
    """Unescape the rest of a string in place, which never lengthens it."""
    written = position
    while position < end and data[position] >= 0x20:
        if data[position] == _QUOTE:
            return written, position + 1
        if data[position] != _BACKSLASH:
            point, position = next_character(data, position, end)
        elif _UNESCAPED[data[position + 1]]:
            point, position = _UNESCAPED[data[position + 1]], position + 2
        else:
            point, position = _escaped_unit(data, position, end), position + 6
            low = _escaped_unit(data, position, end)
            if 0xD800 <= point < 0xDC00 and 0xDC00 <= low < 0xE000:
                point, position = 0x10000 + ((point - 0xD800) << 10) + low - 0xDC00, position + 6
            elif 0xD800 <= point < 0xE000:
                point = 0xFFFD  # half a pair, as left by a producer that cut a string
        if point < 0:
            break
        written = put_character(data, written, point)
    return 0, -1


@inlined
def _read_string(data: Array, position: int, end: int) -> tuple[int, int]:
    """From after an opening quote: where the text ends, and the position after it or -1."""
    while position < end:
        word = load_word(data, position)
        quotes, slashes = word ^ _QUOTE * EVERY_BYTE, word ^ _BACKSLASH * EVERY_BYTE
        # A byte's top bit is set if it is a quote, a backslash, a control or not ASCII.
        odd = word | (quotes - EVERY_BYTE) | (slashes - EVERY_BYTE) | (word - 0x20 * EVERY_BYTE)
        if odd & HIGH_BITS:
            position += trailing_zeros(odd & HIGH_BITS) >> 3
            if position < end and data[unsigned(position)] == _QUOTE:
                return position, position + 1
            return _finish_string(data, position, end)
        position += 8
    return 0, -1


@inlined
def _skip_digits(data: Array, position: int, end: int) -> int:
    """Pass one or more digits, or give -1."""
    after = read_digits(data, position, end, 0)[1]
    return after if after > position else -1


@inlined
def _skip_number(data: Array, position: int, end: int) -> int:
    position = position + 1 if data[position] == _ZERO else _skip_digits(data, position, end)
    if 0 <= position < end and data[position] == _DOT:
        position = _skip_digits(data, position + 1, end)
    if 0 <= position < end and data[position] | LOWER_CASE == _E:
        sign = data[position + 1]
        position = _skip_digits(data, position + 1 + (sign == _PLUS or sign == _MINUS), end)
    return position


@inlined
def _read_scalar(data: Array, byte: int, position: int, end: int) -> tuple[int, int, int, int]:
    """A cell's kind (NAMED for no value), value and length, and the position after it or -1."""
    if byte == _QUOTE:
        stop, after = _read_string(data, position + 1, end)
        return TEXT, position + 1, stop - position - 1, after
    digits = position + (byte == _MINUS)
    if digits < end and is_digit(data[unsigned(digits)]):
        after = _skip_number(data, digits, end)
        return NUMERAL, position, after - position, after
    if first_bytes(data, position, 4) == _NULL:
        return NAMED, 0, 0, position + 4
    if first_bytes(data, position, 4) == _TRUE:
        return INTEGER, 1, 0, position + 4
    if first_bytes(data, position, 5) == _FALSE:
        return INTEGER, 0, 0, position + 5
    # Not JSON, but Python's json module writes them by default.
    if first_bytes(data, position, 3) == _NAN:
        return NAMED, 0, 0, position + 3
    return NAMED, 0, 0, digits + 8 if load_word(data, digits) == _INFINITY else -1


@inlined
def _step(edges: Array, frame: Any, name: int) -> tuple[int, int, int]:
    """The node, field and key of the member called `name`: `FieldTree.step`, compiled."""
    node = frame["node"]
    if node != _NO_NODE:
        edge = signed(name + node * _NODE_SALT)
        slot, row = edge, edges[unsigned(edge & (len(edges) - 1))]
        while row["hash"] != edge and row["node"]:
            slot += 1
            row = edges[unsigned(slot & (len(edges) - 1))]
        node = row["node"] if row["node"] else _NO_NODE
        if node != _NO_NODE and row["field"] != NO_FIELD:
            return node, row["field"], 0
    return node, frame["field"], frame["key"] + name


@inlined
def _is_next(gap: Any, data: Array, position: int, end: int) -> bool:
    length = gap["length"]
    if not 0 < length <= end - position:
        return False
    done = difference = 0
    while length - done > 8:
        difference |= load_word(data, position + done) ^ gap["words"][unsigned(done >> 3)]
        done += 8
    last = first_bytes(data, position + done, length - done)
    return not difference | (last ^ gap["words"][unsigned(done >> 3)])


@inlined
def _remember(gap: Any, data: Array, start: int, stop: int, name: int) -> None:
    if stop - start <= _GAP_BYTES:
        gap["length"], gap["name"] = stop - start, name
        for position in range(start, stop, 8):
            gap["words"][(position - start) >> 3] = first_bytes(data, position, stop - position)


@inlined
def _decode_event(
    reader: JsonReader, data: Array, position: int, end: int, cells: Array, count: int
) -> tuple[int, int]:
    """Append one event's cells; give its status and the new count of cells."""
    edges, stack, gaps = reader.edges, reader.stack, reader.gaps
    most = min(count + reasons.MAX_VALUES, len(cells))
    depth, node, field, key, name, frame = 0, 0, NO_FIELD, 0, 0, stack[0]
    byte, position = _skip_space(data, position, end)
    if byte != _OPEN_OBJECT:
        is_null = first_bytes(data, position, 4) == _NULL and position + 4 == end
        return reasons.SKIPPED if is_null else reasons.BAD_JSON, count
    while True:
        opened = byte == _OPEN_OBJECT or byte == _OPEN_ARRAY
        kind, value, length = NAMED, 0, 0
        if byte == _OPEN_OBJECT and field != NO_FIELD and reader.unwraps:
            scaled_kind, value, after = read_scaled_decimal(data, position, end)
            if after >= 0:
                kind, position, opened = scaled_kind, after, False
        elif not opened:
            kind, value, length, position = _read_scalar(data, byte, position, end)
            if not 0 <= position <= end:
                return reasons.BAD_JSON, count
            if kind == NAMED and frame["closer"] == _CLOSE_ARRAY:
                kind, value = TEXT, position  # empty, so that later items keep their places
        if field != NO_FIELD and (kind != NAMED or reader.names.are_checked):
            if count == most:
                return OUT_OF_ROOM if most == len(cells) else reasons.TOO_MANY_VALUES, count
            put_cell(cells, unsigned(count), field, key, kind, value, length)
            count += 1
        is_item = depth > 0 and frame["closer"] == _CLOSE_ARRAY
        if (is_item or byte == _OPEN_ARRAY) and not key and reader.names.counters[field] >= 0:
            if count == most:
                return OUT_OF_ROOM if most == len(cells) else reasons.TOO_MANY_VALUES, count
            put_cell(cells, count, reader.names.counters[field], 0, INTEGER, signed(is_item), 0)
            count += 1
        if opened:
            if depth == len(stack):
                return reasons.TOO_DEEP, count
            frame = stack[unsigned(depth)]
            frame["closer"] = _CLOSE_OBJECT if byte == _OPEN_OBJECT else _CLOSE_ARRAY
            frame["node"], frame["field"], frame["key"] = node, field, key
            depth += 1
            position += 1

        start = stop = 0  # of a name that is not read from a gap
        gap, gap_start = gaps[unsigned(name & (len(gaps) - 1))], position
        is_between_members = not opened and frame["closer"] == _CLOSE_OBJECT
        if is_between_members and _is_next(gap, data, position, end):
            name, position = gap["name"], position + gap["length"]
        else:
            byte, position = _skip_space(data, position, end)
            while byte == frame["closer"]:
                depth, opened, is_between_members = depth - 1, False, False
                byte, position = _skip_space(data, position + 1, end)
                if depth == 0:
                    return reasons.OK if position == end else reasons.BAD_JSON, count
                frame = stack[unsigned(depth - 1)]
            if not opened:
                if byte != _COMMA:
                    return reasons.BAD_JSON, count
                byte, position = _skip_space(data, position + 1, end)
            if frame["closer"] == _CLOSE_ARRAY:
                node, field, key = frame["node"], frame["field"], frame["key"]
                continue
            if byte != _QUOTE:
                return reasons.BAD_JSON, count
            start = position + 1
            stop, after = _read_string(data, start, end)
            if after < 0:
                return reasons.BAD_JSON, count
            name = hash_bytes(data, start, stop - start)
            byte, position = _skip_space(data, after, end)
            if byte != _COLON:
                return reasons.BAD_JSON, count
            position += 1
            if is_between_members and after == stop + 1:  # else escapes have been rewritten
                _remember(gap, data, gap_start, position, name)
        node, field, key = _step(edges, frame, name)
        byte, position = _skip_space(data, position, end)
        is_wanted = frame["node"] != _NO_NODE or frame["field"] != NO_FIELD
        if opened and node == _NO_NODE and is_wanted and depth > 1 and reader.unwraps:
            wrapper = kind_of_wrapper(data, start, stop, position, end)
            if wrapper == WRAPS_VALUE:
                node, field, key = frame["node"], frame["field"], frame["key"]
            elif wrapper != NOT_A_WRAPPER:
                field = NO_FIELD


@inlined
def _frame_bytes(data: Array, position: int, length: int) -> int:
    return ID_FRAME_BYTES if length > ID_FRAME_BYTES and data[position] == 0 else 0


@kernel
def mark_envelopes(data: Array, starts: Array, lengths: Array, status: Array) -> bool:
    """Mark the events whose first key is one of Connect's, and say whether there are any."""
    found = False
    for event in range(len(lengths)):
        position, end = starts[event], starts[event] + max(lengths[event], 0)
        byte, at = _skip_space(data, position + _frame_bytes(data, position, lengths[event]), end)
        status[event] = reasons.OK
        if byte == _OPEN_OBJECT and lengths[event] <= reasons.MAX_EVENT_BYTES:
            word = load_word(data, _skip_space(data, at + 1, end)[1])
            if word == _SCHEMA or word == _PAYLOAD:
                status[event], found = _ENVELOPED, True
    return found


@kernel
def decode_objects(
    reader: JsonReader,
    data: Array,
    starts: Array,
    lengths: Array,
    cells: Array,
    bounds: Array,
    status: Array,
) -> int:
    bounds[0] = 0
    for event in range(len(lengths)):
        position, end = starts[event], starts[event] + max(lengths[event], 0)
        reason, count = reasons.SKIPPED if lengths[event] < 0 else reasons.TOO_LARGE, 0
        if 0 <= lengths[event] <= reasons.MAX_EVENT_BYTES:
            frame = _frame_bytes(data, position, lengths[event])
            is_single_object = (
                lengths[event] > 2 and first_bytes(data, position, 2) == _SINGLE_OBJECT
            )
            position += frame
            if (frame and data[position] != _OPEN_OBJECT) or is_single_object:
                reason = reasons.AVRO_FOR_JSON
            else:
                reason, count = _decode_event(reader, data, position, end, cells, bounds[event])
        if reason == OUT_OF_ROOM:
            return OUT_OF_ROOM
        if reason == reasons.OK and (reader.names.are_checked or reader.names.has_flat_ones):
            reason, count = settle_names(reader.names, cells, bounds[event], count)
        status[event] = reason
        bounds[event + 1] = count if reason == reasons.OK else bounds[event]
    return 0
