"""Errors that a user can act on. The command prints these without a traceback."""

import difflib
from collections.abc import Iterable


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
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f'; did you mean "{by_folded[matches[0]]}"?' if matches else ""
