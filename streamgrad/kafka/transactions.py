"""A producer that writes in transactions."""

from confluent_kafka import Producer

from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster

_SETTINGS = {
    "linger.ms": 20,
    "delivery.report.only.error": True,
    "transaction.timeout.ms": 10_000,  # a dead process's transaction holds up readers this long
    "retry.backoff.ms": 10,  # a transaction may have to wait for the one before it
}


def transactional_producer(cluster: Cluster, own_id: str) -> Producer:
    """The group's generation is what fences a stale member. The id only lets a successor end its
    open transaction at once, and that must come before reading where it got to.
    """
    producer = cluster.producer(**_SETTINGS, **{"transactional.id": own_id})
    producer.init_transactions(3 * REQUEST_TIMEOUT_S)
    return producer
