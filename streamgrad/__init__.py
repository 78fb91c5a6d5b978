"""Online machine learning on Kafka. `load` opens a model file; `follow` keeps a model current."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamgrad.errors import DataError, ModelError, StreamgradError, Unavailable

if TYPE_CHECKING:
    from streamgrad.api import LiveModel, Model, follow, follow_file, load
    from streamgrad.estimators.predictors import Classifier, Regressor
    from streamgrad.serving.requests import Offer, Ranking

__all__ = [
    "Classifier",
    "DataError",
    "LiveModel",
    "Model",
    "ModelError",
    "Offer",
    "Ranking",
    "Regressor",
    "StreamgradError",
    "Unavailable",
    "follow",
    "follow_file",
    "load",
]


def __getattr__(name: str) -> Any:
    # numba takes a while to import, and `--help` does not need it.
    if name not in __all__:
        raise AttributeError(f"module 'streamgrad' has no attribute '{name}'")
    module = "estimators.predictors" if name in ("Classifier", "Regressor") else "api"
    return getattr(import_module(f"streamgrad.{module}"), name)
