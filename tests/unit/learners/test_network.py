"""What the network adds to the linear model."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.errors import ConfigError
from streamgrad.features.spec import Spec
from streamgrad.jit import kernel
from streamgrad.learners.families import family_of
from streamgrad.learners.network.layers import BATCH, Gradients, backward, forward
from streamgrad.learners.network.shape import TILE, WIDTH, Matrix
from streamgrad.model.file import save_state
from streamgrad.reports.inspection import describe_model
from testbed.learning import Learned, log_loss, make_config, mean_cost, rows_of
from testbed.many_workers import learn_on_workers
from tests.support.batch import Solved
from tests.support.streams import wide_clicks

NETWORK = {"family": "network"}
CURVED = make_config(model=NETWORK, numeric=["a", "b", "c"])


def curved(count, seed=0, fields="abc"):
    """No field says anything by itself."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, count))
    labels = random.logistic(size=count) < 3 * x[0] * x[1] + 2 * np.sin(2 * x[2]) * x[0]
    return rows_of(**dict(zip(fields, x, strict=True)), y=labels.astype(int))


def paired(count, seed=0):
    """Of eight ids, two act together."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(0, 1.5, (25, 25))
    ids = random.integers(25, size=(8, count))
    labels = random.logistic(size=count) < effects[ids[2], ids[5]]
    return rows_of(**dict(zip("abcdefgh", ids, strict=True)), y=labels.astype(int))


def as_linear(config):
    return replace(config, model=replace(config.model, family="linear"))


def test_the_layers_and_their_gradients_match_numpy():
    shape, random = family_of(Spec.of(CURVED)).shape, np.random.default_rng(0)
    weights = random.normal(0, 0.2, (shape.dense_rows, TILE))
    inputs, slopes = (
        random.normal(size=(BATCH, shape.layers["inputs"][0])),
        random.normal(size=BATCH),
    )
    products = slice(shape.fields * WIDTH, (shape.fields + 1) * WIDTH)

    def totals(weights, inputs):
        found = inputs
        for number, (first, _, size, units) in enumerate(shape.layers.tolist()):
            found = np.maximum(found, 0) if number else found.copy()
            found[:, -1] = 1
            found = found @ np.hstack(
                weights[first:][: size * units // TILE].reshape(-1, size, TILE)
            )
        return found[:, 0] + inputs[:, products].sum(axis=1)

    activations, gradients = (
        np.zeros((BATCH, shape.activations), np.float32),
        Gradients.for_shape(shape),
    )
    activations[:, : inputs.shape[1]], by_row = inputs, gradients.by_row.reshape(BATCH, -1)
    by_row[:, -TILE], matrix = slopes, Matrix(weights.astype(np.float32).ravel(), TILE)
    kernel(forward.py_func)(shape, matrix, activations.ravel(), BATCH, 1)
    kernel(backward.py_func)(shape, matrix, activations.ravel(), gradients, 1)
    assert activations[:, -TILE] == pytest.approx(totals(weights, inputs), abs=1e-4)
    of_weights, of_inputs = (1e-7 * random.normal(size=array.shape) for array in (weights, inputs))
    of_inputs[:, products.stop :] = 0
    for moved, gradient in (
        (totals(weights + of_weights, inputs), gradients.weights @ of_weights.ravel()),
        (totals(weights, inputs + of_inputs), (by_row[:, : inputs.shape[1]] * of_inputs).sum()),
    ):
        assert slopes @ (moved - totals(weights, inputs)) == pytest.approx(gradient, rel=1e-3)


def test_it_learns_what_a_linear_model_cannot_and_the_same_rows_give_the_same_file(tmp_path):
    events, later = curved(20_000), curved(5000, 1)
    first, second = (Learned(CURVED, events, batch_events=size) for size in (1000, 1000))
    assert log_loss(first.model, later) < 0.7 * log_loss(
        Learned(as_linear(CURVED), events).model, later
    )
    for name, learned in (("a", first), ("b", second)):
        save_state(learned.state, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert first.state.family.network_share(first.state.tuning) > 0.5
    shares, prediction = first.model.explain(later[0]), first.model.predict_one(later[0])
    assert sum(shares.values()) == pytest.approx(np.log(prediction / (1 - prediction)), abs=1e-5)


def test_it_is_no_worse_where_the_linear_model_is_right():
    config = make_config(model=NETWORK, categorical=list("abcde"))
    network, linear = (
        Learned(c, wide_clicks(30_000, 0)).model for c in (config, as_linear(config))
    )
    assert log_loss(network, wide_clicks(20_000, 1)) < 1.005 * log_loss(
        linear, wide_clicks(20_000, 1)
    )


def test_it_finds_the_pair_that_matters_and_no_other():
    learned = Learned(make_config(model=NETWORK, categorical=list("abcdefgh")), paired(40_000))
    assert [pair["fields"] for pair in describe_model(learned.state, 5)["pairs"]] == [["c", "f"]]
    assert log_loss(learned.model, paired(10_000, 1)) < 0.56


def test_it_gets_over_a_shift_though_it_rehearses():
    learned = Learned(CURVED, curved(60_000) + curved(15_000, 1, fields="cab"))
    new, later = Learned(CURVED, curved(15_000, 1, fields="cab")), curved(5000, 2, fields="cab")
    assert log_loss(learned.model, later) < 1.1 * log_loss(new.model, later)


@pytest.mark.parametrize(("workers", "most"), [(4, 1.015), (16, 1.04)])
def test_workers_that_each_have_their_own_memory_merge_well(workers, most):
    cells = JsonDecoder(Spec.of(CURVED).tree()).decode(encode_json(curved(50_000)))
    one, many = (
        mean_cost(learn_on_workers(CURVED, cells, n), curved(10_000, 1)) for n in (1, workers)
    )
    assert many < most * one


def test_it_starts_from_a_linear_model_but_not_the_reverse():
    linear, events = Learned(as_linear(CURVED), curved(5000)), curved(15_000, 1)
    grown = Learned(CURVED, events, seed=linear.state)
    assert grown.predictions[0] == pytest.approx(linear.model.predict_one(events[0]))
    assert grown.costs[-3000:].mean() < 0.5
    with pytest.raises(ConfigError, match=r"model\.family"):
        Learned(as_linear(CURVED), events, seed=grown.state)


def test_wild_values_and_wide_events_break_nothing():
    config = make_config(model=NETWORK | {"loss": "squared"}, numeric=["a", "b", "c"], text=["t"])
    events = curved(6000)
    events[3000] |= {"a": 1e300, "y": 1e12}
    events[3500] |= {"t": " ".join(map(str, range(90_000)))}
    learned = Learned(config, events)
    assert learned.state.head.total("learned") == len(events)
    assert np.abs(learned.model.predict(curved(100, 1))).max() < 3


@pytest.mark.parametrize("solver", ["lbfgs", "gd"])
def test_a_batch_solver_fits_it_on_any_number_of_shards(solver):
    events, later = curved(6000), curved(3000, 1)
    one, three = (Solved(CURVED, events, solver, workers=n, iterations=150) for n in (1, 3))
    linear = log_loss(Solved(as_linear(CURVED), events, solver).model, later)
    assert log_loss(one.model, later) < 0.75 * linear
    assert log_loss(three.model, later) == pytest.approx(log_loss(one.model, later), rel=0.05)
    assert Learned(CURVED, later, seed=one.state).costs.mean() < 0.8 * linear
