"""More workers give one model as good as a single learner."""

import numpy as np
import pytest

from streamgrad.learners.blocks import merge_parts
from testbed.learning import Learned, log_loss, make_config, rows_of
from tests.support.streams import wide_clicks


def test_many_workers_learn_as_well_as_one_and_plain_averaging_does_not():
    events, held_out = wide_clicks(30_000, seed=1), wide_clicks(20_000, seed=2)

    def loss(workers, merge="weighted"):
        config = make_config(model={"merge": merge}, categorical=list("abcde"))
        return log_loss(Learned(config, events, workers).model, held_out)

    alone = loss(1)
    assert loss(4) < 1.01 * alone and loss(16) < 1.02 * alone and loss(64) < 1.05 * alone
    assert loss(16, "mean") > 1.02 * alone
    assert loss(1, "mean") == alone


def test_many_near_constant_features_do_not_make_many_workers_diverge():
    random, names = np.random.default_rng(0), [f"f{n}" for n in range(200)]
    columns = {name: random.random(20_000) < 0.98 for name in names}
    events = rows_of(**columns, y=random.random(20_000) < 0.3)
    assert (
        log_loss(Learned(make_config(categorical=names), events, workers=64).model, events) < 0.63
    )


def test_small_gains_add_up_and_large_ones_average():
    assert merge_parts.py_func(1e-4, 1e-4) == pytest.approx((1, 1), abs=1e-3)
    assert merge_parts.py_func(100.0, 300.0) == pytest.approx((0.25, 0.75))
