"""Python values as JSON events."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from streamgrad.errors import DataError


def encode_json(events: Iterable[Mapping[str, Any]]) -> list[bytes]:
    """Python values as JSON events: the way in for whatever has no decoder of its own."""
    return list(map(JSON_ENCODER.encode, events))


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]")).replace("NaT", "")
    if isinstance(value, np.timedelta64):
        return value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):  # a subclass, such as pandas' Timedelta
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):  # a subclass, such as pandas' Timestamp
        return value.isoformat().replace("NaT", "")
    if type(value).__name__ == "NAType":  # pandas' missing value
        return None
    raise DataError(f"an event holds a {type(value).__name__}; use numbers, text, lists and dicts")


JSON_ENCODER = msgspec.json.Encoder(enc_hook=_plain_value, decimal_format="number")
