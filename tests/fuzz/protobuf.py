"""Protobuf's decoder against the library. An input's first byte chooses the fields."""

import functools
from random import Random

from google.protobuf.message import DecodeError

from streamgrad.codecs.protobuf.decoder import BareProtobuf
from streamgrad.codecs.protobuf.values import python_value
from streamgrad.events.cells import TEXT
from streamgrad.events.paths import FieldTree
from testbed.random_avro import decoded_cells, expected_cells
from testbed.random_protobuf import EVERY_KIND, compiled, fill_at_random, in_order, random_paths

_CASES = 16


@functools.cache
def _decoder(case):
    schema, kind = compiled(EVERY_KIND)
    tree = FieldTree(random_paths(Random(case), kind))
    return tree, BareProtobuf(schema, tree)


def run(data):
    if not data:
        return
    (tree, decoder), payload = _decoder(data[0] % _CASES), data[1:]
    cells = decoder.decode([payload, b"\x7f", payload])
    assert cells.status[0] == cells.status[2], "an event's neighbours changed its fate"
    used = cells.cells[: cells.bounds[-1]]
    texts = used[used["kind"] >= TEXT]
    assert (texts["value"] >= 0).all() and (
        texts["value"] + texts["length"] < len(cells.data)
    ).all()
    try:
        message = compiled(EVERY_KIND)[1].FromString(payload)
        expected = in_order(expected_cells(tree, python_value(message)))
        found = in_order(decoded_cells(cells, 0))
    except (DecodeError, OverflowError):  # we look only at the fields that are asked for
        return
    if not cells.status[0]:
        assert found == expected
    elif b"" != payload == message.SerializeToString():
        message.DiscardUnknownFields()  # which a field of the wrong type is to the library
        assert message.SerializeToString() != payload, "a sound event was refused"


def seeds():
    random, kind = Random(0), compiled(EVERY_KIND)[1]
    for case in range(300):
        message = fill_at_random(random, kind(), depth=1)
        for field, _ in random.sample(listed := message.ListFields(), max(len(listed) - 3, 0)):
            message.ClearField(field.name)
        yield bytes([case % _CASES]) + message.SerializeToString()
