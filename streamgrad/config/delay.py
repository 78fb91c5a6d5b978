"""How old a model is when it answers."""

import re
from typing import NamedTuple

USUAL_EVENTS = 1000
MAX_EVENTS = 1_000_000

SECONDS_A_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Delay(NamedTuple):
    amount: float  # of events, or of milliseconds
    is_time: bool = False
    is_usual: bool = False  # and so, for a young model, at most a quarter of its age


def parse_delay(given: int | str | None) -> Delay:
    """Raises ValueError.

    >>> parse_delay("10m"), parse_delay("500").amount
    (Delay(amount=600000.0, is_time=True, is_usual=False), 500.0)
    """
    if given is None:
        return Delay(float(USUAL_EVENTS), is_usual=True)
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(ms|s|m|h|d|w)?", str(given).strip())
    if found and found[2]:
        return Delay(float(found[1]) * SECONDS_A_UNIT[found[2]] * 1000, is_time=True)
    if not (found and found[1].isdecimal() and int(found[1]) <= MAX_EVENTS):
        raise ValueError(
            f'the delay is "{given}"; give up to {MAX_EVENTS:,} events, or a time such as "10m"'
        )
    return Delay(float(found[1]))
