"""Public files as their makers publish them: each trains, or if a schema, decodes as in fastavro.

FOLDER holds Criteo's and UCI's tables, nycflights13, the Open Bandit Dataset, and the folders
avro (Apache Avro's test data), datagen (Confluent's), debezium, kcat and segment.
"""

import argparse
import io
import json
import random
import tempfile
from datetime import time
from pathlib import Path
from uuid import UUID

import fastavro
from fastavro.utils import generate_many

from benchmarks.clicks import CATEGORIES, COUNTS
from benchmarks.harness import print_header, print_row, streamgrad
from streamgrad.codecs.avro.framing import BareDecoder
from streamgrad.codecs.wire import BARE
from streamgrad.config import Files
from streamgrad.config.source import parse_avsc
from streamgrad.events.paths import FieldTree
from streamgrad.files.reading import read_files
from testbed.random_avro import decoded_cells, expected_cells, record, write

GENERATED_EVENTS = 200
_ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours_per_week,native_country,income"
)
# What a user would type after --label, by a pattern of the file's path.
LABELS = {
    "criteo_*": ("y", "--names", ",".join(["y", *COUNTS, *CATEGORIES])),
    "adult.*": ("income", "--names", _ADULT),
    "bank-*": ("y",),
    "nycflights13*": ("arr_delay > 15", "--filter", "arr_delay != null"),
    "random_all*": ("click",),
    "item_context*": ("item_feature_0",),
    "weather*": ("temp",),
    "withUnion/data.avro": ("data1 = 123",),
    "debezium/*.jsonl": ("after.weight",),
    "debezium/*.json": ("after.decimal_c > 0",),
    "kcat/*": ("v2 != null",),
    "segment/*": ('batch.type = "track"',),
}


def train(path, flags, scratch):
    if path.match("debezium/*.json"):  # a test's fixture, which holds each event under a name
        lines = "\n".join(map(json.dumps, json.loads(path.read_text()).values()))
        (path := scratch / "events.jsonl").write_text(lines)
    (config := scratch / "config.toml").write_text(streamgrad("init", path, "--label", *flags))
    text = streamgrad("train", path, "-c", config, "-o", scratch / "model", "--json")
    return "{learned:,} learned, {skipped:,} skipped, {rejected:,} rejected".format(
        **json.loads(text)
    )


def plain(value):
    """fastavro's objects for the types that we read as the numbers or text that they are."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return str(value) if isinstance(value, UUID | time) else value


def compare_with_fastavro(schema, payloads, frame_bytes=0):
    tree = FieldTree([field["name"] for field in schema["fields"]])
    cells = BareDecoder(schema, tree, is_certain=True).decode(payloads)
    for event, payload in enumerate(payloads):
        value = fastavro.schemaless_reader(io.BytesIO(payload[frame_bytes:]), schema)
        if cells.status[event] or decoded_cells(cells, event) != expected_cells(tree, plain(value)):
            raise SystemExit(f"{schema} decodes otherwise: {value}")
    return f"{len(payloads):,} events, {cells.bounds[-1]:,} values as in fastavro"


def generated(schema):
    tame = json.loads(json.dumps(schema), object_hook=_tamed)
    return [write(schema, _no_nulls_in_lists(v)) for v in generate_many(tame, GENERATED_EVENTS)]


def _tamed(node):
    """fastavro's generator ignores a decimal's precision, and never ends a recursive list."""
    if node.get("logicalType") == "decimal" and node["type"] == "bytes":
        return {"type": "fixed", "name": f"Byte{random.getrandbits(60)}", "size": 1}
    for field in node.get("fields", ()):
        if isinstance(field["type"], dict) and field["type"].get("items") == node["name"]:
            field["type"]["items"] = "null"
    return node


def _no_nulls_in_lists(value):
    if isinstance(value, dict):
        return {key: _no_nulls_in_lists(item) for key, item in value.items()}
    return [item for item in value if item is not None] if isinstance(value, list) else value


def check(path, scratch):
    if path.suffix == ".avsc" or path.name == "schema.json":
        schema = parse_avsc(path.read_text())
        schema = schema if "fields" in schema else record(value=schema)
        return compare_with_fastavro(schema, generated(schema))
    if path.match("simple/data.avro"):  # its one field cannot be both label and feature
        (batch,) = read_files([str(path)], Files())
        return compare_with_fastavro(batch.events.schemas[BARE], batch.events.payloads)
    if path.suffix == ".bin":  # one single-object event, beside its schema
        schema = json.loads(next(path.parent.glob("*.avsc")).read_text())
        return compare_with_fastavro(schema, [path.read_bytes()], frame_bytes=10)
    return train(path, next(flags for name, flags in LABELS.items() if path.match(name)), scratch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", help="a pattern of paths")
    arguments = parser.parse_args()
    random.seed(0)
    print_header("file", "result")
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(filter(Path.is_file, arguments.folder.rglob(arguments.only))):
            print_row(path.relative_to(arguments.folder), check(path, Path(scratch)))


if __name__ == "__main__":
    main()
