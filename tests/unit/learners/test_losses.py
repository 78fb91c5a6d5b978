"""Each loss's derivatives are those of its own cost."""

import ast
import importlib.util
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import streamgrad
from streamgrad.jit import kernel
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.base import Outcomes
from streamgrad.learners.losses.link import (
    MULTICLASS,
    Link,
    cost_of,
    exact_derivatives,
    online_derivatives,
    prediction_from,
)

online_in_a_kernel = kernel(online_derivatives.py_func)
OF_ONE_NUMBER = [loss for loss in LOSSES.values() if loss.code != MULTICLASS]


@pytest.mark.parametrize("loss", OF_ONE_NUMBER, ids=lambda loss: loss.name)
@pytest.mark.parametrize(("total", "label"), [(-2.0, 0.0), (0.3, 1.0), (1.5, 0.0)])
def test_derivatives_match_differences_of_the_cost(loss, total, label):
    link, step = Link(loss.code, np.zeros(1), quantile=0.8), 1e-4
    below, (cost, slope, curvature), above = (
        exact_derivatives.py_func(link, total + shift, label) for shift in (-step, 0, step)
    )
    assert slope == pytest.approx((above[0] - below[0]) / (2 * step))
    prediction = prediction_from.py_func(link, total)
    assert cost_of.py_func(link, prediction, label) == pytest.approx(loss.reported_cost(cost, link))
    outcomes = Outcomes(*np.array([[label], [prediction], [1], [1]]))
    assert loss.costs(outcomes, link) == pytest.approx(loss.reported_cost(cost, link))
    online_slope, damping = online_in_a_kernel(link, prediction, label)
    assert online_slope == pytest.approx(slope / (1 if loss.predicts_the_mean else 0.4))
    if loss.predicts_the_mean:
        assert curvature == pytest.approx((above[1] - below[1]) / (2 * step))
        assert damping >= curvature - 1e-12


@pytest.mark.parametrize("name", ["logistic", "squared"])
def test_a_constants_cost_is_the_mean_of_its_costs(name):
    labels, loss = np.array([0.0, 1.0, 1.0, 0.0, 0.0]), LOSSES[name]
    costs = [cost_of.py_func(Link(loss.code, np.zeros(1)), 0.7, label) for label in labels]
    assert loss.constant_cost(0.7, labels.mean(), labels.var()) == pytest.approx(np.mean(costs))


def test_nothing_outside_the_learners_compares_a_losss_name():
    package = Path(streamgrad.__file__).parent
    modules = pkgutil.walk_packages([package], "streamgrad.")
    for name in (found.name for found in modules if "learners" not in found.name):
        tree = ast.parse(Path(importlib.util.find_spec(name).origin).read_text())
        for comparison in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            constants = {n.value for n in ast.walk(comparison) if isinstance(n, ast.Constant)}
            assert not constants & set(LOSSES), f"{name}, line {comparison.lineno}"
