"""The learner gets over what has happened to it."""

import numpy as np
import pytest

from testbed.learning import Learned, clicks, log_loss, make_config, rows_of


def pairs(count, seed, effects_seed):
    random, effects = np.random.default_rng(seed), np.random.default_rng(effects_seed)
    a, b = random.integers(50, size=count), random.integers(300, size=count)
    totals = effects.normal(size=50)[a] + effects.normal(size=300)[b] - 1.5
    return rows_of(a=a, b=b, y=(random.logistic(size=count) < totals).astype(int))


def test_after_every_effect_has_changed_an_old_model_is_as_good_as_a_new_one():
    config, later, test = (
        make_config(categorical=["a", "b"]),
        pairs(80_000, 1, 8),
        pairs(20_000, 2, 8),
    )
    old, new = (Learned(config, rows).model for rows in (pairs(150_000, 0, 7) + later, later))
    assert log_loss(old, test) < 1.03 * log_loss(new, test)


def test_new_values_get_the_base_rate():
    random = np.random.default_rng(0)
    fields = {name: random.integers(4, size=50_000) for name in "abcd"}
    events = rows_of(**fields, y=random.random(50_000) < 0.01)
    model = Learned(make_config(categorical=list(fields)), events).model
    assert model.predict_one(dict.fromkeys(fields, "new")) == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("change", [lambda x: x * 1000, lambda x: x / 1000, lambda x: x + 1e6])
def test_a_number_whose_unit_changes_after_the_warm_up_is_scaled_anew(change):
    config, test = make_config(numeric=["price"], categorical=["shop"]), clicks(10_000, 2)
    head = [event | {"price": change(event["price"])} for event in clicks(3000, 1)]
    changed, control = (Learned(config, rows + clicks(50_000)).model for rows in (head, []))
    assert log_loss(changed, test) < 1.01 * log_loss(control, test)


def test_a_small_table_keeps_up_with_ids_that_come_and_go():
    random = np.random.default_rng(0)
    ids = np.arange(400_000) // 50 + random.integers(100, size=400_000)
    events = rows_of(a=ids, y=random.logistic(size=len(ids)) < random.normal(size=9000)[ids] - 1)
    small, large = (
        Learned(make_config(model={"bits": bits}, categorical=["a"]), events).costs[-50_000:].mean()
        for bits in (10, 20)
    )
    assert small < 1.03 * large


def test_a_burst_of_wild_labels_leaves_no_trace():
    config = make_config(model={"loss": "squared"}, categorical=["a", "b"])
    burst = [event | {"y": 100 * event["y"]} for event in pairs(500, 3, 7)]
    hit, control = (
        Learned(config, pairs(40_000, 0, 7) + rows + pairs(80_000, 1, 7)).costs[-10_000:].mean()
        for rows in (burst, [])
    )
    assert hit < 1.02 * control
