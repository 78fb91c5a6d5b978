"""The [model] keys that say how to step, as kernels see them."""

from typing import NamedTuple, Self

from streamgrad.config import Learning


class Method(NamedTuple):
    """Where it is not `adaptive`, the rate is c1 / (updates * decay + c2)."""

    adaptive: bool
    tunes: bool
    c1: float
    c2: float
    decay: float
    l1: float
    l2: float
    batch_size: int
    is_plain: bool  # whether each step is taken at once, with no penalty

    @classmethod
    def of(cls, learning: Learning) -> Self:
        adaptive = learning.schedule == "adaptive"
        return cls(
            adaptive=adaptive,
            tunes=learning.tunes_rates,
            c1=learning.c1 or learning.rate or 1.0,
            c2=learning.c2 or 1.0,
            decay=float(learning.schedule == "decay"),
            l1=float(learning.l1),
            l2=float(learning.l2),
            batch_size=learning.batch_size,
            is_plain=(learning.l1, learning.l2, learning.batch_size) == (0, 0, 1),
        )
