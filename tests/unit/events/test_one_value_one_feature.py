"""Rows of every logical type get one prediction, by every format and route."""

import csv
import json
from random import Random

import fastavro
import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest
from msgspec.structs import replace
from pyarrow import parquet

from streamgrad.api import Model
from streamgrad.autoconfig.avro_schema import infer_schema
from streamgrad.autoconfig.sampling import sample_events
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import Files, Source
from streamgrad.events.request import FieldRequest
from streamgrad.features.spec import Spec
from streamgrad.files.file_stream import FileStream
from streamgrad.files.reading import read_files
from streamgrad.model.file import save_state
from streamgrad.producers.encoding import EventEncoder
from streamgrad.training.online.train import train
from testbed.learning import make_config, score_cells, source_decoder
from testbed.pipeline import streamgrad
from testbed.random_avro import record
from tests.support.files import predictions
from tests.support.logical_values import COLUMNS
from tests.support.serving import Server

ROWS = 150


def config_of(prefix=""):
    kinds = ("numeric", "categorical", "text", "time")
    features = {k: [prefix + n for n, c in COLUMNS.items() if k in c.kinds] for k in kinds}
    # Only here is 7.90 as text the number 7.9, and 1e-05 no code.
    loose = [prefix + name for name in ("double", "money", "wide", "account", "moment")]
    spellings = {"loose": loose, "truth_values": [f"{prefix}truth"]}
    return make_config({"field": f"{prefix}y"}, {"bits": 20}, **features, **spellings)


def make_rows(random):
    values = {name: [column.make(random) for _ in range(8)] for name, column in COLUMNS.items()}
    return [
        {name: random.choice([*pool, None]) for name, pool in values.items()}
        | {"y": random.randrange(2)}
        for _ in range(ROWS)
    ]


def spelled(rows, spellings):
    spellings = spellings | {"y": int}
    return [{k: None if v is None else spellings[k](v) for k, v in row.items()} for row in rows]


def write_csv(path, rows, random):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(spelled(rows, {n: random.choice(c.texts) for n, c in COLUMNS.items()}))


def as_json(rows, random):
    return spelled(rows, {n: random.choice(c.texts + c.json) for n, c in COLUMNS.items()})


def write_json(path, rows, random):
    path.write_bytes(b"\n".join(encode_json(as_json(rows, random))) + b"\n")


def as_connect(rows):
    schema = {"fields": [{"field": name} | column.connect[0] for name, column in COLUMNS.items()]}
    stored = spelled(rows, {name: column.connect[1] for name, column in COLUMNS.items()})
    return [{"schema": schema, "payload": row} for row in stored]


def write_connect(path, rows, _):
    path.write_bytes(b"\n".join(encode_json(as_connect(rows))) + b"\n")


def avro_of(random):
    """A schema whose logical types fastavro does not see, with what each field stores."""
    chosen = {name: random.choice(column.avro) for name, column in COLUMNS.items()}
    types = {
        name: ["null", kind | {"name": f"Of_{name}"} if isinstance(kind, dict) else kind]
        for name, (kind, _) in chosen.items()
    }
    return record(**types, y="int"), {name: stored for name, (_, stored) in chosen.items()}


def write_avro(path, rows, random):
    schema, stored = avro_of(random)
    # fastavro would refuse some of the types, and convert the values of others.
    hidden = json.dumps(schema).replace("logicalType", "hidden_Type")
    with path.open("wb") as file:
        fastavro.writer(file, json.loads(hidden), spelled(rows, stored))
    path.write_bytes(path.read_bytes().replace(b"hidden_Type", b"logicalType"))


def as_table(rows):
    types = {name: column.arrow for name, column in COLUMNS.items()} | {"y": pa.int8()}
    stored = [row | {"uuid": row["uuid"] and row["uuid"].bytes} for row in rows]
    return pa.Table.from_pylist(stored, pa.schema(types))


def write_parquet(path, rows, _):
    parquet.write_table(as_table(rows), path)


WRITERS = [write_csv, write_json, write_connect, write_avro, write_parquet]


def written(folder, rows, random):
    for write in WRITERS:
        write(path := folder / write.__name__, rows, random)
        yield FileStream([str(path)])


@pytest.mark.parametrize("seed", range(12))
def test_every_format_teaches_and_gets_the_same(tmp_path, seed):
    rows = make_rows(random := Random(seed))
    files = list(written(tmp_path, rows, random))
    model = Model(train(config_of(), files[0]))
    expected = pytest.approx(model.predict(rows), rel=1e-9)
    assert model.state.head.total("learned") == len(set(expected.expected)) == ROWS
    for data in files:
        assert predictions(model, data) == expected, data.paths
        assert Model(train(config_of(), data)).predict(rows) == expected, data.paths

    table = as_table(rows)
    with_text_ids = table.set_column(
        0, "uuid", [[row["uuid"] and str(row["uuid"]) for row in rows]]
    )
    for events in (
        table,
        with_text_ids.to_pandas(types_mapper=pandas.ArrowDtype),
        polars.from_arrow(with_text_ids),
        as_connect(rows),
    ):
        assert model.predict(events) == expected, type(events)
    assert model.predict(pandas.DataFrame(rows, dtype=object)) == expected
    assert list(map(model.predict_one, as_json(rows, random))) == expected
    ranked = model.rank({}, as_json(rows, random), k=ROWS, explore=0).results
    assert [result.prediction for result in sorted(ranked, key=lambda r: r.index)] == expected


@pytest.mark.parametrize("seed", range(4))
def test_produce_keeps_every_value(tmp_path, seed):
    """Into the schema that `init` infers, and into one of logical types."""
    rows = make_rows(random := Random(seed))
    files = list(written(tmp_path, rows, random))
    model = Model(train(config_of(), files[0]))
    for data in files:
        inferred = infer_schema(sample_events(data.paths, Files()), "rows")
        for schema in [inferred, avro_of(random)[0]][: 1 + ("parquet" in data.paths[0])]:
            config = replace(config_of(), source=Source(topic="rows", schema=json.dumps(schema)))
            (batch,) = read_files(
                data.paths, Files(), FieldRequest(verbatim=Spec.of(config).worded_fields)
            )
            cells = source_decoder(config).decode(EventEncoder(config).encode(batch))
            found = score_cells(model.state, cells)[1]
            assert found == pytest.approx(model.predict(rows), rel=1e-9), data.paths


def test_nested_values_and_the_rows_of_change_events_are_no_different(tmp_path):
    rows = make_rows(random := Random(0))
    table = as_table(rows)
    after = pa.StructArray.from_arrays([c.chunk(0) for c in table.columns], table.column_names)
    parquet.write_table(pa.table({"after": after}), path := tmp_path / "nested")
    model = Model(train(config_of("after."), FileStream([str(path)])))
    changes = [{"op": "c", "source": {"word": 1}, "after": {"db.Value": row}} for row in rows]
    expected = pytest.approx(model.predict(changes), rel=1e-9)
    assert len(set(expected.expected)) == ROWS
    for data in [FileStream([str(path)]), *written(tmp_path, rows, random)]:
        assert predictions(model, data) == expected, data.paths
    for events in (rows, table):
        assert model.predict(events) == expected
    assert list(map(model.predict_one, rows)) == expected


def test_the_command_and_the_server_agree(tmp_path):
    rows = make_rows(random := Random(0))
    files = list(written(tmp_path, rows, random))
    save_state(state := train(config_of(), files[-1]), path := tmp_path / "model")
    expected = pytest.approx(Model(state).predict(rows), rel=1e-9)
    paths = [data.paths[0] for data in files]
    printed = np.array(streamgrad("predict", path, *paths).split(), float)
    assert all(part == expected for part in printed.reshape(len(paths), -1))
    with Server(tmp_path, "--model", path) as server:
        events = list(map(json.loads, encode_json(as_json(rows, random))))
        assert server.ask("/predict", {"events": events})["predictions"] == expected
