"""Conditions on an event's fields, as the config spells them."""

import json
import math
import re
from typing import NamedTuple

MAX_CONDITIONS = 60
MAX_LISTED_VALUES = 1000

Value = str | int | float | bool | None

_OPERATOR = r"\s*(?P<operator><=|>=|==|!=|<|>|=|(?<!\S)(?:not\s+)?in(?=\s*\[))\s*"
_COMPARISON = re.compile(_OPERATOR)
_FIELD_AND_OPERATOR = re.compile(rf"\s*(?:`(?P<quoted>[^`]+)`|(?P<plain>[^`<>=!]+?)){_OPERATOR}")
_VALUE = re.compile(r"""\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)'|([^\s,\[\]"'<>=]+))\s*""")
_AND = re.compile(r"\s*and\s+", re.IGNORECASE)
_HOW = 'write conditions such as event = "view", price > 0 or os in ["a", "b"], joined by and'


class Condition(NamedTuple):
    field: str
    operator: str  # <, <=, >, >=, in, or not in
    values: tuple[Value, ...]

    @property
    def is_order(self) -> bool:
        return not self.operator.endswith("in")

    @property
    def is_numeric(self) -> bool:
        return self.is_order or any(isinstance(value, float) for value in self.values)


def parse_filter(text: str | None) -> tuple[Condition, ...]:
    """Raises ValueError.

    >>> [tuple(test) for test in parse_filter('event = "view" and unit price >= 1.5')]
    [('event', 'in', ('view',)), ('unit price', '>=', (1.5,))]
    """
    conditions: list[Condition] = []
    position = 0
    while text is not None:
        if not (start := _FIELD_AND_OPERATOR.match(text, position)):
            raise _unreadable(text, position)
        condition, position = _finish(start["quoted"] or start["plain"], start)
        conditions.append(condition)
        if len(conditions) > MAX_CONDITIONS:
            raise ValueError(f"the filter has more than {MAX_CONDITIONS} conditions")
        if not text[position:].strip():
            break
        if not (joint := _AND.match(text, position)):
            raise _unreadable(text, position)
        position = joint.end()
    return tuple(conditions)


def parse_comparison(field: str, text: str) -> Condition:
    """A condition whose field is given apart, such as "> 15"."""
    if start := _COMPARISON.match(text):
        condition, position = _finish(field, start)
        if not text[position:].strip():
            return condition
    raise ValueError(f'positive_if is {json.dumps(text)}; write one comparison, such as "> 15"')


def split_comparison(text: str) -> tuple[str, str | None]:
    """
    >>> split_comparison("arr_delay > 15"), split_comparison("clicked")
    (('arr_delay', '> 15'), ('clicked', None))
    """
    if start := _FIELD_AND_OPERATOR.match(text):
        return start["quoted"] or start["plain"], text[start.start("operator") :].strip()
    return text, None


def _finish(field: str, start: re.Match[str]) -> tuple[Condition, int]:
    text, position, operator = start.string, start.end(), " ".join(start["operator"].split())
    is_list, values = operator.endswith("in"), []
    while True:
        if not (found := _VALUE.match(text, position + is_list)):
            raise _unreadable(text, position)
        values.append(found[2] if found[2] is not None else _value(found[1] or found[3]))
        position = found.end()
        if not is_list or not text.startswith(",", position):
            break
    if is_list and not text.startswith("]", position):
        raise _unreadable(text, position)
    if is_list and (None in values or len(values) > MAX_LISTED_VALUES):
        raise ValueError(f"a list takes up to {MAX_LISTED_VALUES:,} values, none of them null")
    operator = {"=": "in", "==": "in", "!=": "not in"}.get(operator, operator)
    return Condition(field, operator, tuple(values)), position + is_list


def _value(word: str) -> Value:
    """A word with no quotes is text too, since a shell may have taken them."""
    try:
        value: Value = json.loads(word)
    except ValueError:
        return word.strip('"')
    is_plain = not isinstance(value, dict | float) or (
        type(value) is float and math.isfinite(value)
    )
    return value if is_plain else word


def _unreadable(text: str, position: int) -> ValueError:
    return ValueError(f"cannot read {json.dumps(text)} from character {position + 1} on; {_HOW}")
