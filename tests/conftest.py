import itertools

import pytest

from streamgrad.kafka.broker import LocalBroker
from tests.pipeline import Pipeline

_pipeline_numbers = itertools.count()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a real Apache Kafka node."""
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as node:
        yield node.address


@pytest.fixture
def pipeline(broker, tmp_path):
    """A pipeline with a name of its own, whose services are stopped after the test."""
    with Pipeline(f"test{next(_pipeline_numbers)}", broker, tmp_path) as pipeline:
        yield pipeline
