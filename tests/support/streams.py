"""What the tests of streams share."""

import numpy as np

from testbed.learning import rows_of


def wide_clicks(count, seed):
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(5, 500))
    values = np.minimum(random.zipf(1.2, (5, count)), 500) - 1
    chances = 1 / (1 + np.exp(-np.take_along_axis(effects, values, 1).sum(0)))
    return rows_of(**dict(zip("abcde", values, strict=True)), y=random.random(count) < chances)
