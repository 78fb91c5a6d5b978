"""What is fuzzed, and what must hold of it. An input's first two bytes choose the case."""

import csv
import functools
import io
import json
import math
import re
from datetime import UTC, datetime, timedelta
from random import Random

import fastavro
import numpy as np

from streamgrad.codecs.avro.decoder import AvroDecoder, FramedAvro
from streamgrad.codecs.avro.framing import BareDecoder
from streamgrad.codecs.avro.schemas import fingerprint_frame
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.schema_finder import SchemaFinder
from streamgrad.codecs.wire import frame_of, id_frame
from streamgrad.config.conditions import parse_filter
from streamgrad.events import reasons
from streamgrad.events.cells import FLOAT, INTEGER, TEXT
from streamgrad.events.values.numerals import NOT_PARSED
from streamgrad.events.values.times import EITHER_ORDER
from streamgrad.features.featurize import Featurizer
from streamgrad.features.layout import table_size
from streamgrad.features.scaling import fit_scaling
from streamgrad.features.spec import Spec
from streamgrad.features.stages import Stages
from streamgrad.files.csv.splitting import split_rows
from streamgrad.files.csv.text_table import TextTable
from testbed.learning import make_config
from testbed.random_avro import (
    EPOCH,
    decoded_cells,
    expected_cells,
    random_schema,
    random_value,
    write,
)
from tests.fuzz.probes import number_of_text, time_of_text

_NUMBER = re.compile(rb"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_RECURSIVE = {
    "type": "record",
    "name": "Link",
    "fields": [
        {"name": "a", "type": {"type": "array", "items": ["null", "string", "Link"]}},
        {"name": "b", "type": {"type": "map", "values": ["double", "Link"]}},
        {"name": "d", "type": "boolean"},
    ],
}
SCHEMAS = [random_schema(Random(seed)) for seed in range(63)] + [_RECURSIVE]
FRAMES = [
    [id_frame(number + 1), b"\1" + bytes([number]) * 16, fingerprint_frame(schema)][number % 3]
    for number, schema in enumerate(SCHEMAS)
]
CONFIGS = [
    make_config({"field": "d"}, numeric=["a"], categorical=["b"], text=["c"], ngrams=3),
    make_config(
        {"field": "after.d"},
        categorical=["after.a", "after.b"],
        time=["after.c"],
        loose=["after.a"],
        truth_values=["after.b"],
        missing={"after.a": ["x", 7]},
        time_format={"after.c": "dmy"},
    ),
    make_config({"field": "d", "weight": "a.a"}, time=["a"], linear=["b"], categorical=["c.a"]),
    make_config(
        {"field": "d", "positive": "x"},
        text=["a", "b"],
        numeric=["c"],
        time=["b.b"],
        overlaps=[["a", "b"]],
        crosses=[["a", "c"], ["b", "b.b", "c.c"]],
    ),
    make_config({"field": "d"}, {"loss": "squared"}, categorical=["a", "b.a"], numeric=["c.b"]),
    make_config(
        {
            "field": "d",
            "positive_if": "> 1.5",
            "filter": 'a != "x" and b.a not in [1, 2.5] and c < "2030-01-01"',
            "id": "b",
            "id_window": 2,
        },
        categorical=["a"],
    ),
]


@functools.cache
def featurizer(case):
    spec = Spec.of(CONFIGS[case])
    numbers = np.random.default_rng(0).normal(size=(50, len(spec.numbers) + 2))
    return Featurizer(spec), fit_scaling(numbers, spec)


def tree(case):
    return featurizer(case % len(CONFIGS))[0].tree


@functools.cache
def bare_decoder(case):
    return BareDecoder(SCHEMAS[case % len(SCHEMAS)], tree(case), is_certain=case % 2)


@functools.cache
def block_decoder(case):
    return AvroDecoder(SCHEMAS[case % len(SCHEMAS)], tree(case))


def check_cells(case, cells):
    """Cells point into their buffer, and give finite features inside the table."""
    used = cells.cells[: cells.bounds[-1]]
    texts = used[used["kind"] >= TEXT]
    assert (np.diff(cells.bounds) >= 0).all() and (texts["length"] >= 0).all()
    assert (texts["value"] >= 0).all() and (
        texts["value"] + texts["length"] < len(cells.data)
    ).all()
    features, scaling = featurizer(case % len(CONFIGS))
    cells = Stages(features.spec, labelled=case < 192).apply(cells)
    for rows in features.all_rows(cells, scaling, labelled=case < 192):
        assert (rows.indices[: rows.bounds[-1]] < table_size(features.spec)).all()
        if not features.spec.features.linear:  # SGD rejects a linear term that overflows
            assert np.isfinite(rows.values[: rows.bounds[-1]]).all()
        for row in np.flatnonzero(rows.status):
            assert features.explain_status(rows, row)


def check_against_fastavro(case, cells, event, schema, body):
    stream = io.BytesIO(body)
    try:
        expected = expected_cells(
            tree(case), value := fastavro.schemaless_reader(stream, schema), tree(case).root(value)
        )
    except (ArithmeticError, ValueError) as error:  # beyond Python's dates or decimals
        assert not isinstance(error, UnicodeError)
        return
    assert stream.tell() == len(body)
    found = decoded_cells(cells, event)
    if "'map'" in repr(schema) and len(found) > len(expected):
        return  # a repeated key, of which a dict keeps one value
    assert len(found) == len(expected)
    for (*place, value), (*expected_place, wanted) in zip(found, expected, strict=True):
        assert place == expected_place
        # fastavro rounds a decimal to the schema's precision.
        is_close = type(value) is float and math.isclose(value, wanted, rel_tol=1e-11)
        assert value == wanted or is_close or (value != value and wanted != wanted)


def bare_avro(case, data):
    cells, schema = bare_decoder(case).decode([data, None, data]), SCHEMAS[case % len(SCHEMAS)]
    assert cells.status[0] == cells.status[2], "an event's neighbours changed its fate"
    if cells.status[0] == reasons.OK:
        check_against_fastavro(case, cells, 0, schema, data.removeprefix(fingerprint_frame(schema)))
    check_cells(case, cells)


def framed_avro(case, data):
    known = dict(zip(FRAMES, SCHEMAS, strict=True))
    payloads = data.split(b"\xfe\xfe\xfe")[:3]
    header = [("__value_schema_id", FRAMES[case % len(FRAMES)])]
    cells = SchemaFinder(FramedAvro(tree(case)), known.get).decode(
        payloads, lambda _: header * (case > 200)
    )
    for event, payload in enumerate(payloads):
        if cells.status[event] == reasons.OK and case <= 200:
            frame = frame_of(payload)
            check_against_fastavro(case, cells, event, known[frame], payload[len(frame) :])
    check_cells(case, cells)


def avro_block(case, data):
    if decoded := block_decoder(case).decode_block(data, case % 4):
        cells, lengths = decoded
        ends = lengths.cumsum().tolist()
        bodies = [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        alone = block_decoder(case).decode(bodies)
        assert not alone.status.any() and (alone.bounds == cells.bounds).all()


def json_event(case, data):
    cells = JsonDecoder(tree(case), checks_names=case > 200).decode([data, b'"}', data])
    assert cells.status[0] == cells.status[2], "an event's neighbours changed its fate"
    check_cells(case, cells)
    if b"payload" in data or data[:1] == b"\0" or cells.status[0] == reasons.TOO_DEEP or case > 200:
        return
    try:
        value = json.loads(data.decode(), parse_int=float)
    except (ValueError, RecursionError):
        value = None
    assert (cells.status[0] == reasons.OK) == isinstance(value, dict)


def number(case, data):
    kind, value = number_of_text(data)
    assert (kind != NOT_PARSED) == bool(_NUMBER.fullmatch(data))
    if kind == INTEGER:
        assert value == int(data)
    if kind == FLOAT:
        assert np.int64(value).view(np.float64) == float(data)


def time(case, data):
    micros = time_of_text(data)
    if micros <= EITHER_ORDER:
        return
    try:
        moment = datetime.fromisoformat(data.decode())
        wanted = moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH
    except ValueError:  # a spelling that only we read, such as a leap second
        return
    # Python takes any character to part the date from the time, even the sign of a zone.
    if data[10:11] not in (b"+", b"-") and data[4:5] == b"-":
        assert timedelta(microseconds=micros) == wanted


def text_value(case, data):
    text = data.decode(errors="replace")
    event = json.dumps({"a": text, "b": text[::-1], "c": text, "d": 1}, ensure_ascii=False)
    check_cells(case, JsonDecoder(tree(case)).decode([event.encode()]))
    try:
        parse_filter(text)
    except ValueError as error:
        assert "filter" in str(error) or "cannot read" in str(error) or "list" in str(error)


def delimited_text(case, data):
    """Where quotes are as the standard has them, the rows are those of the csv module."""
    width, text = case % 3 + 1, data.decode(errors="replace").replace("\0", "") + "\n"
    split = split_rows(text.encode(), ",", width)
    table = TextTable(split.data, split.spans, dict(zip("abc", range(width), strict=False)))
    for cells in table.cells(tree(case), keeps_empty=case % 2):
        check_cells(case, cells)
    found = [list(row.values()) for row in table.to_pylist()]
    if ' "' in text or (width == 1 and '"' in text) or split.end < len(text.encode()):
        return
    rows = csv.reader(io.StringIO(text, newline=""))
    assert found == [row for row in rows if "".join(row).strip(" \t\n\v\f\r")]


TARGETS = [bare_avro, framed_avro, avro_block, json_event, number, time, text_value, delimited_text]


def run(data):
    if len(data) >= 2:
        TARGETS[data[0] % len(TARGETS)](data[1], data[2:])


def seeds():
    """Valid inputs of every target, for the fuzzer to start from."""
    random = Random(0)
    for case, (schema, frame) in enumerate(zip(SCHEMAS, FRAMES, strict=True)):
        is_recursive = schema is _RECURSIVE
        value = (
            {"a": [None], "b": {"k": 1.0}, "d": True}
            if is_recursive
            else random_value(random, schema)
        )
        body = write(schema, value)
        yield bytes([0, case]) + body
        yield bytes([1, case]) + frame + body
        yield bytes([2, case]) + body * (case % 4)
        yield bytes([3, case]) + json.dumps(value, default=str).encode()
    decimal = {"field": "a", "name": "org.apache.kafka.connect.data.Decimal"}
    members = [
        decimal | {"parameters": {"scale": "2"}},
        {"field": "c", "name": "io.debezium.time.Date"},
    ]
    envelope = {"schema": {"fields": members}, "payload": {"a": "AxY=", "c": 9, "d": True}}
    yield bytes([3, 0]) + json.dumps(envelope).encode()
    for held in (
        {"scale": 2, "value": "AxY="},
        {"$date": {"$numberLong": "1"}},
        {"x.Y": {"NULL": True}},
    ):
        yield from (
            bytes([3, case]) + json.dumps({"a": held, "B": 1}).encode() for case in (0, 205)
        )
    for case in range(3):
        yield bytes([7, case]) + b",".join([b'"a ""b""\n"', b"1.5", b"x y"][: case + 1]) + b"\r\n"
    for text in (
        "-12.5e-3",
        "9223372036854775807",
        "2024-02-29T12:30:59.123+05:30",
        "N/A",
        "Tue, 4 Mar 2025 2:05:09 PM GMT+0100 (CET)",
        "31/01/24 10:15",
        "20240106T103000Z",
        "-P1DT2H3.5S",
        "1,234,567",
        "123E4567-E89B-12D3-A456-426614174000",
        "É é 語",
    ):
        for target in (4, 5, 6):
            yield from (bytes([target, case]) + text.encode() for case in range(len(CONFIGS)))
