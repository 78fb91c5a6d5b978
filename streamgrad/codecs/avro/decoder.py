"""Decodes Avro into cells. numba checks no bounds, so every length is checked here."""

from typing import Any

import numpy as np

from streamgrad.codecs.avro import plan as ops
from streamgrad.codecs.frames import NO_FRAMES, NO_START, find_body, with_frame
from streamgrad.codecs.payloads import OUT_OF_ROOM, Headers, decode_payloads
from streamgrad.codecs.wire import frame_of
from streamgrad.events import reasons
from streamgrad.events.cells import FLOAT, INTEGER, TEXT, TIME, Cells, Payloads, put_cell
from streamgrad.events.paths import FieldTree
from streamgrad.events.text import HIGH_BITS, hash_bytes, is_utf8
from streamgrad.events.values.binary import (
    DECIMAL_BYTES,
    MAX_DECIMAL_BYTES,
    UUID_BYTES,
    read_decimal,
    spelled_out,
)
from streamgrad.events.values.logical_types import MAX_SCALE
from streamgrad.events.values.times import MICROS_A_DAY, MICROS_A_SECOND
from streamgrad.jit import (
    Array,
    bits_of_float,
    bytes_within,
    float32_from_bits,
    inlined,
    kernel,
    load_word,
    shift_right,
    signed,
    trailing_zeros,
    unsigned,
)

# Items of no size cost time without using up bytes, so steps are counted too.
_MAX_ITEMS = 10 * reasons.MAX_VALUES
# A stack frame: the items left in a block or the step to return to, and the key outside it.
_COUNTER, _OUTER_KEY = 0, 1


_BINARY_OPS = frozenset({ops.DECIMAL, ops.FIXED_DECIMAL, ops.FIXED_UUID})


class FramedAvro:
    """Decodes each event by the schema that its frame names. The newest frame is tried first."""

    def __init__(self, tree: FieldTree) -> None:
        self._tree = tree
        self._frames = NO_FRAMES
        self._steps = np.zeros(0, ops.STEP)
        self._stack = np.empty((reasons.MAX_DEPTH, 2), np.int64)
        self._symbols = bytearray()
        self._has_binary_values = False

    def add(self, frame: bytes, schema: Any, length: int | None = None) -> ops.Plan:
        """`length` is for frames of which only the start is given."""
        plan = ops.Plan(schema, self._tree, self._symbols)
        self._frames = with_frame(self._frames, frame, len(self._steps), length)
        self._steps = np.concatenate([self._steps, plan.steps], dtype=ops.STEP)
        wanted = plan.steps["op"][plan.steps["field"] >= 0].tolist()
        self._has_binary_values |= not _BINARY_OPS.isdisjoint(wanted)
        return plan

    def frame_of(self, payload: bytes) -> bytes:
        return frame_of(payload)

    def refuse(self, frame: bytes) -> None:
        self._frames = with_frame(self._frames, frame, NO_START)

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        cells = decode_payloads(payloads, self.run, len(self._tree.fields), bytes(self._symbols))
        return spelled_out(cells) if self._has_binary_values else cells

    def run(self, *arrays: Any) -> int:
        return _decode(self._frames, self._steps, self._stack, False, *arrays)


class AvroDecoder(FramedAvro):
    """For bare events of one schema."""

    def __init__(self, schema: Any, tree: FieldTree) -> None:
        super().__init__(tree)
        self.plan = self.add(b"", schema)

    def decode_block(self, block: bytes, count: int) -> tuple[Cells, Array] | None:
        """The cells and the lengths of events that lie back to back; None if any is faulty."""
        lengths = np.zeros(count, np.int64)

        def run(data: Array, starts: Array, _: Array, *output: Array) -> int:
            lengths[:] = len(block)
            return _decode(
                self._frames, self._steps, self._stack, True, data, starts, lengths, *output
            )

        payloads = [block, *[b""] * (count - 1)][:count]
        cells = decode_payloads(payloads, run, len(self._tree.fields), bytes(self._symbols))
        return None if cells.status.any() or lengths.sum() != len(block) else (cells, lengths)


@inlined
def read_long(data: Array, position: int) -> tuple[int, int]:
    """A zigzag integer and the position after it, negated if it runs over 64 bits."""
    byte = signed(data[unsigned(position)])
    raw, shift = byte & 0x7F, 7
    position += 1
    while byte & 0x80:
        byte = signed(data[unsigned(position)])
        if shift == 63 and byte > 1:
            return 0, -position - 1
        raw |= (byte & 0x7F) << shift
        shift += 7
        position += 1
    return shift_right(raw, 1) ^ -(raw & 1), position


@inlined
def put_long(output: Array, position: int, number: int) -> int:
    raw = (number << 1) ^ (number >> 63)
    while raw & ~0x7F:
        output[unsigned(position)] = raw & 0x7F | 0x80
        raw, position = shift_right(raw, 7), position + 1
    output[unsigned(position)] = raw
    return position + 1


@inlined
def _fault_of_long(position: int, end: int) -> int:
    return reasons.CUT_SHORT if abs(position) > end else reasons.BAD_AVRO


@inlined
def _read_short_long(word: int) -> tuple[int, int]:
    """`read_long` with no branch on the length: the value and its bytes, 9 for over 8."""
    last_bytes = ~word & HIGH_BITS
    raw = word & (last_bytes ^ (last_bytes - 1)) & ~HIGH_BITS
    raw = (raw & 0x007F007F007F007F) | (raw & 0x7F007F007F007F00) >> 1
    raw = (raw & 0x00003FFF00003FFF) | (raw & 0x3FFF00003FFF0000) >> 2
    raw = (raw & 0x000000000FFFFFFF) | (raw & 0x0FFFFFFF00000000) >> 4
    return (raw >> 1) ^ -(raw & 1), (trailing_zeros(last_bytes) >> 3) + 1


@inlined
def _read_plain(
    steps: Array, at: int, data: Array, position: int, end: int, cells: Array, count: int
) -> tuple[int, int, int]:
    """Take steps for as long as each is a sound number or short ASCII string, or a null for one.

    Nothing branches on a value, or on whether there is one. Give the new step, position and count.
    """
    while count < len(cells):
        step = steps[unsigned(at)]
        if step["op"] > ops.DOUBLE:
            break
        tag, null_tag, start = signed(data[unsigned(position)]), step["null_byte"], position
        if null_tag >= 0:
            start += 1
            if tag & ~2:
                break
        word, length = load_word(data, start), 0
        if step["op"] == ops.STRING:
            kind, value, length = TEXT, start + 1, word >> 1 & 0x3F
            size, doubt = length + 1, bytes_within(data, value, 0x80, 0xFF) & (1 << length) - 1
            doubt |= word & 0x81
        elif step["op"] == ops.DOUBLE:
            kind, value, size, doubt = FLOAT, word, 8, 0
        else:
            kind, (value, size) = INTEGER, _read_short_long(word)
            doubt = (value + 2**31) >> 32 if step["op"] == ops.INT else 0
            doubt |= size > 8
        present = -signed(tag != null_tag)  # all bits, or none
        after = start + (size & present)
        if doubt & present or after > end:
            break
        put_cell(cells, unsigned(count), step["field"], step["key"], kind, value, length)
        at, position, count = at + 1, after, count - (present & ~step["field"] >> 15)
    return at, position, count


@inlined
def _read_decimal(
    step: Any, data: Array, start: int, size: int, scale: int
) -> tuple[int, int, int]:
    """A cell's kind, value and length."""
    kind, value, is_exact = read_decimal(data, start, size, scale)
    if is_exact or step["as_stored"] or not 0 < size <= MAX_DECIMAL_BYTES:
        return kind, value, 0
    return DECIMAL_BYTES, start, size | scale << 8


@inlined
def _decode_event(
    steps: Array, stack: Array, data: Array, position: int, end: int, cells: Array, count: int
) -> tuple[int, int, int]:
    """Append one event's cells; give its status, the new count of cells and where it ended."""
    at, depth, map_key, items, scale = 0, 0, 0, 0, 0
    most = min(count + reasons.MAX_VALUES, len(cells))
    while True:
        if not map_key:
            at, position, count = _read_plain(steps, at, data, position, end, cells[:most], count)
        # No step reads more than eleven bytes before it looks at `end`; the padding covers them.
        step = steps[unsigned(at)]
        at += 1
        op, kind, value, length = step["op"], INTEGER, 0, 0
        if step["null_byte"] >= 0:
            tag = data[unsigned(position)]
            position += 1
            if position > end:
                return reasons.CUT_SHORT, count, position
            if tag == step["null_byte"]:
                continue
            if tag != 2 - step["null_byte"]:
                return reasons.BAD_AVRO, count, position
        if op <= ops.MAP_KEY and op != ops.DOUBLE:
            value, position = read_long(data, position)
            if not 0 <= position <= end:
                return _fault_of_long(position, end), count, position

        if op == ops.LONG:
            pass
        elif op == ops.STRING or op == ops.BYTES or op == ops.DECIMAL or op == ops.MAP_KEY:
            if value < 0:
                return reasons.BAD_AVRO, count, position
            if value > end - position:
                return reasons.CUT_SHORT, count, position
            kind, value, length = TEXT, position, value
            position += length
            if op == ops.DECIMAL:
                scale = scale if step["to"] == ops.GIVEN_SCALE else signed(step["to"])
                kind, value, length = _read_decimal(step, data, value, length, scale)
            elif op != ops.BYTES and not is_utf8(data, value, length):
                return reasons.BAD_TEXT, count, position
            elif op == ops.MAP_KEY:
                name, table = hash_bytes(data, value, length), at
                at, map_key = step["to"], stack[depth - 1, _OUTER_KEY] + name
                for row in range(table, table + step["size"]):
                    if steps[row]["key"] == name:
                        at, map_key = steps[row]["to"], stack[depth - 1, _OUTER_KEY]
                continue
        elif op == ops.DOUBLE:
            kind, value = FLOAT, load_word(data, position)
            position += 8
        elif op == ops.INT or op == ops.DATE:
            if not -(2**31) <= value < 2**31:
                return reasons.BAD_AVRO, count, position
            if op == ops.DATE:
                kind, value = TIME, value * MICROS_A_DAY
        elif op == ops.SINGLE:
            single = float32_from_bits(load_word(data, position))  # takes the low half
            kind, value = FLOAT, bits_of_float(np.float64(single))
            position += 4
        elif op == ops.BOOLEAN:
            value = data[position]
            position += 1
            if value > 1 and position <= end:
                return reasons.BAD_AVRO, count, position
        elif op == ops.TIMESTAMP:
            kind, value = TIME, value * step["size"] if step["size"] > 0 else value // -step["size"]
        elif op == ops.DURATION:
            kind, value = FLOAT, bits_of_float(value / MICROS_A_SECOND)
        elif op == ops.SCALE:
            if not -MAX_SCALE <= value <= MAX_SCALE:
                return reasons.BAD_AVRO, count, position
            scale = value
        elif op == ops.GAP:
            kind, value = TEXT, position
        elif op == ops.COUNT:
            value = signed(step["size"])
        elif op == ops.ENUM or op == ops.UNION:
            if not 0 <= value < step["size"]:
                return reasons.BAD_AVRO, count, position
            if op == ops.UNION:
                at = steps[at + value]["to"]
                continue
            symbol = steps[step["to"] + value]
            kind, value, length = TEXT, symbol["to"], symbol["size"]
        elif op == ops.FIXED or op == ops.FIXED_DECIMAL or op == ops.FIXED_UUID:
            kind, value, length = (
                UUID_BYTES if op == ops.FIXED_UUID else TEXT,
                position,
                step["size"],
            )
            position += length
            if op == ops.FIXED_DECIMAL and position <= end:
                kind, value, length = _read_decimal(step, data, value, length, signed(step["to"]))
        else:
            if op == ops.JUMP:
                at = step["to"]
            elif op == ops.RETURN and depth == 0:
                return reasons.OK, count, position
            elif op == ops.RETURN:
                depth -= 1
                at = stack[depth, _COUNTER]
            elif op == ops.OPEN or op == ops.CALL:
                items += 1
                if depth == len(stack):
                    return reasons.TOO_DEEP, count, position
                stack[depth, _COUNTER], stack[depth, _OUTER_KEY] = at, map_key
                depth += 1
                at = step["to"] if op == ops.CALL else at
            elif op == ops.NEXT:
                items += 1
                stack[depth - 1, _COUNTER] -= 1
                at = step["to"] - (stack[depth - 1, _COUNTER] == 0)
            elif value == 0:  # the BLOCK that ends its array or map
                depth -= 1
                at, map_key = step["to"], stack[depth, _OUTER_KEY]
            else:
                if value < 0:  # the block's size in bytes follows
                    _, position = read_long(data, position)
                    if not 0 <= position <= end or value == -(2**63):
                        return _fault_of_long(position, end), count, position
                stack[depth - 1, _COUNTER] = abs(value)
            if items > _MAX_ITEMS:
                return reasons.TOO_MANY_VALUES, count, position
            continue

        if position > end:
            return reasons.CUT_SHORT, count, position
        if step["field"] >= 0:
            if count == most:
                return (
                    OUT_OF_ROOM if most == len(cells) else reasons.TOO_MANY_VALUES,
                    count,
                    position,
                )
            slot = unsigned(count)
            put_cell(cells, slot, step["field"], step["key"] + map_key, kind, value, length)
            count += 1


@kernel
def _decode(
    frames: Array,
    steps: Array,
    stack: Array,
    is_block: bool,
    data: Array,
    starts: Array,
    lengths: Array,
    cells: Array,
    bounds: Array,
    status: Array,
) -> int:
    """In a block, each of `lengths` comes in as the block's and goes out as the event's."""
    bounds[0] = end = 0
    for event in range(len(lengths)):
        length, count = lengths[event], bounds[event]
        position = end if is_block and event else starts[event]
        end = (starts[0] if is_block else position) + max(length, 0)
        first_step, body = find_body(frames, data, position, length)
        if length < 0:
            reason = reasons.SKIPPED
        elif length > reasons.MAX_EVENT_BYTES and not is_block:
            reason = reasons.TOO_LARGE
        elif first_step == NO_START:
            reason = reasons.NOT_FRAMED
        else:
            reason, count, after = _decode_event(
                steps[first_step:], stack, data, body, end, cells, count
            )
            if reason == OUT_OF_ROOM:
                return OUT_OF_ROOM
            if reason == reasons.OK and is_block:
                lengths[event], end = after - position, after
            elif reason == reasons.OK and after != end:
                reason = reasons.LEFT_OVER
        status[event] = reason
        bounds[event + 1] = count if reason == reasons.OK else bounds[event]
    return 0
