"""Speed beside Vowpal Wabbit: from Kafka, on files, and on events of other shapes."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import vowpal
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
from benchmarks.shapes import CLICKS, SHAPES
from streamgrad.kafka.broker import LocalBroker

BINDING_SHARE = 0.05  # of the events, since the binding is slow


def on_text(load, command, *more):
    return partial(
        load.measure_on,
        load.text_path,
        *command,
        "-d",
        load.text_path,
        *load.shape.vowpal_flags(),
        *more,
    )


def from_kafka(options, folder, broker):
    load, vw = Load(CLICKS, options.backlog, folder, broker), options.vw
    cache = folder / "rows.cache"
    caching = (*vw.one_thread, "-d", load.text_path, *CLICKS.vowpal_flags(), "--cache_file", cache)
    measure(*caching)
    few = int(load.rows * BINDING_SHARE)
    contenders = {
        "streamgrad, a worker and the reducer": load.run_pipeline,
        "streamgrad, two workers and the reducer": partial(load.run_pipeline, 2),
        "streamgrad's network, a worker and the reducer": partial(
            load.run_pipeline, family="network"
        ),
        "Vowpal Wabbit, its text file": on_text(load, vw.default),
        "the same with `--onethread`": on_text(load, vw.one_thread),
        "Vowpal Wabbit, its binary cache, `--onethread`": partial(load.measure_on, cache, *caching),
        "confluent-kafka + fastavro + its binding": partial(load.run_consumer, "binding", few),
        "a consumer that only reads": partial(load.run_consumer, "read-only", load.rows),
    }
    print_header("from Kafka", "events", *USAGE, "events a CPU-s", "streamgrad is")
    ours = None
    for name, usage in compare(contenders, options.repeats).items():
        events = few if "binding" in name else load.rows
        rate = events / usage.cpu_s
        ours = ours or rate
        print_row(name, f"{events:,}", *figures(usage), f"{rate:,.0f}", f"{ours / rate:.2f}x")
    load.delete()


def on_files(options, folder, broker):
    print_header("on CSV", "rows", *USAGE, *(f"VW {name}" for name in USAGE), "in wall time")
    model, weights, vw = folder / "model", folder / "weights", options.vw.default
    sized = [(CLICKS, options.events), (CLICKS, SMALL_ROWS)]
    sized += [(s, int(options.events * s.rows)) for s in chosen_shapes(options) if s.own_columns]
    for shape, rows in sized:
        load = Load(shape, rows, folder, writes_csv=True)
        testing = ("--quiet", "-t", "-i", weights, "-p", "/dev/null")
        contests = {
            "train": (
                ("train", load.csv_path, "-c", load.new_config(), "-o", model),
                on_text(load, vw, "-f", weights),
            ),
            "predict": (
                ("predict", model, load.csv_path),
                partial(load.measure_on, load.text_path, *vw, "-d", load.text_path, *testing),
            ),
        }
        for name, (arguments, peer) in contests.items():
            contenders = {
                "ours": partial(load.measure_on, load.csv_path, STREAMGRAD, *arguments),
                "theirs": peer,
            }
            ours, theirs = compare(contenders, options.repeats).values()
            ratio = f"{theirs.wall_s / ours.wall_s:.2f}x"
            print_row(
                f"`{name}`, {shape.name}", f"{rows:,}", *figures(ours), *figures(theirs), ratio
            )


def of_shapes(options, folder, broker):
    """A run on few events shows what start-up takes."""
    beside = ("VW CPU s", "ratio", "`--onethread` CPU s", "ratio", "ratio past start-up")
    print_header("from Kafka", "events", *USAGE, f"CPU s for {SMALL_ROWS:,}", *beside)
    for shape in chosen_shapes(options):
        rows = int(options.events * shape.rows)
        (ours, default, single), (our_start, _, single_start) = (
            time_shape(Load(shape, size, folder, broker), options) for size in (rows, SMALL_ROWS)
        )
        cells = [shape.name, f"{rows:,}", *figures(ours), f"{our_start.cpu_s:.2f}"]
        for peer in (default, single):
            cells += [f"{peer.cpu_s:.2f}", f"{peer.cpu_s / ours.cpu_s:.2f}x"]
        running = (single.cpu_s - single_start.cpu_s) / (ours.cpu_s - our_start.cpu_s)
        print_row(*cells, f"{running:.2f}x")


def time_shape(load, options):
    contenders = {"ours": load.run_pipeline}
    contenders |= {name: on_text(load, vw) for name, vw in options.vw._asdict().items()}
    usages = compare(contenders, options.repeats).values()
    load.delete()
    return usages


def beside_another_install(options, folder, broker):
    """Each command's CPU time, by this streamgrad and by the one that `--other` names."""
    os.chdir(folder)  # or the workers of 0.1.0 would import the checkout
    print_header("command", "rows", "CPU s", "the other's CPU s", "ratio")
    sized = [(CLICKS, SMALL_ROWS)] + [
        (s, int(options.events * s.rows)) for s in chosen_shapes(options)
    ]
    for shape, rows in sized:
        has_csv = shape is CLICKS or shape.own_columns
        load = Load(shape, rows, folder, broker, writes_csv=has_csv, writes_text=False)

        def run(command, program, load=load):
            model = folder / f"{program == STREAMGRAD}.model"
            if command == "run":
                return load.run_pipeline(program=program)
            arguments = ("-c", load.new_config(), "-o", model) if command == "train" else (model,)
            return load.measure_on(load.csv_path, program, command, *arguments, load.csv_path)

        for command in ("run", "train", "predict")[: 3 if has_csv else 1]:
            contenders = {path: partial(run, command, path) for path in (STREAMGRAD, options.other)}
            ours, theirs = (usage.cpu_s for usage in compare(contenders, options.repeats).values())
            times = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"
            print_row(f"`{command}`, {shape.name}", f"{rows:,}", *times)
        load.delete()


def chosen_shapes(options):
    return [shape for shape in SHAPES if shape.name in options.shapes]


PARTS = {"kafka": from_kafka, "files": on_files, "shapes": of_shapes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--shapes", nargs="*", default=[shape.name for shape in SHAPES])
    parser.add_argument("--backlog", type=int, default=10_000_000, help="events, for `kafka`")
    parser.add_argument("--events", type=int, default=3_000_000, help="for the other parts")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--other", metavar="PROGRAM", help="in place of VW: another streamgrad")
    vowpal.add_option(parser)
    options = parser.parse_args()
    streamgrad("compile")
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name) / "kafka") as broker:
        for part in [beside_another_install] if options.other else map(PARTS.get, options.parts):
            part(options, Path(name), broker.address)


if __name__ == "__main__":
    main()
