"""The simulators by name, each with the config that suits its events."""

from collections.abc import Callable

from streamgrad.producers.simulators.fraud import Fraud, fraud_config
from streamgrad.producers.simulators.search import Search, search_config
from streamgrad.producers.simulators.shipping import Shipping, shipping_config
from streamgrad.producers.simulators.simulation import Simulator

# From a seed and the place of the shift; from a name, a broker and whether to close the loop.
SIMULATORS: dict[
    str, tuple[Callable[[int, int | None], Simulator], Callable[[str, str, bool], str]]
] = {
    "shipping": (Shipping, shipping_config),
    "search": (Search, search_config),
    "fraud": (Fraud, fraud_config),
}
