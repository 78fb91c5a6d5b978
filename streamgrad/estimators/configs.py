"""The config that an estimator learns by: given, or inferred as `init` would."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from streamgrad.autoconfig.known_labels import KnownLabel
from streamgrad.autoconfig.sampling import sample_batches
from streamgrad.autoconfig.training_config import training_config
from streamgrad.config import Config, Features, Files, Label, Learning, load_config, parse_config
from streamgrad.config.model import QUANTILE_LOSS, usual_loss
from streamgrad.errors import ConfigError
from streamgrad.estimators.inputs import Examples

log = logging.getLogger(__name__)

Given = str | Path | Mapping[str, Any] | None


def given_config(given: Given) -> Config | None:
    if isinstance(given, Mapping):
        return parse_config(msgspec.toml.encode(given).decode())
    return None if given is None else load_config(given)


def inferred_config(examples: Examples, label: str, known: KnownLabel, solver: str) -> Config:
    """The columns of an array of numbers have no names to go by, so all are quantities."""
    if examples.is_numbers:
        numbers = tuple(name for name in examples.columns or () if name != label)
        model = Learning(
            family="network" if solver == "sgd" else "linear", loss=usual_loss(known.kind)
        )
        features = Features(linear=numbers) if solver == "exact" else Features(numeric=numbers)
        return Config(label=known.label(Label(field=label)), features=features, model=model)
    events = sample_batches(examples.batches(), label)
    config, notes = training_config(events, Files(), label, solver, known=known)
    for note in notes:
        log.warning("%s", note if note.isprintable() else ascii(note))
    return config


def with_settings(config: Config, settings: Mapping[str, Any]) -> Config:
    """Keys of [model] that are not None take the place of the config's."""
    chosen = {key: value for key, value in settings.items() if value is not None}
    chosen = {
        key: value.item() if hasattr(value, "item") else value for key, value in chosen.items()
    }
    chosen = ({"loss": QUANTILE_LOSS} if settings.get("quantile") else {}) | chosen
    try:
        return replace(config, model=msgspec.convert(asdict(config.model) | chosen, Learning))
    except (msgspec.ValidationError, ValueError) as error:
        raise ConfigError(str(error).replace("`$.", "`")) from None
