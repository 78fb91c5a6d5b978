"""Long runs on a real local Kafka, each checked by weights that count its events.

python -m benchmarks.endurance kills [--events 5000000 --kills 50]
python -m benchmarks.endurance resume [--repeats 3]
python -m benchmarks.endurance soak [--events 100000000 --bits 22]
"""

import argparse
import signal
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from confluent_kafka import TopicPartition

from streamgrad.consumers.reader import PipelineReader
from streamgrad.kafka.broker import LocalBroker
from streamgrad.kafka.writer import Writer
from streamgrad.learners.families import FAMILIES
from testbed.counted_pipeline import CountedPipeline, Feed, feeding, kill_at_random, payloads
from testbed.counted_windows import CountedWindows
from testbed.pipeline import wait_for

PARTITIONS = 8
# So that the disk shows a trim within seconds, not minutes.
PROMPT_DELETION = {
    "log.retention.check.interval.ms": "2000",
    "log.initial.task.delay.ms": "1000",
    "log.segment.delete.delay.ms": "500",
    "log.segment.bytes": str(32 << 20),
}


def kills(broker, options):
    events = options.events or 5_000_000
    with (CountedWindows if options.windows else CountedPipeline)(
        "kills", broker.address, broker.folder, bits=22, sync="", family=options.family
    ) as pipeline:
        pipeline.add_events(1000, PARTITIONS)
        roles = ["worker"] * 3 + ["reducer"] * 2
        # Each kill falls on a burst of fresh events, and a trickle shows that learning goes on.
        feed = Feed(pipeline, 1000)

        def add_burst(kill):
            feed.burst_to = events * (kill + 1) // (options.kills + 1)

        with closing(feed):
            kill_at_random(pipeline, roles, options.kills, options.seed, 0.6, add_burst)
            print(f"{pipeline.learned():,} events were learned by the last kill")
        pipeline.add_events(max(events - pipeline.events, 0))
        pipeline.await_learned(600)
        pipeline.check()
    print(f"{options.kills} kills: each of {pipeline.events:,} events was counted once")


def resume(broker, options):
    """From the signal until every partition's frontier has passed an event published after it."""
    with CountedPipeline("resume", broker.address, broker.folder, kafka="", sync="") as pipeline:
        pipeline.add_events(1000, PARTITIONS)
        cluster = pipeline.cluster
        partitions = cluster.partitions([pipeline.name])

        def is_shared(group):
            found = cluster.admin.describe_consumer_groups([group])[group].result()
            return len(found.members) == 2 and found.state.name == "STABLE"

        def await_all_partitions():
            ends = cluster.end_offsets(partitions)
            wait_for(lambda: all(pipeline.head().frontier()[p] > ends[p] for p in partitions))

        running = {role: [pipeline.start(role)] for role in ("worker", "reducer")}
        pipeline.await_learned()
        with feeding(pipeline, 2000):
            for role in running:
                for stop in (signal.SIGKILL, signal.SIGTERM):
                    times_s = []
                    for _ in range(options.repeats):
                        running[role].append(pipeline.start(role))
                        wait_for(lambda role=role: is_shared(f"{pipeline.name}.{role}s"))
                        await_all_partitions()
                        began_s, victim = time.monotonic(), running[role].pop(0)
                        victim.send_signal(stop)
                        victim.wait()
                        await_all_partitions()
                        times_s.append(f"{time.monotonic() - began_s:.1f}")
                    print(f"{role}, {stop.name}: resumed after {', '.join(times_s)} s")
        pipeline.await_learned()
        pipeline.check()
    print("The session timeout was the default, 10 s. Each event was counted once.")


def soak(broker, options):
    """Each id comes five times, and together they touch nearly all of 2^22 weights."""
    events, repeats, step = options.events or 100_000_000, 5, 250_000
    ids = range(events // repeats)
    with CountedPipeline(
        "soak", broker.address, broker.folder, bits=options.bits, sync=""
    ) as pipeline:
        cluster = pipeline.cluster
        cluster.ensure_topic("soak", PARTITIONS, {})
        settings = {"linger.ms": 20, "delivery.report.only.error": True, "compression.type": "lz4"}
        writer = Writer(cluster, "soak", **settings)
        services = [pipeline.start(role) for role in ("worker", "worker", "reducer")]
        print("events (M); memory of the workers and the reducer, and disk of our topics (MB)")
        starts = range(0, len(ids), step // repeats)
        for number, start in enumerate(starts, 1):
            values = payloads(ids[start : start + step // repeats]) * repeats
            writer.send(values, partitions=[number % PARTITIONS] * step)
            if number % max(len(starts) // 25, 1) == 0:
                writer.confirm()
                wait_for(lambda n=number: pipeline.learned() >= (n - 8) * step, 600)
                frontier = wait_for(pipeline.head).frontier()
                cluster.admin.delete_records([TopicPartition(*p, o) for p, o in frontier.items()])
                sizes = [psutil.Process(service.pid).memory_info().rss for service in services]
                sizes += [_disk(broker, f"soak.{topic}-0") for topic in ("model", "updates")]
                row = [pipeline.learned(), *sizes]
                print(*(f"{value / 1e6:8.0f}" for value in row), flush=True)
        writer.confirm()
        pipeline.expect(ids, repeats)
        pipeline.await_learned(600)
        for service in services:
            service.terminate()
            service.wait()
        pipeline.check()
        print(f"Each of {pipeline.events:,} events was counted once.")
        _time_new_reader(pipeline)
        print(pipeline.run("rollback"))


def _disk(broker, folder):
    sizes = subprocess.run(["du", "-sk", broker.folder / "data" / folder], capture_output=True)
    return 1024 * int(sizes.stdout.split()[0])


def _time_new_reader(pipeline):
    began_s, began_cpu_s = time.monotonic(), time.process_time()
    with closing(PipelineReader(pipeline.config)) as reader:
        model = reader.require_model()
        wall_s, cpu_s = time.monotonic() - began_s, time.process_time() - began_cpu_s
    folded_mb = (model.head.commit_bytes - model.head.snapshots[-1].commit_bytes) / 1e6
    print(
        f"A new reader had {model.parameters.count_used():,} weights after {wall_s:.1f} s "
        f"({cpu_s:.1f} CPU-s), from a snapshot and {folded_mb:.0f} MB of commits."
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    runs = {run.__name__: run for run in (kills, resume, soak)}
    parser.add_argument("run", choices=runs)
    parser.add_argument("--events", type=int)
    parser.add_argument("--bits", type=int, default=22)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", choices=FAMILIES, default="linear", help="for the kills")
    parser.add_argument("--windows", action="store_true", help="for the kills: count in those too")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalBroker(Path(folder), settings=PROMPT_DELETION) as broker,
    ):
        runs[options.run](broker, options)


if __name__ == "__main__":
    main()
