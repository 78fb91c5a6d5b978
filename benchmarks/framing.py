"""Framed and nested Avro, and JSON, beside bare flat Avro: decoding and learning, by CPU time."""

import argparse
import statistics
import time
from dataclasses import replace

from benchmarks.harness import print_header, print_row
from benchmarks.shapes import CLICKS
from streamgrad.codecs.avro.decoder import FramedAvro
from streamgrad.codecs.avro.schemas import fingerprint_frame
from streamgrad.codecs.schema_finder import SchemaFinder
from streamgrad.codecs.wire import ID_HEADER, id_frame
from streamgrad.config import parse_config
from streamgrad.events.paths import FieldTree
from streamgrad.features.spec import Spec
from streamgrad.kafka.fetcher import MAX_BATCH_EVENTS
from streamgrad.training.online.rounds import Rounds
from testbed.learning import as_slice, source_decoder


def config_of(shape):
    return parse_config(shape.config("framing", "clicks", "none"))


def contenders(rows):
    """By name: a config, a decoder, payloads, and the headers that each event has."""
    batches = list(CLICKS.batches(rows))
    bare = [payload for batch in batches for payload in CLICKS.payloads(batch)]
    flat, schema = config_of(CLICKS), CLICKS.schema()
    as_json = replace(CLICKS, format="json")
    nested, text = config_of(replace(CLICKS, is_nested=True)), config_of(as_json)

    def framed(*frames):
        decoder = SchemaFinder(
            FramedAvro(FieldTree(Spec.of(flat).fields)), dict.fromkeys(frames, schema).get
        )
        return flat, decoder, [frames[n % len(frames)] + body for n, body in enumerate(bare)], None

    yield "bare", (flat, source_decoder(flat), bare, None)
    yield "nested", (nested, source_decoder(nested), bare, None)
    yield "id prefix", framed(id_frame(1))
    yield "id prefix, 8 schemas mixed", framed(*map(id_frame, range(1, 9)))
    yield "id header", (*framed(id_frame(1))[:2], bare, [(ID_HEADER, id_frame(1))])
    yield "single-object", framed(fingerprint_frame(schema))
    lines = [line for batch in batches for line in as_json.payloads(batch)]
    yield "JSON", (text, source_decoder(text), lines, None)


def cpu_seconds(config, decoder, payloads, headers):
    """Of decoding, and of that with learning."""
    rounds, decoding_s, began_s = Rounds(config, 1), 0.0, time.process_time()
    for start in range(0, len(payloads), MAX_BATCH_EVENTS):
        decoding_s -= time.process_time()
        cells = decoder.decode(payloads[start : start + MAX_BATCH_EVENTS], lambda _: headers)
        decoding_s += time.process_time()
        rounds.learn(as_slice(cells))
    if rounds.finish().head.total("learned") != len(payloads):
        raise SystemExit("not every event was learned")
    return decoding_s, time.process_time() - began_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    cases = dict(contenders(arguments.rows))
    runs = [[cpu_seconds(*case) for case in cases.values()] for _ in range(arguments.repeats + 1)]
    print_header("events", "decoding, ns", "with learning, ns", "time against bare")
    bare_s = None
    for name, samples in zip(cases, zip(*runs[1:], strict=True), strict=True):  # the first compiles
        decoding_s, whole_s = map(statistics.median, zip(*samples, strict=True))
        bare_s = bare_s or whole_s
        each = (f"{1e9 * seconds / arguments.rows:,.0f}" for seconds in (decoding_s, whole_s))
        print_row(name, *each, f"{whole_s / bare_s - 1:+.0%}")


if __name__ == "__main__":
    main()
