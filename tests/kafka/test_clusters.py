"""Clusters as operators run them: with TLS, passwords and ACLs, or with several brokers."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from streamgrad.config.names import KafkaNames
from streamgrad.kafka.broker import HOST, LocalBroker, free_port, new_cluster_id
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.own_topics import ensure_pipeline_topics
from streamgrad.kafka.writer import Writer
from testbed.counted_pipeline import CLASSIC, CountedPipeline, await_progress, feeding, payloads
from testbed.pipeline import wait_for
from tests.support.prometheus import scraped

PASSWORD = "a-secret-for-this-test"
# As docs/guides/clusters.md lists them.
TOPIC_ACLS = {
    "worker": {"": "READ", ".model": "READ", ".updates": "WRITE", ".rejects": "WRITE"},
    "reducer": {
        "": "DESCRIBE",
        ".model": "READ WRITE DELETE DESCRIBE_CONFIGS",
        ".updates": "READ DELETE DESCRIBE_CONFIGS",
        ".rejects": "DESCRIBE DESCRIBE_CONFIGS",
    },
    "reader": {"": "DESCRIBE", ".model": "READ"},
}
GROUP_ACLS = {"worker": ["workers", "readers"], "reducer": ["reducers", "readers"]}
GROUP_ACLS["reader"] = ["readers"]


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A node that trusts its plain port, and asks for SCRAM over TLS on another."""
    folder = tmp_path_factory.mktemp("secure")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    arguments = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(arguments, check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    plain, tls, controller = (f"{HOST}:{free_port()}" for _ in range(3))
    settings = {
        "listeners": f"PLAINTEXT://{plain},SASL_SSL://{tls},CONTROLLER://{controller}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,"
        "CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": f"1@{controller}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common."
        "security.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        # So that a compacted topic is compacted within the test.
        "log.cleaner.backoff.ms": 100,
    }
    with LocalBroker(folder, int(plain.split(":")[1]), settings) as node:
        node.tls_address, node.certificate = tls, certificate
        yield node


def allow(cluster, name, but_for=None):
    admin, scram = cluster.admin, ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    users = [UserScramCredentialUpsertion(user, scram, PASSWORD.encode()) for user in TOPIC_ACLS]
    rules = [
        ("TOPIC", name + suffix, user, operation)
        for user, topics in TOPIC_ACLS.items()
        for suffix, operations in topics.items()
        for operation in operations.split()
        if operation != but_for
    ]
    rules += [
        ("GROUP", f"{name}.{g}", user, "READ") for user in GROUP_ACLS for g in GROUP_ACLS[user]
    ]
    acls = [
        AclBinding(kind, resource, "LITERAL", f"User:{user}", "*", operation, "ALLOW")
        for kind, resource, user, operation in rules
    ]
    for answers in (admin.alter_user_scram_credentials(users), admin.create_acls(acls)):
        for answer in answers.values():
            answer.result()


def signed_in(secure):
    return f"""{CLASSIC}
"security.protocol" = "SASL_SSL"
"ssl.ca.location" = "{secure.certificate}"
"sasl.mechanism" = "SCRAM-SHA-512"
"sasl.username" = "${{KAFKA_USER}}"
"sasl.password" = "${{KAFKA_PASSWORD}}"
"""


def test_a_reducer_that_may_not_delete_goes_on_and_says_so(secure, tmp_path, monkeypatch, capfd):
    (tmp_path / "owner").mkdir()
    with (
        CountedPipeline("kept", secure.address, tmp_path / "owner") as owner,
        CountedPipeline("kept", secure.tls_address, tmp_path, signed_in(secure)) as user,
    ):
        owner.add_events(30_000, partitions=2)
        ensure_pipeline_topics(owner.cluster, KafkaNames.of("kept"))
        allow(owner.cluster, "kept", but_for="DELETE")
        monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
        monkeypatch.setenv("KAFKA_USER", "reducer")
        owner.services.append(user.start("reducer", f"--metrics-port={(port := free_port())}"))
        owner.start("worker")
        with feeding(owner, 50_000):
            wait_for(lambda: scraped(port, "untrimmed_bytes").get("kept"))
        owner.await_learned()
        owner.check()
    assert "our topics grow" in capfd.readouterr().err


def test_each_role_works_over_tls_with_the_documented_acls(secure, tmp_path, monkeypatch, capfd):
    kafka = signed_in(secure)
    (tmp_path / "owner").mkdir()
    with (
        CountedPipeline("safe", secure.address, tmp_path / "owner") as owner,
        CountedPipeline("safe", secure.tls_address, tmp_path, kafka) as user,
    ):
        owner.add_events(30_000, partitions=2)
        owner.publish([b"not JSON"])
        ensure_pipeline_topics(cluster := owner.cluster, KafkaNames.of("safe"))
        allow(cluster, "safe")
        monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
        for role in ("worker", "reducer"):
            monkeypatch.setenv("KAFKA_USER", role)
            owner.services.append(user.start(role))
        owner.await_learned()
        with feeding(owner, 50_000):  # until the reducer has trimmed both logs
            logs = cluster.partitions(["safe.model", "safe.updates"])
            wait_for(lambda: all(cluster.first_offsets(logs).values()))
        owner.await_learned()

        monkeypatch.setenv("KAFKA_USER", "reader")
        assert user.report("status")["rejected"] == 1
        user.expected, user.events = owner.expected, owner.events
        user.check()
        assert "an ACL is missing" in user.run("worker", fails=True)
        monkeypatch.setenv("KAFKA_PASSWORD", "wrong-" + PASSWORD)
        refusal = user.run("status", fails=True)
        assert "Authentication failed" in refusal
        stored = [m.value() for topic in logs for m in owner.messages(topic.topic)]
        assert PASSWORD not in refusal + capfd.readouterr().err
        assert not any(PASSWORD.encode() in value for value in stored)


def test_a_compacted_source_gives_what_survived(secure, tmp_path):
    with CountedPipeline("compacted", secure.address, tmp_path) as pipeline:
        cluster = pipeline.cluster
        eager = {"segment.ms": "50", "min.cleanable.dirty.ratio": "0", "cleanup.policy": "compact"}
        cluster.ensure_topic("compacted", 1, eager)
        writer = Writer(cluster, "compacted")
        # Every other event is replaced by the next.
        writer.send(payloads(range(1000)), (b"%d" % (id_ // 2) for id_ in range(1000)))
        pipeline.expect(range(1, 1000, 2))
        later_ids = iter(range(1000, 10**6))

        def is_compacted():
            ids = [next(later_ids)]  # rolls the segment
            writer.send(payloads(ids), [b"%d" % ids[0]])
            writer.confirm()
            pipeline.expect(ids)
            return len(pipeline.messages("compacted")) == pipeline.events

        wait_for(is_compacted)
        assert pipeline.report("run", "--until-end")["lost"] == 0
        pipeline.check()


def test_services_outlast_a_broker_restart_and_can_be_stopped_meanwhile(secure, tmp_path):
    with CountedPipeline("restart", secure.address, tmp_path) as pipeline:
        pipeline.add_events(5000, partitions=4)
        services = [pipeline.start(role) for role in ("worker", "reducer") * 2]
        pipeline.await_learned()
        pipeline.add_events(200_000)
        secure.kill()
        for service in services[:2]:
            service.terminate()
        assert [service.wait(25) for service in services[:2]] == [0, 0]
        secure.start()
        pipeline.add_events(5000)
        pipeline.await_learned()
        pipeline.check()


def test_three_brokers_lose_the_models_leader_and_no_event(tmp_path):
    ports = {node: (free_port(), free_port()) for node in (1, 2, 3)}
    shared = {
        "controller.quorum.voters": ",".join(f"{n}@{HOST}:{p}" for n, (_, p) in ports.items()),
        "offsets.topic.replication.factor": 3,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 3000,
    }
    cluster_id, nodes = new_cluster_id(), {}
    for node, (port, controller) in ports.items():
        listeners = f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}"
        settings = shared | {"node.id": node, "listeners": listeners}
        nodes[node] = LocalBroker(tmp_path / str(node), port, settings, cluster_id)
    addresses = ",".join(node.address for node in nodes.values())
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        for node in nodes.values():
            stack.callback(node.kill)
        list(pool.map(LocalBroker.start, nodes.values()))
        wait_for(lambda: Cluster({"bootstrap.servers": addresses}).brokers == 3)
        pipeline = stack.enter_context(CountedPipeline("three", addresses, tmp_path))
        pipeline.add_events(5000, partitions=3)
        pipeline.start("run", "--workers", 2)
        pipeline.await_learned()
        cluster = pipeline.cluster
        settings = cluster.settings("three.model")
        assert (settings["replication.factor"], settings["min.insync.replicas"]) == ("3", "2")
        leader = cluster.admin.list_topics("three.model").topics["three.model"].partitions[0].leader
        with feeding(pipeline, 10_000):
            await_progress(pipeline)
            nodes[leader].kill()
            await_progress(pipeline)
            await_progress(pipeline)
        pipeline.await_learned()
        Cluster({"bootstrap.servers": addresses}).ensure_topic("made-meanwhile", 1, {})
        settings = cluster.settings("made-meanwhile")
        assert (settings["replication.factor"], settings["min.insync.replicas"]) == ("3", "2")
        pipeline.check()
