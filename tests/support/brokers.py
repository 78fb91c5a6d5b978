"""Brokers for the integration tests, other than the local node."""

from streamgrad.kafka.broker import HOST, SINGLE_NODE, START_TIMEOUT_S, free_port
from streamgrad.kafka.cluster import Cluster

KAFKA_IMAGE = "apache/kafka:4.1.1"


def container_settings(port):
    """The local node's settings. The port is the same inside, where the node calls itself."""
    return SINGLE_NODE | {
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://localhost:9093",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "controller.quorum.voters": "1@localhost:9093",
    }


def container_broker():
    # The library's KafkaContainer starts only Confluent's images, by default with Kafka 3.6,
    # which lacks the newer group protocol.
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    port = free_port()
    started = LogMessageWaitStrategy("Kafka Server started")
    container = DockerContainer(KAFKA_IMAGE)
    container.ports[str(port)] = (HOST, port)  # with_bind_ports would listen on every address
    for key, value in container_settings(port).items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", value)
    with container.waiting_for(started.with_startup_timeout(int(START_TIMEOUT_S))):
        yield f"{HOST}:{port}"


def given_broker(address, prefix):
    """Afterwards, delete the topics that the tests made, all of which start with `prefix`."""
    admin = Cluster({"bootstrap.servers": address}).admin
    yield address
    if made := [
        topic for topic in admin.list_topics(timeout=30).topics if topic.startswith(prefix)
    ]:
        for deletion in admin.delete_topics(made).values():
            deletion.result()
