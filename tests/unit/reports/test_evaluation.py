import numpy as np
import pytest
from sklearn import metrics

from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.base import Outcomes
from streamgrad.learners.losses.link import Link
from streamgrad.reports.evaluation import evaluate


@pytest.fixture(params=["equal", "uneven"])
def weights(request):
    uneven = np.random.default_rng(1).choice([0, 0.3, 1, 7], 2000)
    return uneven if request.param == "uneven" else np.ones(2000)


def evaluated(loss, labels, predictions, weights, exposures=None):
    outcomes = Outcomes(
        labels, predictions, weights, np.ones(len(labels)) if exposures is None else exposures
    )
    return evaluate(LOSSES[loss], Link(LOSSES[loss].code, np.zeros(1), quantile=0.8), outcomes)


def test_a_classifiers_metrics_are_scikit_learns(weights):
    random = np.random.default_rng(0)
    predictions = random.uniform(0.01, 0.99, len(weights)).round(2)  # with ties
    labels = (random.random(len(weights)) < predictions**2).astype(float)
    found, given = (
        evaluated("logistic", labels, predictions, weights),
        {"sample_weight": weights},
    )
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, predictions, **given))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(labels, predictions, **given))
    accuracy = metrics.accuracy_score(labels, predictions > 0.5, **given)
    assert found["accuracy"] == pytest.approx(accuracy)
    skill = metrics.d2_log_loss_score(labels, predictions, **given)
    assert found["normalised_entropy"] == pytest.approx(1 - skill)
    assert found["calibration"] == pytest.approx(predictions @ weights / (labels @ weights))
    assert found["baseline"]["auc"] == pytest.approx(0.5)
    assert found["baseline"]["normalised_entropy"] == pytest.approx(1)
    assert sum(tenth["rows"] for tenth in found["calibration_bins"]) == len(labels)
    for tenth in found["calibration_bins"]:
        assert tenth["observed"] == pytest.approx(tenth["predicted"] ** 2, abs=0.15)


def test_a_regressions_metrics_are_scikit_learns(weights):
    labels, errors = np.random.default_rng(0).normal([[2000], [1]], 9, (2, len(weights)))
    found = evaluated("squared", labels, labels + errors / 2, weights)
    peers = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for name, peer in peers.items():
        assert found[name] == pytest.approx(
            peer(labels, labels + errors / 2, sample_weight=weights)
        )
    assert found["baseline"]["r2"] == pytest.approx(0)


def test_what_one_label_cannot_define_is_none():
    ones = np.ones(3)
    found = evaluated("logistic", ones, np.array([0.2, 0.5, 1.0]), ones)
    assert (found["auc"], found["normalised_entropy"]) == (None, None)
    assert evaluated("squared", ones, 2 * ones, ones)["r2"] is None


def test_the_other_losses_metrics_are_scikit_learns(weights):
    random, given = np.random.default_rng(0), {"sample_weight": weights}
    labels, means = (
        random.integers(4, size=len(weights)) * 1.0,
        random.uniform(0.1, 4, len(weights)),
    )
    chances = random.dirichlet(np.ones(4), len(weights))
    found = evaluated("multiclass", labels, chances, weights)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, chances, **given))
    assert found["accuracy"] == pytest.approx(
        metrics.accuracy_score(labels, chances.argmax(1), **given)
    )
    assert found["baseline"]["log_loss"] == pytest.approx(np.log(4), abs=0.01)
    found = evaluated("poisson", labels, means, weights, exposures=means)
    assert found["poisson_deviance"] == pytest.approx(
        metrics.mean_poisson_deviance(labels, means, **given)
    )
    assert found["baseline"]["calibration"] == pytest.approx(1)
    found = evaluated("quantile", means, labels, weights)
    assert found["pinball_loss"] == pytest.approx(
        metrics.mean_pinball_loss(means, labels, alpha=0.8, **given)
    )
    assert found["baseline"]["coverage"] == pytest.approx(0.8, abs=0.01)
