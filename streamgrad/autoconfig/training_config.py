"""The config for training on some events, where none is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from streamgrad.autoconfig.infer import infer_config
from streamgrad.autoconfig.known_labels import KnownLabel
from streamgrad.autoconfig.proposals import with_proposals
from streamgrad.config import Config, Files
from streamgrad.config.model import LABEL_KINDS


def training_config(
    events: Sequence[Mapping[str, Any]],
    files: Files,
    label: str,
    solver: str,
    filter: str | None = None,
    id: str | None = None,
    known: KnownLabel | None = None,
) -> tuple[Config, list[str]]:
    """The one that `init` would print, but for a batch fit a linear model; and what to note."""
    found = infer_config(events, label, filter, id, files.date_order, solver == "exact", known)
    # Nothing would feed the windows of a model in a file.
    found = with_proposals(found, events, windows=False) if solver == "sgd" else found
    is_news = LABEL_KINDS[found.model.loss] in ("classes", "count") and not (
        known and known.classes
    )
    model = found.model if solver == "sgd" else replace(found.model, family="linear")
    config = Config(
        files=files, label=found.label, derived=found.derived, features=found.features, model=model
    )
    return config, [*found.label_notes[: int(is_news)], *found.feature_notes]
