"""The families, by the names that a config gives them."""

from streamgrad.errors import ConfigError, listed, near_match
from streamgrad.features.spec import Spec
from streamgrad.learners.family import Family
from streamgrad.learners.linear.family import LinearFamily
from streamgrad.learners.network.family import NetworkFamily

FAMILIES: dict[str, type[Family]] = {"linear": LinearFamily, "network": NetworkFamily}


def family_of(spec: Spec) -> Family:
    if spec.family not in FAMILIES:
        hint = near_match(spec.family, FAMILIES) or f"; use one of {listed(list(FAMILIES))}"
        raise ConfigError(f'model.family: this streamgrad has no "{spec.family}"{hint}')
    return FAMILIES[spec.family](spec)
