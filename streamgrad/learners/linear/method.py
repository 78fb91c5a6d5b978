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

    @classmethod
    def of(cls, learning: Learning) -> Self:
        adaptive = learning.schedule == "adaptive"
        return cls(
            adaptive=adaptive,
            tunes=adaptive and learning.rate is None,
            c1=learning.c1 or learning.rate or 1.0,
            c2=learning.c2 or 1.0,
            decay=float(learning.schedule == "decay"),
            l1=float(learning.l1),
            l2=float(learning.l2),
            batch_size=learning.batch_size,
        )
