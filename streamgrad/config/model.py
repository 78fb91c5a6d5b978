"""The [model] table."""

from typing import Annotated, Literal

from msgspec import Meta

from streamgrad.config.section import (
    NonNegative,
    Positive,
    Section,
)

LossName = Literal["logistic", "squared", "multiclass", "poisson", "quantile"]
LabelKind = Literal["binary", "classes", "count", "quantity"]

# The first loss of a kind is the usual one for it.
LABEL_KINDS: dict[LossName, LabelKind] = {
    "logistic": "binary",
    "multiclass": "classes",
    "poisson": "count",
    "squared": "quantity",
    "quantile": "quantity",
}
QUANTILE_LOSS = "quantile"


def usual_loss(kind: LabelKind) -> LossName:
    return next(loss for loss, its_kind in LABEL_KINDS.items() if its_kind == kind)


class Learning(Section, frozen=True, kw_only=True):
    """The [model] table."""

    family: str = "linear"
    loss: LossName = "logistic"
    quantile: Annotated[float, Meta(gt=0, lt=1)] | None = None
    bits: Annotated[int, Meta(ge=8, le=26)] = 22
    window_keys: Annotated[int, Meta(ge=100, le=50_000_000)] = 500_000
    scaling: bool = True
    l1: NonNegative = 0.0
    l2: NonNegative = 0.0
    merge: Literal["weighted", "mean"] = "weighted"
    schedule: Literal["adaptive", "constant", "decay"] = "adaptive"
    rate: Positive | None = None
    c1: Positive | None = None
    c2: Positive | None = None
    batch_size: Annotated[int, Meta(ge=1, le=100_000)] = 1
    start_from: str | None = None  # a model file whose weights a new model begins with

    def __post_init__(self) -> None:
        if (self.loss == QUANTILE_LOSS) != (self.quantile is not None):
            raise ValueError('loss = "quantile" and a quantile, such as 0.9, need each other')
        if self.schedule == "constant" and self.rate is None:
            raise ValueError('schedule = "constant" needs a rate')
        if self.schedule == "decay" and (None in (self.c1, self.c2) or self.rate is not None):
            raise ValueError('schedule = "decay" takes c1 and c2, and no rate')
        if self.schedule != "decay" and (self.c1, self.c2) != (None, None):
            raise ValueError('c1 and c2 need schedule = "decay"')

    @property
    def tunes_rates(self) -> bool:
        return self.schedule == "adaptive" and self.rate is None
