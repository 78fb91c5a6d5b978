"""Telling classes from counts from quantities."""

import numpy as np
import pytest

from streamgrad.autoconfig.infer import infer_config
from streamgrad.config import parse_config
from streamgrad.model.file import load_state
from testbed.learning import rows_of
from testbed.pipeline import streamgrad
from tests.support.inference import saved

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=4000)
NOISE = RANDOM.normal(size=4000)
SCATTERED = np.array([3, 1, 7, 5, 2, 6, 4])[np.digitize(X + NOISE / 2, np.linspace(-1.5, 1.5, 6))]


@pytest.mark.parametrize(
    ("name", "labels", "loss"),
    [
        ("y", SCATTERED, "multiclass"),
        ("y", np.digitize(X + NOISE, [-0.5, 0.5]), "multiclass"),
        ("y", RANDOM.choice(["red", "green", "none"], 4000), "multiclass"),
        ("product_code", RANDOM.integers(100, 180, 4000), "multiclass"),
        ("y", RANDOM.poisson(0.1 * np.exp(X)), "poisson"),
        ("y", RANDOM.poisson(60 * np.exp(X / 2 + NOISE)), "poisson"),
        ("order_count", RANDOM.poisson(50, 4000), "poisson"),
        ("y", 1 + np.digitize(X + NOISE, [-2, -1, 0, 1]), "squared"),
        ("stars", RANDOM.integers(1, 6, 4000), "squared"),
        ("y", np.rint(6 + (X + NOISE) / 2), "squared"),
        ("y", np.rint(1990 + 9 * X), "squared"),
        ("y", np.rint(3e5 * np.exp(X / 2)), "squared"),
        ("y", np.exp(NOISE), "squared"),
    ],
)
def test_the_loss_suits_the_label(name, labels, loss):
    found = infer_config(rows_of(x=X, **{name: labels}), name)
    assert (found.model.family, found.model.loss) == ("network", loss)
    assert {"multiclass": "classes", "poisson": "A count", "squared": "A quantity"}[
        loss
    ] in found.label_notes[0]
    assert len(found.label_notes) == 1  # so every label is usable


def test_a_count_gets_its_exposure_and_a_batch_fit_stays_linear(tmp_path):
    rows = rows_of(x=X, Exposure=RANDOM.uniform(0.1, 1, 4000), y=RANDOM.poisson(0.2 * np.exp(X)))
    data = saved(tmp_path / "d.csv", rows)
    assert parse_config(streamgrad("init", data, "--label", "y")).label.exposure == "Exposure"
    for solver, loss in (("lbfgs", "poisson"), ("exact", "squared")):
        streamgrad("train", data, "--label", "y", "--solver", solver, "-o", tmp_path / "m")
        spec = load_state(tmp_path / "m").spec
        assert (spec.family, spec.loss) == ("linear", loss)
