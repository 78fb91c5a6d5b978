"""`produce`, `record` and `replay` beside bare client loops, as whole processes on real Kafka."""

import argparse
import marshal
import os
import secrets
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.clicks import write_clicks
from benchmarks.harness import STREAMGRAD, compare, figures, measure, print_header, print_row
from benchmarks.shapes import CLICKS
from streamgrad.kafka.broker import LocalBroker
from streamgrad.kafka.cluster import Cluster

READY_PAYLOADS = 50_000  # which the bare loop sends over and over, so that loading them is quick


def benchmark(rows, repeats, broker, folder):
    cluster, name = Cluster({"bootstrap.servers": broker}), f"publishing{secrets.token_hex(4)}"
    table, ready, recording = write_clicks(folder, rows), folder / "ready", folder / "recording"
    ready.write_bytes(marshal.dumps(CLICKS.payloads(next(CLICKS.batches(READY_PAYLOADS)))))

    def config(topic):
        (path := folder / f"{topic}.toml").write_text(CLICKS.config(name, topic, broker))
        return path

    def ours(topic, *arguments):
        return measure(STREAMGRAD, "--quiet", *arguments, "-c", config(topic))

    def delete(topic):
        cluster.admin.delete_topics([topic])[topic].result()

    def into_new_topic(run):
        cluster.ensure_topic(topic := f"{name}.{secrets.token_hex(4)}", CLICKS.partitions, {})
        usage = run(topic)
        if sum(cluster.end_offsets(cluster.partitions([topic])).values()) != rows:
            raise SystemExit("not every event was published")
        delete(topic)
        return usage

    def bare(*arguments):
        return measure(sys.executable, "-m", "benchmarks.bare_clients", *arguments, rows)

    ours(name, "produce", table)
    ours(name, "record", "-o", recording)
    usages = compare(
        {
            "a bare producer": lambda: into_new_topic(lambda t: bare("produce", broker, t, ready)),
            "`produce`, from CSV": lambda: into_new_topic(lambda t: ours(t, "produce", table)),
            "`replay`": lambda: into_new_topic(lambda t: ours(t, "replay", recording)),
            "a bare consumer": lambda: bare("consume", config(name), os.devnull),
            "a bare consumer that saves": lambda: bare(
                "consume", config(name), folder / "payloads"
            ),
            "`record`": lambda: ours(name, "record", "-o", recording),
        },
        repeats,
    )
    delete(name)
    print_header(f"{rows:,} events", "CPU s", "wall s", "rate, by CPU", "by wall time")
    for contender, usage in usages.items():
        is_reader = "consumer" in contender or "record" in contender
        peer = usages["a bare consumer that saves" if is_reader else "a bare producer"]
        ratios = f"{peer.cpu_s / usage.cpu_s:.2f}x", f"{peer.wall_s / usage.wall_s:.2f}x"
        print_row(contender, *figures(usage)[:2], *ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--broker", metavar="HOST:PORT", help="in place of a throwaway one")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = arguments.broker or stack.enter_context(LocalBroker(folder / "kafka")).address
        benchmark(arguments.rows, arguments.repeats, broker, folder)


if __name__ == "__main__":
    main()
