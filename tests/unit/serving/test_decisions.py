"""What a server promises of its choices: retries, limits on prices, and exact probabilities."""

from collections import Counter

import numpy as np
import pytest

from streamgrad.api import Model
from streamgrad.serving.exploration import choose
from streamgrad.serving.requests import RequestError
from testbed.decision_loop import DecisionLoop, shares_of_oracle
from testbed.learning import Learned, clicks, make_config

ASKED = {"context": {"user": 1}, "min": 10, "max": 50, "explore": 1.0}
PAGE = {"candidates": [{"phone": n} for n in range(5)], "k": 3}


def examples_of(loop):
    loop.join.now_ms += 10_000
    return loop.join.examples()


def test_a_retry_gets_the_same_offer_from_any_server_and_makes_one_example():
    loop, other = DecisionLoop("shipping"), DecisionLoop("shipping", seed=1)
    offers = [each.ask("/price", ASKED | {"id": "a"}) for each in (loop, loop, loop, other)]
    assert offers == offers[:1] * 4
    loop.ask("/outcome", {"id": "a"})
    [example] = examples_of(loop)
    assert b'"accepted":1' in example and b'"_probability":0.024' in example
    with pytest.raises(RequestError, match="another request had it"):
        loop.ask("/price", ASKED | {"id": "a", "max": 40})
    assert len({loop.ask("/price", ASKED | {"id": str(n)})["price"] for n in range(300)}) > 35


@pytest.mark.parametrize("own_id", [{}, {"id": "mine"}])
def test_an_outcome_that_cannot_meet_its_result_is_refused(own_id):
    loop = DecisionLoop("search")
    page = loop.ask("/rank", PAGE | own_id)
    for outcome, cause in [({}, "it is missing"), ({"position": 4}, "only 3")]:
        with pytest.raises(RequestError, match=cause):
            loop.ask("/outcome", {"id": page["id"]} | outcome)
    loop.ask("/outcome", {"id": page["id"], "position": 3})
    assert [b'"clicked":1' in example for example in examples_of(loop)] == [False, False, True]


@pytest.mark.parametrize(
    ("limits", "lowest", "highest"),
    [
        ({"cost": 30}, 30, 50),
        ({"cost": 30, "below_cost": True}, 10, 50),
        ({"floor": 41.5}, 42, 50),
        ({"previous": 20, "max_change": 2}, 18, 22),
        ({"previous": 20.5, "max_change": 0}, 20.5, 20.5),
    ],
)
def test_even_exploring_keeps_to_a_prices_limits(limits, lowest, highest):
    loop = DecisionLoop("shipping")
    prices = [loop.ask("/price", ASKED | limits)["price"] for _ in range(400)]
    assert (min(prices), max(prices)) == (lowest, highest)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"cost": 60}, "set below_cost"), ({"floor": 60}, "floor"), ({"max_change": 1}, "previous")],
)
def test_limits_that_leave_no_price_are_refused(limits, cause):
    with pytest.raises(RequestError, match=cause):
        DecisionLoop("shipping").ask("/price", ASKED | limits)


def test_the_logged_chances_are_exact_and_favour_what_is_unsure():
    values, doubts = np.array([1.0, 0.8, 0.8, 0.1]), np.array([0, 0, 0.5, 0])
    pages = [choose(values, doubts, 2, 0.2, seed) for seed in range(40_000)]
    counts = Counter((first[0], second[0]) for first, second in pages)
    for page, chance in {(a[0], b[0]): a[1] * b[1] for a, b in pages}.items():
        assert counts[page] / len(pages) == pytest.approx(
            chance, abs=4 * (chance / len(pages)) ** 0.5
        )
    firsts = np.array([chance for _, chance in sorted({page[0] for page in pages})])
    assert firsts.sum() == pytest.approx(1) and firsts[2] > 5 * firsts[1] > firsts[3]
    assert (1 - values) @ firsts == pytest.approx(0.2 * (1 - values.mean()), rel=1e-3)


def test_a_new_item_is_tried_more_than_a_known_one_that_looks_as_good():
    events = [event for event in clicks(30_000) if event["shop"] < 10]
    model = Model(Learned(make_config(categorical=["shop"]), events).state, seed=0)
    shops = [{"shop": shop} for shop in range(11)]
    shown = Counter(model.rank({}, shops, 1, explore=0.1).results[0].index for _ in range(3000))
    predictions = model.predict(shops)
    as_good = np.abs(predictions[:10] - predictions[10]).argmin()
    assert shown[10] > 5 * shown[as_good]


def test_a_context_counts_as_if_it_were_in_each_candidate():
    features = {
        "text": ["query", "title"],
        "numeric": ["age", "price"],
        "overlaps": [["query", "title"]],
    }
    context = {"query": "red phone " * 20_000, "age": [3, None, 5]}
    candidates = [{"title": ["red car", "a phone"][n % 2], "price": n} for n in range(10_000)]
    events = [
        context | {"query": "red phone", "y": n % 3 == 0} | c
        for n, c in enumerate(candidates[:3000])
    ]
    model = Learned(make_config(**features, crosses=[["query", "price"]]), events).model
    ranking = model.rank(context, candidates, 5, explore=0)
    for result in ranking.results:
        assert result.prediction == model.predict_one(context | candidates[result.index])


def test_rankings_earn_nearly_what_the_oracle_does():
    share, at_random = shares_of_oracle(DecisionLoop("search").play(12_000)[-2000:])
    assert share > 0.96 and at_random < 0.5
