import itertools
import os
import secrets

import pytest

from streamgrad.kafka.broker import LocalBroker
from streamgrad.learners.families import FAMILIES
from testbed.pipeline import Pipeline
from tests.support.brokers import container_broker, given_broker
from tests.support.registry import registry
from tests.support.selection import run
from tests.support.toy_family import ToyFamily

__all__ = ["registry", "run"]  # fixtures

# A given broker may hold others' topics, and those of earlier runs.
_PREFIX = f"test{secrets.token_hex(4)}n"
_pipeline_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--broker",
        default=os.environ.get("STREAMGRAD_TEST_BROKER", "local"),
        help="local (a node that the tests start), testcontainers, or HOST:PORT",
    )


@pytest.fixture(scope="session")
def broker(pytestconfig, tmp_path_factory):
    """The address of a real Apache Kafka node."""
    choice = pytestconfig.getoption("--broker")
    if choice == "local":
        with LocalBroker(tmp_path_factory.mktemp("kafka")) as node:
            yield node.address
    elif choice == "testcontainers":
        yield from container_broker()
    elif ":" in choice:
        yield from given_broker(choice, _PREFIX)
    else:
        pytest.exit(f"--broker is {choice}; use local, testcontainers or HOST:PORT", 4)


@pytest.fixture
def pipeline(broker, tmp_path):
    """A pipeline with a name of its own, whose services are stopped after the test."""
    with Pipeline(f"{_PREFIX}{next(_pipeline_numbers)}", broker, tmp_path) as pipeline:
        yield pipeline


@pytest.fixture
def toy_family(monkeypatch):
    """Its name, for as long as the test runs."""
    monkeypatch.setitem(FAMILIES, "toy", ToyFamily)
    return "toy"
