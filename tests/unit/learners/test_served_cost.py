"""What a model that is a little old, or frozen, is worth."""

import numpy as np
import pytest

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.errors import ConfigError
from streamgrad.learners.families import FAMILIES
from streamgrad.protocol.ports import Batch
from streamgrad.training.online.rounds import Rounds
from testbed.learning import Learned, clicks, log_loss, make_config, rows_of

FEATURES = {"numeric": ["price"], "categorical": ["shop"]}


def served(config, events, **options):
    return Learned(config, events, **options).served_predictions


def moody(count, seed=0):
    """Clicks with moods that last a few hundred events, and say nothing of later ones."""
    random = np.random.default_rng(seed)
    shops = random.integers(20, size=count)
    moods = np.repeat(random.normal(0, 2, count // 200), 200)
    labels = random.logistic(size=count) < 2 * np.sin(shops) + moods
    return rows_of(price=random.random(count), shop=shops, y=labels.astype(int))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("delay", [0, 1, 700])
def test_a_served_prediction_is_that_of_the_model_of_so_many_events_before(family, delay):
    events = clicks(6000)
    config = make_config({"delay": delay}, {"family": family}, **FEATURES)
    found = served(config, events, batch_events=333)
    for row in (3000, 5999):
        old = Learned(config, events[: row - delay]).model
        assert found[row] == pytest.approx(old.predict_one(events[row]), rel=1e-5)


def test_a_delay_in_time_goes_by_the_events_own_times():
    events = [e | {"at": 1_700_000_000 + 2 * n} for n, e in enumerate(clicks(5000))]
    by_time = served(make_config({"delay": "10m", "time": "at"}, **FEATURES), events)
    assert np.array_equal(by_time, served(make_config({"delay": 300}, **FEATURES), events))
    with pytest.raises(ConfigError, match=r"label\.time"):
        served(make_config({"delay": "10m"}, **FEATURES), events)


def test_rates_do_not_chase_moods_that_are_over_before_the_model_answers():
    events, later = moody(60_000), moody(40_000, seed=1)
    labels = np.array([event["y"] for event in events])[30_000:]
    losses = []
    for delay in (None, 0):
        learned = Learned(make_config({"delay": delay}, **FEATURES), events)
        losses.append(log_loss(learned.model, later))
        said = learned.served_predictions[30_000:]
        losses.append(-np.log(np.where(labels, said, 1 - said)).mean())
    frozen, old, _, fresh = losses
    assert fresh < 0.55 < frozen < 0.64 and old < 0.66


def test_a_logged_prediction_is_the_served_one():
    config, events = make_config(**FEATURES), clicks(3000)
    rounds, scores = Rounds(config, 1, on_scores=lambda part: scores.append(part)), []
    cells = JsonDecoder(rounds.model.spec.tree()).decode(encode_json(events))
    logged = np.resize([0.25, np.nan, 7.0], len(events))
    batch, at = Batch(cells, np.zeros(3000, np.int32), np.arange(3000), logged=logged), 0
    rounds.worker.learn(batch, at)
    rounds.finish()
    predictions, costs, labels = np.hstack(
        [(part.served_predictions, part.served_costs, part.labels) for part in scores]
    )
    assert set(predictions[::3]) == {0.25} and predictions.max() < 1
    assert costs[::3] == pytest.approx(-np.log(np.where(labels[::3], 0.25, 0.75)))
