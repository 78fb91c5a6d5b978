"""The parser of [derived] gives a tree or a message, and every tree can be run."""

import math
import re
from random import Random

from streamgrad.config.expressions import parse_expression
from streamgrad.errors import ConfigError
from testbed.computed import computed_values, computing
from testbed.random_expressions import random_expression, reference_value

_NUMBERS = {"a": 2.5, "b": -3, "c": 0}
_EVENT = _NUMBERS | {"t": "2024-03-31T01:30:00Z", "s": "word", "l": [1, 2], "y": 1}
_AS_IN_PYTHON = re.compile(
    r"(?:[-+*/%()<>, ]|[<>=!]=|\b(?:[abc]|[1-9]\d{0,8}|min|max|log|not|and)\b)+"
)


def run(data):
    text = data.decode(errors="replace")
    try:
        tree = parse_expression(text)
    except ValueError as error:
        assert str(error) and type(error) is ValueError
        return
    names = {node.text for node in tree.walk() if node.kind == "field"}
    if names & {"x", "y"}:
        return
    try:
        [value] = computed_values(computing({"x": text}), [_EVENT])["x"].tolist()
    except ConfigError:  # a text that counts as missing
        return
    assert not math.isinf(value)
    if _AS_IN_PYTHON.fullmatch(text) and names <= _NUMBERS.keys() and "not" not in text[1:]:
        expected = reference_value(text.strip(), _NUMBERS)
        assert math.isclose(value, expected) or (value != value and expected != expected)


def seeds():
    random = Random(0)
    yield from (random_expression(random).encode() for _ in range(100))
    yield from (b"hour(t + 2h, 'Europe/Paris')", b"len(l) + len(`s`)", b's == "word" or $key != s')
