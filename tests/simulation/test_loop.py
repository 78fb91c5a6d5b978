"""Whatever fails, the examples are those of an offline join."""

from collections import Counter

import pytest

from streamgrad.consumers.join.window import WindowJoin
from streamgrad.kafka.decisions import DecisionLog
from testbed.simulation.loop import simulate_loop


def test_each_decision_is_labelled_once_through_every_fault():
    happened = sum(map(simulate_loop, range(100)), Counter())
    kinds = ["joiner killed", "dead producer", "written though failed", "retried request"]
    kinds += ["decision written twice", "refused outcome", "unclear decision", "late positive"]
    assert [kind for kind in kinds if happened[kind] < 5] == []


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (WindowJoin, "_is_retry", lambda *_: False),
        (
            WindowJoin,
            "checkpoint",
            lambda self, whole=WindowJoin.checkpoint: whole(self)._replace(first_decision=None),
        ),
        (DecisionLog, "_on_delivery", lambda *_: None),
    ],
)
def test_the_simulation_notices_a_broken_rule(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=r"not one example|was lost|wrong label"):
        list(map(simulate_loop, range(60)))
