"""The commands and the Python calls that have no peer, on few rows and on many."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

import streamgrad as library
from benchmarks.harness import (
    STREAMGRAD,
    USAGE,
    compare,
    figures,
    measure,
    print_header,
    print_row,
    streamgrad,
)
from benchmarks.loads import SMALL_ROWS, Load
from benchmarks.shapes import CLICKS
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.kafka.broker import LocalBroker

MOST_DICTS = 1_000_000  # more would not fit in a small machine's memory


def write_other_formats(load):
    parquet, lines = load.folder / "rows.parquet", load.folder / "rows.jsonl"
    pq.write_table(pa.Table.from_batches(load.shape.batches(load.rows)), parquet)
    with lines.open("wb") as file:
        for batch in load.shape.batches(load.rows):
            file.writelines(line + b"\n" for line in encode_json(batch.to_pylist()))
    return parquet, lines


def command_lines(load, broker):
    """In an order in which each finds what it reads."""
    table, model, recording = load.csv_path, load.folder / "model", load.folder / "recording"
    parquet, lines = write_other_formats(load)
    config, copy = load.folder / "learned.toml", load.folder / "copy.toml"
    load.run_pipeline()
    (load.folder / "config.toml").rename(config)
    copy.write_text(load.shape.config("copy", f"copy{load.rows}", broker))
    train = ("train", "-c", config, "-o", model)
    return {
        "`--help`": ("--help",),
        "`init`": ("init", table, "--label=y"),
        "`train --label`": ("train", table, "--label=y", "-o", model),
        "`train --workers 4`": (*train, table, "--workers=4"),
        "`train --shuffle`": (*train, table, "--shuffle"),
        "`train`, Parquet": (*train, parquet),
        "`train`, JSON lines": (*train, lines),
        "`evaluate`": ("evaluate", model, table),
        "`inspect`": ("inspect", model),
        "`inspect` with DATA": ("inspect", model, table),
        "`tune`": ("tune", table, "-c", config),
        "`curve`": ("curve", table, "-c", config),
        "`run --until-end`": load.run_pipeline,
        "`status`": ("status", "-c", config),
        "`export`": ("export", "-c", config, "-o", model),
        "`rollback`, to list": ("rollback", "-c", config),
        "`rejects`": ("rejects", "-c", config),
        "`produce`": ("produce", table, "-c", copy),
        "`record`": ("record", "-c", config, "-o", recording),
        "`replay`": ("replay", recording, "-c", copy),
        "`train`, a recording": (*train, recording),
        "`simulate shipping`": (
            *("simulate", "shipping", f"--events={load.rows}"),
            *("-o", load.folder / "offers.csv"),
        ),
    }


def time_commands(load, broker, repeats):
    contenders = {
        name: line if callable(line) else partial(measure, STREAMGRAD, "--quiet", *line)
        for name, line in command_lines(load, broker).items()
    }
    return {name: figures(usage) for name, usage in compare(contenders, repeats).items()}


def time_calls(load, repeats):
    model = library.load(load.folder / "model")
    table = pq.read_table(load.folder / "rows.parquet")
    frame, dicts = table.to_pandas(), table[:MOST_DICTS].to_pylist()
    calls = {
        "`predict_one`": (lambda events: list(map(model.predict_one, events)), dicts),
        "`predict`, dicts": (model.predict, dicts),
        "`predict`, a pandas frame": (model.predict, frame),
        "`predict`, an Arrow table": (model.predict, table),
    }

    def microseconds_an_event(call, events):
        began_s = time.process_time()
        call(events)
        return 1e6 * (time.process_time() - began_s) / len(events)

    return {
        name: (f"{median(microseconds_an_event(*call) for _ in range(max(repeats, 3))):.2f}",)
        for name, call in calls.items()
    }


def print_side_by_side(title, units, by_size):
    print_header(title, *(f"{rows:,} rows: {unit}" for rows in by_size for unit in units))
    for name in by_size[SMALL_ROWS]:
        print_row(name, *(cell for taken in by_size.values() for cell in taken[name]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    streamgrad("compile")
    commands, calls = {}, {}
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name) / "kafka") as broker:
        for rows in (SMALL_ROWS, options.rows):
            load = Load(CLICKS, rows, Path(name), broker.address, True, writes_text=False)
            commands[rows] = time_commands(load, broker.address, options.repeats)
            calls[rows] = time_calls(load, options.repeats)
    print_side_by_side("command", USAGE, commands)
    print_side_by_side("Python call", ("CPU µs a row",), calls)


if __name__ == "__main__":
    main()
