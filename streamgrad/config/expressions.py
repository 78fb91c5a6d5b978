"""Parses the expressions of [derived] into trees. Nothing here runs them."""

import math
import re
import zoneinfo
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from streamgrad.config.delay import SECONDS_A_UNIT
from streamgrad.errors import near_match

MAX_CHARACTERS = 1000
MAX_DEPTH = 50

# The fewest and the most arguments.
FUNCTIONS = {
    **dict.fromkeys(("abs", "floor", "len", "log", "sqrt"), (1, 1)),
    **dict.fromkeys(("hour", "weekday"), (1, 2)),
    **dict.fromkeys(("max", "min"), (2, 20)),
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINDING = {"or": 1, "and": 2} | dict.fromkeys(_COMPARISONS, 4)
_BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6, "%": 6}
_PREFIX_BINDING = {"not": 3, "-": 7}
_TRUTHS = {"true": 1.0, "false": 0.0}
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"""
    r"""(?P<unit>ms|[smhdw])?(?![\w.])"""
    r"""|(?P<word>(?:[^\W0-9]|\$)\w*(?:\.\w+)*)|`(?P<quoted>[^`]+)`"""
    r"""|(?P<text>"[^"]*"|'[^']*')|(?P<mark>[<>=!]=|[-+*/%<>=(),])|(?P<end>\Z))"""
)


class Node(NamedTuple):
    kind: str  # "number", "text", "field", "negate", or an operator's or a function's name
    arguments: tuple["Node", ...] = ()
    number: float = 0.0
    text: str = ""  # or a field's name, or a time zone's
    depth: int = 1

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @property
    def compares_values(self) -> bool:
        """Whether it asks if fields or texts are the same, which they can be as categories."""
        kinds = {argument.kind for argument in self.arguments}
        return self.kind in ("==", "!=") and "field" in kinds and kinds <= {"field", "text"}


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Node:
    """Raises ValueError.

    >>> [(node.kind, node.text or node.number) for node in parse_expression("at - 2h").walk()]
    [('-', 0.0), ('field', 'at'), ('number', 7200.0)]
    """
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it has over {MAX_CHARACTERS:,} characters; split it into several fields")
    parser = _Parser(text)
    tree = parser.expression(0, 1)
    if parser.token["end"] is None:
        raise parser.fault("an operator")
    return _without_text(tree)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._read(0)

    def fault(self, expected: str) -> ValueError:
        place = len(self._text) - len(self._text[self.token.start() :].lstrip())
        where = f"at character {place + 1}" if place < len(self._text) else "at the end"
        return ValueError(f"expected {expected} {where}")

    def expression(self, binding: int, depth: int) -> Node:
        """All that binds more tightly than `binding`."""
        _require_depth(depth)
        left, has_compared = self._operand(depth), False
        while _BINDING.get(operator := self._operator, 0) > binding:
            if has_compared and operator in _COMPARISONS:
                raise self.fault('"and" between comparisons')
            self._take()
            left = _applied(operator, left, self.expression(_BINDING[operator], depth + 1))
            has_compared = operator in _COMPARISONS
        return left

    @property
    def _operator(self) -> str:
        found = self.token["mark"] or self.token["word"] or ""
        return "==" if found == "=" else found

    def _read(self, position: int) -> None:
        if not (token := _TOKEN.match(self._text, position)):
            place = len(self._text) - len(self._text[position:].lstrip())
            raise ValueError(f"cannot read character {place + 1}; put an odd name in `backticks`")
        self.token = token

    def _take(self) -> re.Match[str]:
        token = self.token
        self._read(token.end())
        return token

    def _expect(self, mark: str) -> None:
        if self._operator != mark:
            raise self.fault(f'"{mark}"')
        self._take()

    def _operand(self, depth: int) -> Node:
        if (operator := self._operator) in _PREFIX_BINDING:
            self._take()
            operand = self.expression(_PREFIX_BINDING[operator], depth + 1)
            return _applied("negate" if operator == "-" else operator, operand)
        if operator == "(":
            self._take()
            inner = self.expression(0, depth + 1)
            self._expect(")")
            return inner
        if self.token["mark"] or self.token["end"] is not None or operator in _BINDING:
            raise self.fault("a field, a number or a function")
        token = self._take()
        if token["number"]:
            number = float(token["number"]) * SECONDS_A_UNIT[token["unit"] or "s"]
            if not math.isfinite(number):
                raise ValueError(f"{token['number']} is too large")
            return Node("number", number=number)
        if token["text"]:
            return Node("text", text=token["text"][1:-1])
        if token["word"] and self._operator == "(":
            return self._call(token["word"], depth)
        if token["word"] in _TRUTHS:
            return Node("number", number=_TRUTHS[token["word"]])
        return Node("field", text=token["word"] or token["quoted"])

    def _call(self, name: str, depth: int) -> Node:
        if name not in FUNCTIONS:
            hint = near_match(name, FUNCTIONS) or f"; there are {', '.join(sorted(FUNCTIONS))}"
            raise ValueError(f'there is no function "{name}"{hint}')
        arguments: list[Node] = []
        while not arguments or self._operator == ",":
            self._take()
            arguments.append(self.expression(0, depth + 1))
        self._expect(")")
        fewest, most = FUNCTIONS[name]
        if not fewest <= len(arguments) <= most:
            raise ValueError(f"{name} takes {fewest}{f' to {most}' * (most > fewest)} argument(s)")
        if name == "len" and arguments[0].kind != "field":
            raise ValueError("len takes a field")
        if name in ("hour", "weekday"):
            zone = _zone_named(arguments[1]) if arguments[1:] else "UTC"
            return _applied(name, arguments[0])._replace(text=zone)
        return _applied(name, *arguments)


def _applied(kind: str, *arguments: Node) -> Node:
    node = Node(kind, arguments, depth=1 + max(argument.depth for argument in arguments))
    _require_depth(node.depth)
    for argument in () if node.compares_values else arguments:
        _without_text(argument)
    return node


def _without_text(node: Node) -> Node:
    if node.kind == "text":
        raise ValueError(
            f'the text "{node.text}" can only be compared with a field, by == or !=; '
            "put a field's odd name in `backticks`"
        )
    return node


def _require_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is over {MAX_DEPTH} operations deep; split it into several fields")


def _zone_named(node: Node) -> str:
    try:
        return zoneinfo.ZoneInfo(node.text if node.kind == "text" else "").key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError, ImportError, TypeError):
        hint = near_match(node.text, _zones()) or '; name one, such as "Europe/Paris"'
        raise ValueError(f'there is no time zone "{node.text}"{hint}') from None


_zones = lru_cache(1)(zoneinfo.available_timezones)
