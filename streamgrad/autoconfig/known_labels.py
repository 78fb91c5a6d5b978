"""A label whose kind need not be guessed, as where the user has chosen a classifier."""

from typing import NamedTuple

from msgspec.structs import replace

from streamgrad.autoconfig.labels import LabelGuess
from streamgrad.autoconfig.survey import Leaf, as_number
from streamgrad.config import Label, LabelValue
from streamgrad.config.model import LabelKind


class KnownLabel(NamedTuple):
    kind: LabelKind
    classes: tuple[LabelValue, ...] = ()

    def label(self, named: Label) -> Label:
        """Of two classes, the second is the positive one."""
        if self.kind != "binary" or set(self.classes) in ({0, 1}, {-1, 1}, {0}, {1}):
            return named
        return replace(named, positive=self.classes[-1], negative=self.classes[:-1])

    def accepts(self, guess: LabelGuess) -> bool:
        return guess.kind == self.kind or (guess.kind, self.kind) == ("count", "quantity")

    def guess(self, leaf: Leaf, named: Label) -> LabelGuess:
        numbers = {value: float(number) for number, value in enumerate(self.classes)}
        found = (numbers.get(v) if self.classes else as_number(v) for v in leaf.node.values)
        labels = {row: y for row, y in zip(leaf.node.rows, found, strict=True) if y is not None}
        return LabelGuess(self.label(named), self.kind, labels, "")
