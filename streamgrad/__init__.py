"""Online machine learning on Kafka. `load` opens a model file; `follow` keeps a model current."""

from typing import TYPE_CHECKING, Any

from streamgrad.errors import DataError, ModelError, StreamgradError, Unavailable

if TYPE_CHECKING:
    from streamgrad.api import LiveModel, Model, follow, follow_file, load
    from streamgrad.serving.requests import Offer, Ranking

__all__ = [
    "DataError",
    "LiveModel",
    "Model",
    "ModelError",
    "Offer",
    "Ranking",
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
    from streamgrad import api

    return getattr(api, name)
