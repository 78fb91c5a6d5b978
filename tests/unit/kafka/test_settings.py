"""Ordinary client settings suit every client, and topics are made as the cluster allows."""

import base64
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from streamgrad.errors import ConfigError
from streamgrad.kafka.creation import create_topic
from streamgrad.kafka.own_topics import LOG_SETTINGS
from streamgrad.kafka.settings import ClientSettings

MSK = "b-1.shop.abc.c2.kafka.eu-west-1.amazonaws.com:9098"


@pytest.mark.parametrize(
    "given",
    [
        {"socket.timeout.ms": 60_000},
        {"delivery.timeout.ms": 120_000},
        {"linger.ms": 60_000},
        {"max.in.flight.requests.per.connection": 100, "retries": 0},
        {"request.required.acks": 1},
        {"session.timeout.ms": 400_000, "message.max.bytes": 20_000_000},
    ],
)
def test_every_kind_of_client_takes(given):
    settings = ClientSettings(given)
    clients = [
        Producer(settings.producer(own))
        for own in ({}, {"transactional.id": "a", "transaction.timeout.ms": 10_000})
    ]
    assert list(map(len, clients)) == [0, 0]
    Consumer(settings.consumer("group", {})).close()


def test_msk_gets_a_token_from_awss_signer(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = ClientSettings({"bootstrap.servers": MSK, "sasl.mechanism": "AWS_MSK_IAM"}).admin()
    del settings["bootstrap.servers"]
    token, _ = settings["oauth_cb"]("")
    signed = base64.urlsafe_b64decode(token + "==").decode()
    assert "kafka.eu-west-1" in signed and "AKIDEXAMPLE" in signed and "secret" not in signed
    assert len(Producer(settings)) == 0  # which waits for a token
    with pytest.raises(ConfigError, match=r"aws\.region"):
        ClientSettings({"bootstrap.servers": "own:1", "sasl.mechanism": "AWS_MSK_IAM"})


class PolicedAdmin:
    """Apache Kafka's own policies are Java classes, so this stands in for a broker with one."""

    def __init__(self, forbidden=(), live=3, known=3):
        self.forbidden, self.live, self.known, self.made = set(forbidden), live, known, None

    def create_topics(self, topics, request_timeout):
        (topic,), answer = topics, Future()
        if topic.replication_factor > self.live:
            answer.set_exception(KafkaException(KafkaError(KafkaError.INVALID_REPLICATION_FACTOR)))
        elif self.forbidden & topic.config.keys():
            answer.set_exception(KafkaException(KafkaError(KafkaError.POLICY_VIOLATION)))
        else:
            answer.set_result(None)
            self.made = topic.replication_factor, topic.config
        return {topic.topic: answer}

    def list_topics(self, timeout):
        partitions = {0: SimpleNamespace(replicas=range(self.known))}
        return SimpleNamespace(
            brokers=range(self.live), topics={"a": SimpleNamespace(partitions=partitions)}
        )


@pytest.mark.parametrize(
    "key", ["segment.bytes", "min.insync.replicas", "unclean.leader.election.enable"]
)
def test_a_policy_leaves_the_settings_that_keep_the_data(key):
    create_topic(admin := PolicedAdmin([key]), "topic", 1, LOG_SETTINGS, 1)
    assert admin.made == (
        3,
        {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    )


def test_a_broker_that_is_down_and_takes_no_replicas_is_waited_for():
    with pytest.raises(KafkaException, match="a broker is down"):
        create_topic(PolicedAdmin(live=2), "topic", 1, {}, 1)
    create_topic(admin := PolicedAdmin(live=2, known=2), "topic", 1, {}, 1)
    assert admin.made == (2, {"min.insync.replicas": "1"})
