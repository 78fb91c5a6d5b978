"""Online machine learning on Kafka. `load` opens a model file, for predictions."""

from typing import TYPE_CHECKING, Any

from streamgrad.errors import DataError, ModelError, StreamgradError

if TYPE_CHECKING:
    from streamgrad.api import Model, load

__all__ = ["DataError", "Model", "ModelError", "StreamgradError", "load"]


def __getattr__(name: str) -> Any:
    # numba takes a while to import, and `--help` does not need it.
    if name not in __all__:
        raise AttributeError(f"module 'streamgrad' has no attribute '{name}'")
    from streamgrad import api

    return getattr(api, name)
