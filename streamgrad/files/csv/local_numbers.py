"""The local ways of writing a number, and which of them a column has."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

SHARE_THAT_MUST_FIT = 0.8
# These patterns are run both by Python and by Arrow's RE2.
_SPACES = " \u00a0\u202f"
GROUPERS = _SPACES + "'\u2019"
_UNITS = "$€£¥₹%"
MINUS = "\u2212"


def number_pattern(mark: str, unit: str) -> str:
    group = f"[{',' if mark == '.' else '.'}{GROUPERS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]+)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    before, after = (
        (f"(?:[{unit}][{_SPACES}]?)?", f"(?:[{_SPACES}]?[{unit}])?") if unit else ("", "")
    )
    sign = f"[-+{MINUS}]"
    signed = f"(?:{sign}{before}|{before}{sign}?){digits}{after}"
    return rf"^(?:{signed}|\({before}{digits}{after}\)|{before}{digits}-{after})$"


_ANY_NUMBER = {mark: re.compile(number_pattern(mark, _UNITS)) for mark in ".,"}


@dataclass
class Numbers:
    mark: str | None
    unit: str
    trailing_minus: bool


def judge_numbers(values: Sequence[str]) -> Numbers | None:
    dot, comma = ({text for text in values if _ANY_NUMBER[mark].match(text)} for mark in ".,")
    numbers = dot | comma
    units = {sign for text in numbers for sign in text if sign in _UNITS}
    if len(numbers) < SHARE_THAT_MUST_FIT * len(values) or len(units) > 1:
        return None
    # Phone numbers and addresses can pass for grouped digits, but do not vary in length.
    grouped_codes = all(re.fullmatch(r"\d{3}(?:[ .]\d{3}){2,}", text) for text in numbers)
    if grouped_codes and len({len(text) for text in numbers}) == 1:
        return None
    mark = None if len(dot) == len(comma) else "." if len(dot) > len(comma) else ","
    trailing_minus = any(text.rstrip(_UNITS + _SPACES).endswith("-") for text in numbers)
    return Numbers(mark, "".join(units), trailing_minus)
