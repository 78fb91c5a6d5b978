"""The settings of Kafka's clients: our defaults, then the user's, then what guarantees rest on."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

from streamgrad.errors import ConfigError

log = logging.getLogger(__name__)

_DEFAULTS = {
    "client.id": "streamgrad",
    "allow.auto.create.topics": False,  # such a topic would have the wrong settings
    "socket.nagle.disable": True,
    "reconnect.backoff.max.ms": 1000,
}
_PRODUCER_DEFAULTS = {
    "linger.ms": 0,
    "message.timeout.ms": 30_000,
    "queue.buffering.max.kbytes": 32 << 10,
    "partitioner": "murmur2_random",  # as Java's clients do
}
_PRODUCER_REQUIRED = {"acks": "all", "enable.idempotence": True}  # nothing lost, nothing reordered
_CONSUMER_DEFAULTS: dict[str, Any] = {
    "fetch.queue.backoff.ms": 1,
    "fetch.wait.max.ms": 100,  # a seek waits for the fetch before it
    "fetch.error.backoff.ms": 50,
    # Little enough that a message is still in the processor's cache when its turn comes.
    "fetch.max.bytes": 1 << 20,
    "queued.min.messages": 2000,
    "queued.max.messages.kbytes": 32 << 10,
    "topic.metadata.refresh.interval.ms": 10_000,  # to notice new partitions
}
_CLASSIC_GROUP_DEFAULTS: dict[str, Any] = {
    "group.protocol": "classic",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 500,
}
_CONSUMER_REQUIRED = {
    "auto.offset.reset": "error",  # we always know where to read; a jump would lose events
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
}
_ALIASES = {
    "request.required.acks": "acks",
    "delivery.timeout.ms": "message.timeout.ms",
    "queue.buffering.max.ms": "linger.ms",
    "max.in.flight.requests.per.connection": "max.in.flight",
    "message.send.max.retries": "retries",
    "sasl.mechanisms": "sasl.mechanism",
}
_MSK_IAM = "AWS_MSK_IAM"

Settings = dict[str, Any]


class ClientSettings:
    """One [kafka] table serves all clients, so its values are fitted to what each can take."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        given = {_ALIASES.get(key, key): value for key, value in properties.items()}
        ours = _PRODUCER_REQUIRED | _CONSUMER_REQUIRED | {"group.id": "", "transactional.id": ""}
        for key in ours.keys() & given.keys():
            if str(given.pop(key)).lower() != str(ours[key]).lower():
                log.warning('Ignoring kafka."%s": streamgrad\'s guarantees rest on its own', key)
        if given.get("sasl.mechanism") == _MSK_IAM:
            token = _msk_token(given.pop("aws.region", None), str(given["bootstrap.servers"]))
            given = {"security.protocol": "SASL_SSL"} | given
            given |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
        # librdkafka's own log would bury our one-line errors.
        self._given = ({} if "debug" in given else {"log_level": 0}) | given

    def admin(self) -> Settings:
        return _DEFAULTS | self._given

    def producer(self, defaults: Settings) -> Settings:
        settings = _DEFAULTS | _PRODUCER_DEFAULTS | defaults | self._given | _PRODUCER_REQUIRED
        _at_most(settings, "max.in.flight", 5)
        _at_least(settings, "retries", 1)
        if "transactional.id" in settings and (
            limit := _number(settings, "transaction.timeout.ms")
        ):
            _at_most(settings, "socket.timeout.ms", limit - 100)
            _at_most(settings, "linger.ms", limit // 2)
            settings["message.timeout.ms"] = 0  # as long as the transaction
        elif _number(settings, "message.timeout.ms"):
            _at_least(settings, "message.timeout.ms", (_number(settings, "linger.ms") or 0) + 1000)
        return settings

    def consumer(self, group: str, defaults: Settings) -> Settings:
        is_classic = self._given.get("group.protocol", "classic") == "classic"
        settings = _DEFAULTS | _CONSUMER_DEFAULTS | (_CLASSIC_GROUP_DEFAULTS if is_classic else {})
        settings |= defaults | self._given | _CONSUMER_REQUIRED
        settings |= {
            "group.id": group,
            "enable.partition.eof": defaults.get("enable.partition.eof", False),
        }
        _at_least(settings, "fetch.max.bytes", _number(settings, "message.max.bytes") or 0)
        if session_ms := _number(settings, "session.timeout.ms"):
            settings.setdefault("max.poll.interval.ms", 300_000)
            _at_least(settings, "max.poll.interval.ms", session_ms)
        return settings


def _number(settings: Settings, key: str) -> int | None:
    text = str(settings.get(key))
    return int(text) if text.isdecimal() else None


def _at_most(settings: Settings, key: str, most: int) -> None:
    if (number := _number(settings, key)) is not None:
        settings[key] = min(number, most)


def _at_least(settings: Settings, key: str, least: int) -> None:
    if (number := _number(settings, key)) is not None:
        settings[key] = max(number, least)


def _msk_token(region: str | None, brokers: str) -> Callable[[Any], tuple[str, float]]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise ConfigError(f"{_MSK_IAM} needs AWS's signer: pip install 'streamgrad[msk]'") from None
    found = re.search(r"\.([a-z]+(?:-[a-z]+)+-\d+)\.amazonaws\.com", brokers)
    if not (region := region or (found and found[1])):
        raise ConfigError('the brokers\' names give no region; set "aws.region" under [kafka]')

    def token(_: Any) -> tuple[str, float]:
        try:
            text, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        except Exception as error:  # boto has many
            raise ConfigError(
                f"cannot sign in to MSK ({type(error).__name__}); check the AWS credentials"
            ) from None
        return text, expiry_ms / 1000

    return token
