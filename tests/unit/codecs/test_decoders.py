import io
import itertools
import json
import os
import subprocess
import sys
from random import Random

import fastavro
import pytest

from streamgrad.codecs.avro.decoder import AvroDecoder
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.events import reasons
from streamgrad.events.paths import FieldTree
from testbed.random_avro import (
    decoded_cells,
    expected_cells,
    random_fields,
    random_schema,
    random_value,
    record,
    write,
)


def random_case(seed):
    random = Random(seed)
    schema, tree = random_schema(random), FieldTree(random_fields(random))
    return random, schema, tree, [random_value(random, schema) for _ in range(10)]


def damaged(random, payload):
    changed = bytearray(payload or b"\0")
    at = random.randrange(len(changed))
    changed[at : at + random.randint(0, 2)] = random.choice(
        [b"", random.randbytes(1), b"\xff" * 9, b"\x80" * 11, b'"', b"\\u", b"[", b"}", b"1e"]
    )
    return bytes(changed)


def to_json(value, random):
    options = {"ensure_ascii": random.random() < 0.5, "indent": random.choice([None, 1])}
    return json.dumps(value, default=str, **options).encode()


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_avro_decodes_as_fastavro_does(first_seed):
    cells_compared = 0
    for seed in range(first_seed, first_seed + 100):
        _, schema, tree, values = random_case(seed)
        payloads = [write(schema, value) for value in values]
        cells = AvroDecoder(schema, tree).decode(payloads)
        assert not cells.status.any(), seed
        for event, payload in enumerate(payloads):
            expected = expected_cells(tree, fastavro.schemaless_reader(io.BytesIO(payload), schema))
            assert decoded_cells(cells, event) == expected, seed
            cells_compared += len(expected)
    assert cells_compared > 500


def test_every_cut_or_lengthened_avro_event_is_rejected():
    for seed in range(200):
        _, schema, tree, values = random_case(seed)
        payload = write(schema, values[0])
        cuts = [payload[:length] for length in range(len(payload))]
        status = AvroDecoder(schema, tree).decode([*cuts, payload + b"\0", payload]).status.tolist()
        assert set(status[:-2]) <= {reasons.CUT_SHORT, reasons.BAD_AVRO}, seed
        assert status[-2:] == [reasons.LEFT_OVER, reasons.OK], seed


def test_corrupted_avro_is_rejected_or_read_as_fastavro_reads_it():
    accepted = rejected = 0
    for seed in range(200):
        random, schema, tree, values = random_case(seed)
        payloads = [damaged(random, write(schema, value)) for value in values * 5]
        cells = AvroDecoder(schema, tree).decode(payloads)
        for event, payload in enumerate(payloads):
            if cells.status[event]:
                rejected += 1
                assert cells.bounds[event] == cells.bounds[event + 1]
                continue
            stream = io.BytesIO(payload)
            try:
                expected = expected_cells(tree, fastavro.schemaless_reader(stream, schema))
            except (OverflowError, ValueError) as error:  # beyond Python's dates
                assert not isinstance(error, UnicodeError), seed
                continue
            accepted += 1
            assert stream.tell() == len(payload), seed
            assert cells.bounds[event + 1] - cells.bounds[event] == len(expected), seed
    assert accepted > 1000 and rejected > 1000


def test_json_decodes_as_the_json_module_does_and_rejects_what_it_does():
    rejected = 0
    for seed in range(200):
        random, _, tree, values = random_case(seed)
        payloads = [to_json(value, random) for value in values]
        payloads += [damaged(random, payload) for payload in payloads * 3]
        cells = JsonDecoder(tree).decode(payloads)
        for event, payload in enumerate(payloads):
            try:
                value = json.loads(payload.decode())
            except ValueError:
                value = None
            assert (cells.status[event] == reasons.OK) == isinstance(value, dict), payload
            rejected += value is None
            if event < len(values):
                assert decoded_cells(cells, event) == expected_cells(tree, value), seed
    assert rejected > 1000


def test_json_is_not_misread_for_how_earlier_events_spelled_their_members():
    tree = FieldTree(["a", "b", "c", "n.b"])
    payloads = [
        b'{"a":1,"b":2}',
        b'{"a":1,"c":2}',
        b'{"a":1,"bb":2}',
        b'{"a":1,"\\u0062":2}',
        b'{"a":1,"b0062":2}',
        b'{"n":{"a":1,"b":2},"b":3}',
        b'{"a":{},"b":2}',
        b'{"a":[1,"b"],"b":2}',
        b'{"a":1,"' + b"b" * 60 + b'":2,"b":3}',
    ]
    broken = [b'{"a":[1,"b":2]}', b'{"a":{,"b":2}}', b'{"a":1,"b":', b'{"a":1,"b"']
    decoder = JsonDecoder(tree)
    for first, second in itertools.product(payloads, payloads + broken):
        cells = decoder.decode([first, second, b":2}"])
        if second in broken:
            assert cells.status[1] == reasons.BAD_JSON, (first, second)
        else:
            assert decoded_cells(cells, 1) == expected_cells(tree, json.loads(second))


def test_decoders_stay_in_bounds():
    """The tests above, on kernels that check every index."""
    checked = {"NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not stay_in_bounds"]
    done = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_avro_blocks_may_state_their_size():
    decoder = AvroDecoder(record(a={"type": "array", "items": "long"}), FieldTree(["a"]))
    two_blocks = bytes([3, 4, 2, 4, 2, 6, 0])
    assert decoded_cells(decoder.decode([two_blocks]), 0) == [(0, 0, 1), (0, 0, 2), (0, 0, 3)]


def test_a_recursive_schema_is_read_up_to_the_limit_on_nesting():
    schema, tree = record(a="long", next=["null", "Event"]), FieldTree(["a", "next.a"])
    chains = [b"\x02\x02" * links + b"\x04\x00" for links in (10, 100)]
    cells = AvroDecoder(schema, tree).decode(chains)
    assert decoded_cells(cells, 0) == [(0, 0, 1), (1, 0, 1)]
    assert cells.status[1] == reasons.TOO_DEEP


def test_events_past_a_limit_are_rejected_at_once():
    nulls = AvroDecoder(record(a={"type": "array", "items": "null"}), FieldTree(["a"]))
    assert nulls.decode([b"\xfe" + b"\xff" * 7 + b"\x01\x00"]).status[0] == reasons.TOO_MANY_VALUES
    payloads = [b'{"a":' + b"[" * 100, b'{"a":[' + b"1," * 100_001 + b"1]}", bytes(9 << 20), None]
    status = JsonDecoder(FieldTree(["a"])).decode(payloads).status.tolist()
    assert status == [reasons.TOO_DEEP, reasons.TOO_MANY_VALUES, reasons.TOO_LARGE, reasons.SKIPPED]
