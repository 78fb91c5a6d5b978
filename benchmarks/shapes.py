"""Seeded events of many shapes, each as a config, Kafka payloads, and Vowpal Wabbit text."""

import atexit
import functools
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import clicks
from streamgrad.config import parse_config
from streamgrad.files.batches import FileBatch
from streamgrad.producers.encoding import EventEncoder
from testbed.random_protobuf import descriptor_set

_CELLS_A_BATCH = 2_000_000
_AVRO_TYPES = {pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}


@dataclass(frozen=True)
class Shape:
    name: str
    batches: Callable
    features: dict
    rows: float = 1.0  # against the headline's, so that each takes about as long
    format: str = "avro"
    partitions: int = 8
    bits: int = 22
    family: str = "linear"
    is_nested: bool = False
    more_config: str = ""
    own_columns: bool = False  # whether its CSV differs from that of the clicks

    def schema(self):
        columns = next(self.batches(1)).schema
        fields = [{"name": c.name, "type": ["null", _AVRO_TYPES[c.type]]} for c in columns]
        return {"type": "record", "name": "Event", "fields": fields}

    def proto(self):
        kinds = {"long": "int64"}
        fields = [
            (f["name"], kinds.get(f["type"][1], f["type"][1])) for f in self.schema()["fields"]
        ]
        members = (f"optional {kind} {name} = {n};" for n, (name, kind) in enumerate(fields, 1))
        return f'syntax = "proto3"; message Event {{ {" ".join(members)} }}'

    def config(self, name, topic, broker):
        schema, features = self.schema(), self.features
        # A record's bytes are those of its fields, so the payloads stay as they are.
        if self.is_nested:
            *inputs, label = schema["fields"]
            groups = [inputs[start : start + 5] for start in range(0, len(inputs), 5)]
            paths = {
                f["name"]: f"g{n}.{f['name']}" for n, group in enumerate(groups) for f in group
            }
            records = [
                {"type": "record", "name": f"G{n}", "fields": g} for n, g in enumerate(groups)
            ]
            schema["fields"] = [
                *({"name": f"g{n}", "type": r} for n, r in enumerate(records)),
                label,
            ]
            features = {kind: [paths[name] for name in names] for kind, names in features.items()}
        return "\n".join(
            [
                f'name = "{name}"\nkafka."bootstrap.servers" = "{broker}"',
                f'source.topic = "{topic}"\nsource.format = "{self.format}"',
                f"source.schema = '{json.dumps(schema)}'" if self.format == "avro" else "",
                f'source.schema = "{_descriptor_set(self.proto())}"'
                if self.format == "protobuf"
                else "",
                self.more_config,
                f'label.field = "y"\nmodel.bits = {self.bits}',
                f'model.family = "{self.family}"' if self.family != "linear" else "",
                *(f"features.{kind} = {json.dumps(names)}" for kind, names in features.items()),
            ]
        )

    def payloads(self, batch):
        return self._encoder.encode(FileBatch(batch, self.name, 0))

    @functools.cached_property
    def _encoder(self):
        return EventEncoder(parse_config(replace(self, is_nested=False).config("a", "b", "none")))

    def vowpal_lines(self, batch):
        """As short as the format allows. Only crossed fields get namespaces of their own."""
        crossed = self._crossed()
        parts = [pc.if_else(pc.equal(batch["y"], 1), "1 |n", "-1 |n")]
        for number, name in enumerate(self.features.get("numeric", ())):
            parts.append(pc.binary_join_element_wise(f" {number}:", batch[name].cast("string"), ""))
        plain = [name for name in self.features.get("categorical", ()) if name not in crossed]
        for number, name in enumerate(plain):
            parts.append(
                pc.binary_join_element_wise(f" {np.base_repr(number + 10, 36)}", batch[name], "")
            )
        for name in self.features.get("text", ()):
            parts.append(pc.binary_join_element_wise(" ", batch[name], ""))
        for name, letter in crossed.items():
            parts.append(pc.binary_join_element_wise(f" |{letter} ", batch[name], ""))
        return pc.binary_join_element_wise(*parts, "\n", "", null_handling="skip").to_pylist()

    def vowpal_flags(self):
        crossed, flags = self._crossed(), ["--quiet", "--loss_function=logistic", f"-b{self.bits}"]
        return flags + [f"-q{crossed[a]}{crossed[b]}" for a, b in self.features.get("crosses", ())]

    def _crossed(self):
        names = dict.fromkeys(name for cross in self.features.get("crosses", ()) for name in cross)
        return dict(zip(names, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", strict=False))


@functools.cache
def _descriptor_set(text):
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    return descriptor_set(folder, events=text)


def _synthetic(name, numbers=0, categories=0, words=0, **options):
    features = {
        "numeric": [f"n{at}" for at in range(numbers)],
        "categorical": [f"c{at}" for at in range(categories)],
        "text": ["text"] * bool(words),
    }

    def batches(rows):
        random = np.random.default_rng(0)
        letters = random.integers(ord("a"), ord("z") + 1, (50_000, 10), np.uint8)
        lengths = random.integers(2, 11, len(letters))
        vocabulary = pa.array(
            [row[:n].tobytes().decode() for row, n in zip(letters, lengths, strict=True)]
        )

        def zipf(count):
            return vocabulary.take((len(vocabulary) ** random.random(count)).astype(int) - 1)

        step = _CELLS_A_BATCH // (numbers + categories + words)
        for count in (min(step, rows - start) for start in range(0, rows, step)):
            columns = {name: random.normal(20, 10, count).round(3) for name in features["numeric"]}
            signal = columns["n0"] - 20 if numbers else 0
            columns |= {name: zipf(count) for name in features["categorical"]}
            if words:
                columns["text"] = pc.binary_join(
                    pa.FixedSizeListArray.from_arrays(zipf(count * words), words).cast(
                        pa.list_(pa.string())
                    ),
                    " ",
                )
            yield pa.record_batch(
                columns | {"y": (random.normal(signal, 10, count) > 5).astype(int)}
            )

    listed = {kind: names for kind, names in features.items() if names}
    return Shape(name, batches, listed, own_columns=True, **options)


CLICKS = Shape("clicks", clicks.click_batches, clicks.FEATURES)
_CROSSES = [clicks.CATEGORIES[at : at + 2] for at in range(10)]
SHAPES = [
    CLICKS,
    replace(CLICKS, name="json", format="json", rows=2 / 3),
    replace(CLICKS, name="nested", is_nested=True),
    replace(CLICKS, name="1-partition", partitions=1),
    replace(CLICKS, name="64-partitions", partitions=64),
    replace(CLICKS, name="18-bits", bits=18),
    replace(CLICKS, name="24-bits", bits=24),
    replace(CLICKS, name="10-crosses", features=clicks.FEATURES | {"crosses": _CROSSES}),
    _synthetic("5-fields", numbers=2, categories=3, rows=2),
    _synthetic("500-fields", numbers=250, categories=250, rows=0.1),
    _synthetic("50-numbers", numbers=50, rows=2 / 3),
    _synthetic("500-words", words=500, rows=0.1),
]
