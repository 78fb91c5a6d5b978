"""Rows saved in each format, and scored from there."""

import csv
import io
import json

import fastavro
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from streamgrad.files.file_stream import FileStream
from streamgrad.serving.stream_scorer import StreamScorer
from testbed.random_avro import record


def save(path, rows):
    if path.suffix == ".csv":
        path.write_text(delimited(rows))
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(rows), path)
    else:
        types = {name: ["null", AVRO_TYPES[type(value)]] for name, value in rows[0].items()}
        with path.open("wb") as file:
            fastavro.writer(file, record(**types), rows)
    return FileStream([str(path)])


def predictions(model, data):
    return np.concatenate([numbers for _, numbers in StreamScorer(model.state).predictions(data)])


AVRO_TYPES = {int: "long", float: "double", str: "string"}


def delimited(rows, delimiter=",", spell=lambda value: value):
    text = io.StringIO()
    lines = [rows[0], *(map(spell, row.values()) for row in rows)]
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(lines)
    return text.getvalue()
