"""Which solver fits a model, and how."""

from typing import NamedTuple

from streamgrad.config import Learning
from streamgrad.errors import ConfigError
from streamgrad.learners.losses import LOSSES


class Solver(NamedTuple):
    name: str = "sgd"
    workers: int | None = None  # shards; for sgd, the workers whose work is merged
    scheduler: str | None = None
    intercept: bool = True
    tolerance: float = 1e-10
    iterations: int = 1000

    def check(self, learning: Learning) -> None:
        if self.name == "exact" and not LOSSES[learning.loss].is_quadratic:
            raise ConfigError(
                '--solver exact needs model.loss = "squared"; any other takes --solver lbfgs'
            )
        if self.name != "sgd" and learning.l1:
            raise ConfigError(f"--solver {self.name} has no L1 penalty; drop model.l1, or use sgd")
