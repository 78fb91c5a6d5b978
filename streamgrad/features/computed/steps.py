"""Compiles expressions into steps for a stack machine."""

from collections.abc import Sequence

import numpy as np

from streamgrad.config.expressions import Node
from streamgrad.errors import ConfigError
from streamgrad.events.paths import ITEMS
from streamgrad.events.values.categories import category_of
from streamgrad.features.computed.zones import zone_changes
from streamgrad.features.spec import Spec

STEP = np.dtype([("number", "f8"), ("other", "i8"), ("field", "i4"), ("op", "i4")])

# These push a value:
NUMBER, LOAD, LOAD_TIME = 0, 1, 2
LENGTH = 3  # `other` is the field that counts items
IS_CATEGORY = 4  # `other` is its hash
ARE_SAME = 5  # `other` is the second field, which is read by the first one's rules
# these take one:
STORE, NEGATE, NOT, ABS, FLOOR, LOG, SQRT = range(6, 13)
HOUR, WEEKDAY = 13, 14  # the zone's changes are from `field` up to `other`
# and these two. From SUBTRACT on, a number that meets a time is taken for one.
MULTIPLY, DIVIDE, REMAINDER, AND, OR, ADD = range(15, 21)
SUBTRACT, MIN, MAX, LESS, AT_MOST, EQUAL = range(21, 27)

_OPS = {"negate": NEGATE, "not": NOT, "abs": ABS, "floor": FLOOR, "log": LOG, "sqrt": SQRT}
_OPS |= {"*": MULTIPLY, "/": DIVIDE, "%": REMAINDER, "and": AND, "or": OR, "+": ADD}
_OPS |= {"-": SUBTRACT, "min": MIN, "max": MAX, "<": LESS, "<=": AT_MOST, "==": EQUAL}
_OPS |= {"hour": HOUR, "weekday": WEEKDAY}
_OPPOSITES = {"!=": "==", ">": "<=", ">=": "<"}


class Steps:
    def __init__(self, spec: Spec) -> None:
        self.rows: list[tuple[float, int, int, int]] = []
        self.zones: list[tuple[int, int]] = []
        self._spec, self._readings, self._times = spec, spec.readings(), spec.time_fields
        self._numbers = {name: number for number, name in enumerate(spec.fields)}

    def compute(self, names: Sequence[str]) -> None:
        for name in names:
            self._push(self._spec.computed.trees[name])
            self._add(STORE, self._numbers[name])

    def _add(self, op: int, field: int = 0, other: int = 0, number: float = 0.0) -> None:
        self.rows.append((number, other, field, op))

    def _push(self, node: Node) -> None:
        if node.kind in _OPPOSITES:
            self._push(node._replace(kind=_OPPOSITES[node.kind]))
            self._add(NOT)
        elif node.kind == "number":
            self._add(NUMBER, number=node.number)
        elif node.kind == "field":
            self._add(LOAD_TIME if node.text in self._times else LOAD, self._numbers[node.text])
        elif node.kind == "len":
            name = node.arguments[0].text
            self._add(LENGTH, self._numbers[name], self._numbers[name + ITEMS])
        elif node.compares_values:
            self._compare(*sorted(node.arguments, key=self._precedence))
        elif node.text:
            self._push(node.arguments[0])
            first, self.zones = len(self.zones), self.zones + zone_changes(node.text)
            self._add(_OPS[node.kind], first, len(self.zones))
        else:
            for place, argument in enumerate(node.arguments):
                self._push(argument)
                if place or len(node.arguments) == 1:
                    self._add(_OPS[node.kind])

    def _precedence(self, node: Node) -> tuple[bool, bool]:
        """A field comes before a text, and a loose one before the other."""
        return node.kind == "text", node.text not in self._spec.features.loose

    def _compare(self, first: Node, second: Node) -> None:
        field = self._numbers[first.text]
        if second.kind == "field":
            self._add(ARE_SAME, field, self._numbers[second.text])
        elif (category := category_of(self._readings, field, second.text)) is None:
            raise ConfigError(
                f'[derived]: "{second.text}" counts as missing; list the words that '
                f'"{first.text}" has for that under [features.missing]'
            )
        else:
            self._add(IS_CATEGORY, field, category)
