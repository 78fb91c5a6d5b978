"""The `compile` command."""

import tempfile
from pathlib import Path

import click

_EVENTS = 1000
_PASSES = 3  # enough to end the warm-up, and to search for pairs
_FILE_CONFIG = """
source.topic = "rows"
source.schema = '{"type": "record", "name": "Row", "fields": [{"name": "y", "type": "long"}]}'
label.field = "y"
features.time = ["day"]
"""


@click.command()
def compile() -> None:
    """Compile the kernels now, so that later commands start at once."""
    compile_kernels()
    click.echo("The kernels are compiled.")


def compile_kernels() -> None:
    """numba compiles for the types that it meets, so take the paths that real events take."""
    _take_topic_paths()
    _take_file_paths()
    _take_computed_paths()
    _take_protobuf_path()
    _merge_partitions()


def _merge_partitions() -> None:
    import numpy as np

    from streamgrad.events.time_order import in_time_order

    list(in_time_order([iter([(np.zeros(1), ())]) for _ in range(2)], most_held=2))


def _take_file_paths() -> None:
    from streamgrad.config import parse_config
    from streamgrad.files.file_stream import FileStream
    from streamgrad.files.reading import read_files
    from streamgrad.producers.encoding import EventEncoder
    from streamgrad.reports.segments import segments_of
    from streamgrad.serving.stream_scorer import StreamScorer
    from streamgrad.training.online.passes import Passes
    from streamgrad.training.online.train import train, train_in_any_order

    config = parse_config(_FILE_CONFIG)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows.csv")).write_text(
            "y,day\n" + "0,2024-01-01\n1,2024-01-02\n" * 9
        )
        data = FileStream([str(path)])
        list(StreamScorer(train(config, data, passes=Passes(shuffle=True))).predictions(data))
        segments_of(train_in_any_order(config, data, 1, Passes())[0], data, ["day"])
        for batch in read_files(data.paths, data.options):
            EventEncoder(config).encode(batch)


def _take_topic_paths() -> None:
    from streamgrad.api import Model
    from streamgrad.codecs.formats import topic_decoder
    from streamgrad.config import parse_config
    from streamgrad.events.stream import EventSlice
    from streamgrad.features.spec import Spec
    from streamgrad.files.batches import FileBatch
    from streamgrad.model.state import ModelState
    from streamgrad.producers.encoding import EventEncoder
    from streamgrad.producers.simulators.shipping import Shipping, shipping_config
    from streamgrad.training.online.rounds import Rounds

    table = next(Shipping().events(_EVENTS))
    as_avro = shipping_config("offers", bootstrap="")
    as_json = as_avro.replace('"avro"', '"json"').replace("[label]", "[label]\npositive = true")
    network = f'{as_json}\n[model]\nbits = 16\nfamily = "network"'
    for config in map(parse_config, (as_avro, f"{as_json}\n[model]\nbatch_size = 7", network)):
        payloads = EventEncoder(config).encode(FileBatch(table, "the simulator", 0))
        cells = topic_decoder(config.require_source(), Spec.of(config).request()).decode(payloads)
        rounds = Rounds(config, 2)
        for _ in range(_PASSES):
            rounds.learn(EventSlice(cells, "the simulator", range(_EVENTS)))
        model = ModelState.from_snapshot(rounds.finish().snapshot())
        Model(model).predict(table.to_pylist())
        Model(model).predict_one(table.to_pylist()[0])
        Model(model).price({}, 10, 50)


def _take_computed_paths() -> None:
    from streamgrad.api import Model
    from streamgrad.codecs.json.decoder import JsonDecoder
    from streamgrad.codecs.json.encoder import encode_json
    from streamgrad.config import parse_config
    from streamgrad.events.stream import EventSlice
    from streamgrad.model.state import ModelState
    from streamgrad.producers.simulators.fraud import Fraud, fraud_config
    from streamgrad.training.online.rounds import Rounds

    events = [row for table in Fraud().events(_EVENTS) for row in table.to_pylist()]
    network = fraud_config("fraud", "")
    for text in (network, network.replace('"network"', '"linear"')):
        rounds = Rounds(parse_config(text), 1, keeps_windows=True)
        cells = JsonDecoder(rounds.model.spec.tree()).decode(encode_json(events))
        rounds.learn(EventSlice(cells, "the simulator", range(_EVENTS)))
        Model(ModelState.from_snapshot(rounds.finish().snapshot())).predict_one(events[0])


def _take_protobuf_path() -> None:
    from streamgrad.codecs.protobuf.decoder import FramedProtobuf
    from streamgrad.events.paths import FieldTree

    FramedProtobuf(FieldTree([])).decode([b""])
