"""A pipeline on real Kafka whose weights count its events, and ways to treat it badly."""

import random
import signal
import threading
import time
from contextlib import closing, suppress

import numpy as np

from streamgrad.consumers.reader import PipelineReader
from streamgrad.errors import Unavailable
from streamgrad.features.layout import table_size
from streamgrad.features.spec import Spec
from streamgrad.model.file import load_state
from streamgrad.producers.publisher import Publisher
from testbed.counting import RATE, counts, slots_of
from testbed.pipeline import Pipeline, wait_for

SESSION_TIMEOUT_S = 3
CLASSIC = f'"session.timeout.ms" = {1000 * SESSION_TIMEOUT_S}'
CONSUMER_PROTOCOL = '"group.protocol" = "consumer"'
CONFIG = """\
name = "{name}"
[kafka]
"bootstrap.servers" = "{broker}"
{kafka}
[source]
topic = "{name}"
format = "json"
[label]
field = "y"
[features]
categorical = ["id"]
[model]
family = "{family}"
bits = {bits}
schedule = "constant"
rate = {rate}
scaling = false
[sync]
alone_events = 0
{sync}
"""
_EVENTS_A_CALL = 100_000


def payloads(ids):
    return [b'{"id":%d,"y":1}' % id_ for id_ in ids]


class CountedPipeline(Pipeline):
    def __init__(
        self,
        name,
        broker,
        folder,
        kafka=CLASSIC,
        bits=18,
        sync="snapshot_mb = 0.1",
        family="linear",
    ):
        super().__init__(name, broker, folder)
        values = {"kafka": kafka, "bits": bits, "sync": sync, "rate": RATE, "family": family}
        self.config_path.write_text(CONFIG.format(name=name, broker=broker, **values))
        self._spec = Spec.of(self.config)
        self.expected = np.zeros(table_size(self._spec), np.int64)
        self.events = 0
        self._reader = None

    def __exit__(self, *_):
        super().__exit__()
        if self._reader:
            self._reader.close()

    def expect(self, ids, times=1):
        for start in range(0, len(ids), _EVENTS_A_CALL):
            slots = slots_of(self._spec, payloads(ids[start : start + _EVENTS_A_CALL]))
            np.add.at(self.expected, slots, times)
        self.events += times * len(ids)

    def add_events(self, count, partitions=None):
        ids = range(self.events, self.events + count)
        self.publish(payloads(ids), partitions)
        self.expect(ids)

    def head(self):
        """The latest one, or None while Kafka does not tell."""
        self._reader = self._reader or PipelineReader(self.config)
        with suppress(Unavailable):
            return (model := self._reader.model()) and model.head
        return None

    def learned(self):
        return head.total("learned") if (head := self.head()) else 0

    def await_learned(self, timeout_s=120):
        def has_learned():
            assert all((service.poll() or 0) <= 0 for service in self.services), "a service failed"
            return self.learned() >= self.events

        wait_for(has_learned, timeout_s)

    def check(self):
        """That an export's weights have counted each expected event once, and no other."""
        self.run("export", "--no-feature-names", "-o", self.folder / "counted")
        model = load_state(self.folder / "counted")
        errors = (counts(model.feature_weights) - self.expected)[1:]
        assert not errors.any(), (
            f"{errors.clip(0).sum()} too many, {-errors.clip(None, 0).sum()} lost"
        )
        assert model.head.total("learned") == self.events


class Feed(threading.Thread):
    """Publishes events at about `rate` a second until it is closed."""

    def __init__(self, pipeline, rate):
        super().__init__(daemon=True)
        self.burst_to = 0  # it hurries until the pipeline has this many events
        self._pipeline, self._rate = pipeline, rate
        self._closed, self._error = threading.Event(), None
        self.start()

    def run(self):
        pipeline = self._pipeline
        try:
            publisher = Publisher(pipeline.config, pipeline.cluster)
            while not self._closed.wait(0.1):
                ids = range(pipeline.events, max(pipeline.events + self._rate // 10, self.burst_to))
                publisher.publish(payloads(ids))
                pipeline.expect(ids)
            publisher.confirm()
        except Exception as error:
            self._error = error

    def close(self):
        self._closed.set()
        self.join()
        if self._error:
            raise self._error


def feeding(pipeline, rate):
    return closing(Feed(pipeline, rate))


def await_progress(pipeline):
    before = pipeline.learned()
    wait_for(lambda: pipeline.learned() > before)


def kill_at_random(pipeline, roles, kills, seed=0, pause_s=1.0, before_each=lambda kill: None):
    """Kill and replace services while they learn. Every third time, another is frozen for longer
    than its session, and then wakes as a zombie."""
    choose, services = random.Random(seed), [pipeline.start(role) for role in roles]
    for kill in range(kills):
        await_progress(pipeline)
        before_each(kill)
        time.sleep(choose.uniform(0, pause_s))
        victim, other = choose.sample(range(len(roles)), 2)
        services[victim].kill()
        services[victim].wait()
        services[victim] = pipeline.start(roles[victim])
        if kill % 3 == 0:
            services[other].send_signal(signal.SIGSTOP)
            time.sleep(SESSION_TIMEOUT_S + 1)
            services[other].send_signal(signal.SIGCONT)
