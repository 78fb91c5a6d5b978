"""scikit-learn's and River's own classes, where those are installed. Neither is needed."""

from contextlib import suppress
from typing import TYPE_CHECKING

from streamgrad.errors import ModelError


class _Plain:
    pass


class _Unfitted(ValueError):
    pass


Base = Classifying = Regressing = _Plain
Unfitted, ConversionWarning = _Unfitted, UserWarning
if not TYPE_CHECKING:
    Classifying, Regressing = (type(name, (), {}) for name in ("Classifying", "Regressing"))
    with suppress(ImportError):
        from sklearn.base import BaseEstimator as Base
        from sklearn.base import ClassifierMixin as Classifying
        from sklearn.base import RegressorMixin as Regressing
        from sklearn.exceptions import DataConversionWarning as ConversionWarning
        from sklearn.exceptions import NotFittedError as Unfitted

__all__ = ["Base", "Classifying", "ConversionWarning", "NotFitted", "Regressing", "tell_river"]


class NotFitted(ModelError, Unfitted):  # type: ignore[misc, valid-type]
    pass


def tell_river(*estimators: type) -> None:
    """Its evaluators ask whether a model is one of its kinds."""
    with suppress(ImportError):
        from importlib import import_module

        for estimator in estimators:
            getattr(import_module("river.base"), estimator.__name__).register(estimator)
