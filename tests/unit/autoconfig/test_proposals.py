"""`init` computes what the sample shows to help, and tells codes from quantities by the data."""

import numpy as np
import pytest

from streamgrad.autoconfig.config_text import config_text
from streamgrad.autoconfig.infer import infer_config
from streamgrad.autoconfig.proposals import with_proposals
from streamgrad.config import Files, Source, parse_config
from testbed.learning import rows_of

COUNT = 6000


def proposed(helps):
    random = np.random.default_rng(0)
    times, ages = 1_700_000_000 + 30 * np.arange(COUNT), random.lognormal(12, 2, COUNT).astype(int)
    users, in_burst = random.integers(1000, size=COUNT), np.zeros(COUNT, bool)
    for start in random.integers(COUNT - 12, size=100):
        users[start : start + 12 : 2], in_burst[start : start + 12 : 2] = users[start], True
    cause = {"age": ages < 20_000, "bursts": in_burst, "nothing": False}[helps]
    labels = random.random(COUNT) < 0.05 + 0.7 * cause
    events = rows_of(at=times, signed_up=times - ages, user_id=users, y=labels)
    inferred = with_proposals(infer_config(events, "y"), events, windows=True)
    source = Source(topic="t", format="json")
    return parse_config(
        config_text(inferred, name="t", kafka={}, source=source, schema=None, files=Files())
    )


@pytest.mark.parametrize("helps", ["age", "bursts", "nothing"])
def test_only_what_helps_is_proposed(helps):
    config = proposed(helps)
    assert list(config.derived) == ["at_after_signed_up"] * (helps == "age")
    assert {window.by for window in config.windows.values()} == (
        {"user_id"} if helps == "bursts" else set()
    )
    assert {*config.derived, *config.windows} <= set(config.features.numeric)


def test_the_data_tells_codes_from_quantities():
    random = np.random.default_rng(0)

    def drawn(values, weights):
        return random.choice(values, COUNT, p=weights / weights.sum())

    towns = np.unique(random.lognormal(5.5, 1.8, 1500).astype(int))
    columns = {
        "visitor": drawn(random.permutation(300_000)[:50_000], np.arange(1, 50_001) ** -0.8),
        "unit": drawn(118_000 + random.permutation(3000)[:90], np.arange(1, 91) ** -2.0 + 0.002),
        "crowding": drawn(towns, random.lognormal(0, 1, len(towns))),
        "windfall": drawn(np.append(0, random.integers(99, 9999, 80)), np.append(900, np.ones(80))),
        "page": random.geometric(0.08, COUNT),
    }
    labels = random.random(COUNT) < np.minimum(columns["page"] / 40, 0.9)
    features = infer_config(rows_of(**columns, y=labels), "y").features
    assert (features.categorical, features.numeric) == (
        ("visitor", "unit"),
        ("crowding", "windfall", "page"),
    )
