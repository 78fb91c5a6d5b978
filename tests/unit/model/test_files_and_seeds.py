"""Model files, starting from one, and going back to an earlier version."""

import re

import numpy as np
import pytest

from streamgrad.api import Model
from streamgrad.errors import ConfigError, ModelError
from streamgrad.model.file import load_state, save_state
from streamgrad.training.online.rounds import Rounds
from testbed.learning import Learned, clicks, log_loss, make_config
from testbed.pipeline import streamgrad

CLICKS = {"numeric": ["price"], "categorical": ["shop"]}


@pytest.fixture(scope="module")
def learned():
    return Learned(make_config(**CLICKS), clicks(10_000))


def test_old_weights_keep_their_meaning_when_numbers_are_added_around_them(learned):
    config = make_config(numeric=["age", "price", "size"], linear=["a"], categorical=["b", "shop"])
    events = [event | {"age": n % 50, "size": n % 7, "a": n} for n, event in enumerate(clicks(500))]
    seeded = Model(Rounds(config, 1, learned.state).finish())
    assert seeded.predict(events) == pytest.approx(learned.model.predict(events))


def test_an_added_number_is_learned_and_a_dropped_field_does_no_harm(learned):
    events, held_out = clicks(3000, 1), clicks(5000, 2)
    without_price = Learned(make_config(categorical=["shop"]), clicks(10_000))
    added = Learned(make_config(**CLICKS), events, seed=without_price.state)
    assert log_loss(added.model, held_out) < 1.03 * log_loss(learned.model, held_out)
    dropped = Learned(make_config(categorical=["shop"]), events[:500], seed=learned.state)
    assert log_loss(dropped.model, held_out) < 1.03 * log_loss(without_price.model, held_out)


def test_a_model_of_another_size_is_no_start(learned):
    with pytest.raises(ConfigError, match=r"model\.bits is 17, not 16"):
        Learned(make_config(model={"bits": 17}, **CLICKS), [], seed=learned.state)


def test_a_cut_or_corrupted_model_file_is_refused_by_name(learned, tmp_path):
    save_state(learned.state, path := tmp_path / "damaged")
    whole = path.read_bytes()
    places = [*range(40), *np.linspace(40, len(whole) - 1, 100, dtype=int)]
    damaged = [whole[:at] for at in places] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=re.escape(str(path))):
            load_state(path)
    assert f"{path} is cut short or corrupted" in streamgrad("inspect", path, fails=True)
