"""A real Apache Kafka node on 127.0.0.1, run from the Apache project's own jars."""

import base64
import json
import logging
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Self

import platformdirs

from streamgrad.errors import BrokerError

log = logging.getLogger(__name__)

KAFKA_VERSION = "4.4.0"
HOST = "127.0.0.1"
START_TIMEOUT_S = 120.0
# Kafka logs through SLF4J, and its own artifact brings no binding.
ARTIFACTS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}!+org.slf4j:slf4j-simple:1.7.36!"

SINGLE_NODE = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "group.consumer.min.session.timeout.ms": "1000",
    "group.consumer.session.timeout.ms": "6000",
    "group.consumer.min.heartbeat.interval.ms": "200",
    "group.consumer.heartbeat.interval.ms": "500",
}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


@cache
def java_command(artifacts: str = ARTIFACTS) -> tuple[str, ...]:
    """Java with Kafka on its class path. The jars, and a Java if need be, are fetched once."""
    import jgo
    from jgo.util.java import JavaLocator

    cache_dir = platformdirs.user_cache_path("streamgrad") / "kafka"
    if not cache_dir.exists():
        log.info("Fetching Apache Kafka %s into %s (once)", KAFKA_VERSION, cache_dir)
    try:
        jars = jgo.build(artifacts, cache_dir=cache_dir).all_jars
        java = JavaLocator().locate(min_version=17)
    except (OSError, RuntimeError, ValueError) as error:
        raise BrokerError(
            f"cannot fetch Kafka {KAFKA_VERSION} and Java 17: {error}\n"
            "The first start needs to reach Maven Central; check the network and try again."
        ) from None
    level = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return (str(java), "-Xmx1g", level, "-cp", os.pathsep.join(map(str, jars)))


class LocalBroker:
    """One KRaft node that keeps its data in `folder`, and finds it there again on a restart."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        settings: Mapping[str, str] | None = None,
        cluster_id: str | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self.log_path = self.folder / "kafka.log"
        self._settings = dict(settings or {})
        self._cluster_id = cluster_id or new_cluster_id()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the node answers clients."""
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise BrokerError(f"cannot listen on {self.address}: {cause}; change --port") from None
        properties = self._write_properties()
        if not (self.folder / "data" / "meta.properties").exists():
            arguments = ("format", f"--cluster-id={self._cluster_id}", "--config", properties)
            self._process = self._launch("kafka.tools.StorageTool", *arguments)
            if self._process.wait():
                raise BrokerError(f"Kafka could not format its folder; see {self.log_path}")
        self._process = self._launch("kafka.Kafka", properties)
        self._await_clients(self._process)

    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(30)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        """As a power cut would."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _write_properties(self) -> str:
        controller = f"{HOST}:{free_port()}"
        settings = SINGLE_NODE | {
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "log.dirs": (self.folder / "data").as_posix(),
        }
        settings |= self._settings
        # Java reads properties as Latin-1, and takes JSON's escapes for the rest.
        lines = "".join(f"{key}={json.dumps(str(settings[key]))[1:-1]}\n" for key in settings)
        path = self.folder / "server.properties"
        self.folder.mkdir(parents=True, exist_ok=True)
        path.write_text(lines)
        return str(path)

    def _launch(self, *arguments: str) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as output:
            # Its own session, so that Ctrl-C stops the clients before their broker.
            return subprocess.Popen(
                [*java_command(), *arguments], stdout=output, stderr=output, start_new_session=True
            )

    def _await_clients(self, process: subprocess.Popen[bytes]) -> None:
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import AdminClient

        quiet = {"log_level": 0, "reconnect.backoff.max.ms": 200}
        admin = AdminClient({"bootstrap.servers": self.address, **quiet})
        deadline = time.monotonic() + START_TIMEOUT_S
        while process.poll() is None and time.monotonic() < deadline:
            try:
                if admin.list_topics(timeout=0.5).brokers:
                    return
            except KafkaException:
                time.sleep(0.05)
        raise BrokerError(f"Kafka did not start; see {self.log_path}")
