"""Decodes Protobuf into cells. numba checks no bounds, so every length is checked here.

It takes events as libraries write them. One that gives a field twice, or a map's entry in another
form, is marked to be rewritten.
"""

from typing import Any, NamedTuple

import numpy as np

from streamgrad.codecs.frames import NO_START, find_body
from streamgrad.codecs.payloads import OUT_OF_ROOM
from streamgrad.codecs.protobuf import plan as ops
from streamgrad.codecs.protobuf.plan import NO_SLOT, NO_STEP, Tables
from streamgrad.codecs.protobuf.scalars import (
    as_number,
    as_symbol,
    hash_of_number,
    read_raw,
    read_time,
    read_varint,
    skip_group,
)
from streamgrad.events import reasons
from streamgrad.events.cells import INTEGER, TEXT, put_cell
from streamgrad.events.reasons import BAD_PROTOBUF, OK
from streamgrad.events.text import hash_bytes, is_utf8, mix
from streamgrad.jit import Array, inlined, kernel, shift_right, signed, unsigned

TO_REWRITE = 255  # a status
_NODE, _END, _KEY, _SERIAL = range(4)  # of a message that is open


class Scratch(NamedTuple):
    """Each message gets a new serial number, so nothing has to be cleared."""

    stack: Array
    seen: Array  # by depth and slot: the serial of the last message that had it
    map_keys: Array  # a hash table, of the event's serial and a key
    digits: Array
    serial: Array

    @classmethod
    def of(cls, slots: int) -> "Scratch":
        return cls(
            np.zeros((reasons.MAX_DEPTH, 4), np.int64),
            np.zeros((reasons.MAX_DEPTH, slots), np.int64),
            np.zeros((2 << reasons.MAX_VALUES.bit_length(), 2), np.int64),
            np.zeros(96, np.uint8),
            np.zeros(1, np.int64),
        )


@inlined
def _step_of(tables: Tables, node: Any, number: int) -> int:
    if number < node["lookup_size"]:
        return signed(tables.lookup[unsigned(node["lookup"] + number)])
    for at in range(node["first_step"], node["stop_step"] if number >= ops.DIRECT_NUMBERS else 0):
        if tables.steps[at]["number"] == number:
            return signed(at)
    return NO_STEP


@inlined
def _is_repeated_key(table: Array, event_serial: int, name: int) -> bool:
    slot = name & (len(table) - 1)
    while table[slot, 0] == event_serial:
        if table[slot, 1] == name:
            return True
        slot = (slot + 1) & (len(table) - 1)
    table[slot, 0], table[slot, 1] = event_serial, name
    return False


@inlined
def _read_entry(
    steps: Array, step: Any, scratch: Scratch, data: Array, position: int, end: int
) -> tuple[int, int, int, int]:
    """A status; and the hash of the key, and the value's step and position."""
    key, at = steps[step["to"]], signed(step["to"]) + 1
    if position == end or data[position] != 1 << 3 | key["wire"]:
        return TO_REWRITE, 0, 0, 0
    raw, position = read_raw(key["wire"], data, position + 1, end)
    if not 0 <= position < end or data[position] != 2 << 3 | steps[at]["wire"]:
        return TO_REWRITE, 0, 0, 0
    if read_raw(steps[at]["wire"], data, position + 1, end)[1] != end:
        return TO_REWRITE, 0, 0, 0
    if key["op"] != ops.STRING:
        name = hash_of_number(signed(key["op"]), raw, scratch.digits)
    elif is_utf8(data, position - raw, raw):
        name = hash_bytes(data, position - raw, raw)
    else:
        return reasons.BAD_TEXT, 0, 0, 0
    for named in range(at + 1, at + 1 + step["size"]):
        if steps[named]["name"] == name:
            return OK, name, named, position + 1
    return OK, name, at, position + 1


@inlined
def _put_number(steps: Array, step: Any, key: int, raw: int, cells: Array, count: int) -> int:
    (kind, value), length = as_number(step["op"], raw), 0
    if step["op"] == ops.ENUM:
        kind, value, length = as_symbol(steps, step, value)
        if kind == INTEGER and step["is_closed"]:
            return count
    put_cell(cells, unsigned(count), step["field"], key, kind, value, length)
    return count + 1


@inlined
def _count_item(step: Any, key: int, items: int, cells: Array, count: int) -> int:
    if step["counter"] < 0 or key:
        return count
    put_cell(cells, unsigned(count), step["counter"], 0, INTEGER, items, 0)
    return count + 1


@inlined
def _decode_event(
    tables: Tables,
    scratch: Scratch,
    root: int,
    data: Array,
    position: int,
    end: int,
    cells: Array,
    count: int,
) -> tuple[int, int]:
    """Append one event's cells; give its status and the new count of cells."""
    steps, stack, seen = tables.steps, scratch.stack, scratch.seen
    most = min(count + reasons.MAX_VALUES, len(cells) - 2)
    full = OUT_OF_ROOM if most == len(cells) - 2 else reasons.TOO_MANY_VALUES
    scratch.serial[0] += 1
    depth, number, outer_key, entries = 0, root, 0, 0
    serial = event_serial = scratch.serial[0]
    while True:
        node = tables.nodes[unsigned(number)]
        if count > most:
            return full, count
        if position == end:
            for step in steps[node["first_step"] : node["stop_step"]]:
                key = step["key"] + (0 if step["resets_key"] else outer_key)
                if not step["has_zero"]:
                    count = _count_item(step, key, 0, cells, count)
                elif seen[unsigned(depth), unsigned(step["slot"])] == serial:
                    continue
                elif step["op"] <= ops.ENUM:
                    count = _put_number(steps, step, key, 0, cells, count)
                else:
                    put_cell(cells, unsigned(count), step["field"], key, TEXT, position, 0)
                    count += 1
                if count > most:
                    return full, count
            if not depth:
                return OK, count
            depth -= 1
            number, end = stack[depth, _NODE], stack[depth, _END]
            outer_key, serial = stack[depth, _KEY], stack[depth, _SERIAL]
            continue

        tag, position = read_varint(data, position, end)
        if position < 0 or not 8 <= tag < 1 << 32:
            return BAD_PROTOBUF, count
        wire, at = tag & 7, _step_of(tables, node, shift_right(tag, 3))
        raw, after = read_raw(wire, data, position, end)
        after = skip_group(data, position, end) if wire == ops.GROUP_START else after
        if after < 0:
            return BAD_PROTOBUF, count
        position = after
        if at == NO_STEP:
            continue
        step = steps[unsigned(at)]
        key = step["key"] + (0 if step["resets_key"] else outer_key)
        if step["slot"] != NO_SLOT:
            if seen[unsigned(depth), unsigned(step["slot"])] == serial:
                return TO_REWRITE, count
            seen[unsigned(depth), unsigned(step["slot"])] = serial
        if wire != step["wire"] and step["op"] != ops.SKIP:
            if wire != ops.DELIMITED or step["slot"] != NO_SLOT:
                return BAD_PROTOBUF, count
            position = after - raw
            while position < after:  # packed
                raw, position = read_raw(step["wire"], data, position, after)
                if position < 0 or count > most:
                    return BAD_PROTOBUF if position < 0 else full, count
                count = _put_number(
                    steps, step, key, raw, cells, _count_item(step, key, 1, cells, count)
                )
            continue
        count = _count_item(step, key, 1, cells, count)
        if step["op"] == ops.MAP:
            status, name, value_at, start = _read_entry(
                steps, step, scratch, data, after - raw, after
            )
            entries += 1
            if status != OK or entries > reasons.MAX_VALUES:
                return reasons.TOO_MANY_VALUES if status == OK else status, count
            placed = signed(name + mix(((serial - event_serial) << 20) + at))
            if _is_repeated_key(scratch.map_keys, event_serial, placed):
                return TO_REWRITE, count
            key += name if value_at == step["to"] + 1 else 0
            step = steps[unsigned(value_at)]
            key = step["key"] + (0 if step["resets_key"] else key)
            raw = read_raw(step["wire"], data, start, after)[0]

        op = step["op"]
        if op <= ops.ENUM:
            count = _put_number(steps, step, key, raw, cells, count)
        elif op <= ops.BYTES:
            if op == ops.STRING and not is_utf8(data, after - raw, raw):
                return reasons.BAD_TEXT, count
            put_cell(cells, unsigned(count), step["field"], key, TEXT, after - raw, raw)
            count += 1
        elif op <= ops.DURATION:
            kind, value = read_time(signed(op), data, after - raw, after)
            if kind < 0:
                return BAD_PROTOBUF, count
            put_cell(cells, unsigned(count), step["field"], key, kind, value, 0)
            count += 1
        elif op == ops.MESSAGE:
            if depth == len(stack) - 1:
                return reasons.TOO_DEEP, count
            stack[depth, _NODE], stack[depth, _END] = number, end
            stack[depth, _KEY], stack[depth, _SERIAL] = outer_key, serial
            scratch.serial[0] += 1
            depth, serial, outer_key = depth + 1, scratch.serial[0], key
            number, position, end = signed(step["to"]), after - raw, after


@kernel
def decode_messages(
    frames: Array,
    tables: Tables,
    scratch: Scratch,
    data: Array,
    starts: Array,
    lengths: Array,
    cells: Array,
    bounds: Array,
    status: Array,
) -> int:
    bounds[0] = 0
    for event in range(len(lengths)):
        length, count = lengths[event], bounds[event]
        root, body = find_body(frames, data, starts[event], length)
        if length < 0:
            reason = reasons.SKIPPED
        elif length > reasons.MAX_EVENT_BYTES:
            reason = reasons.TOO_LARGE
        elif root == NO_START:
            reason = reasons.NOT_FRAMED
        else:
            end = starts[event] + length
            reason, count = _decode_event(tables, scratch, root, data, body, end, cells, count)
            if reason == OUT_OF_ROOM:
                return OUT_OF_ROOM
        status[event] = reason
        bounds[event + 1] = count if reason == OK else bounds[event]
    return 0
