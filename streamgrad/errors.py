"""Errors that a user can act on. The command prints these without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class StreamgradError(Exception):
    """A fault whose message names the place, the cause and the remedy."""


class ConfigError(StreamgradError):
    """The config is wrong, or disagrees with the model: fix it and start again."""


class DataError(StreamgradError):
    """A file or an event cannot be read as it is."""


class BrokerError(StreamgradError):
    """Kafka cannot be reached, or refused what was asked."""


class ModelError(StreamgradError):
    """A model file or the model log is missing, damaged or too new."""


class Unavailable(Exception):
    """A passing fault: try again later. A write that raised this may still land."""


def near_match(name: str, known: Iterable[str]) -> str:
    """Suggest the closest known name, as a clause to append to a message.

    >>> near_match("prise", ["price", "origin"])
    '; did you mean "price"?'
    """
    match = nearest(name, known)
    return "" if match is None else f'; did you mean "{match}"?'


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The name that is spelled most alike, or the same name at another depth.

    >>> nearest("price", ["order.price", "prize"]), nearest("price", ["origin"])
    ('order.price', None)
    """
    by_folded, name = {candidate.casefold(): candidate for candidate in known}, name.casefold()
    moved = [
        other for other in by_folded if other.endswith(f".{name}") or name.endswith(f".{other}")
    ]
    is_known = name in by_folded
    matches = (
        moved[-1:]
        if moved and not is_known
        else difflib.get_close_matches(name, by_folded, 1, cutoff)
    )
    return by_folded[matches[0]] if matches else None


def listed(names: Sequence[str], most: int = 8) -> str:
    """
    >>> listed(["a", "b", "c"], most=2)
    '"a", "b" and 1 more'
    """
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(f'"{name}"' for name in names[:most]) + more
