import json
import tracemalloc
from collections import Counter
from random import Random

import pytest

from streamgrad.config import parse_config
from streamgrad.consumers.join.checkpoints import Stored, from_offset
from streamgrad.consumers.join.examples import Labeller
from streamgrad.consumers.join.joins import Joins
from streamgrad.consumers.join.outcomes import HeldOutcomes
from streamgrad.consumers.join.window import Checkpoint, WindowJoin, mended_times
from streamgrad.errors import ConfigError
from testbed.join_traffic import CONFIG, WINDOW_MS, draw_traffic, offline_join
from testbed.late_outcomes import hourly_predictions, hours_to_follow

START_MS = 10**12
LATER_MS = START_MS + 10**8
FIRST = Checkpoint(0, 0, 0)


def config_with(extra="", label=""):
    text = CONFIG.format(name="a", broker="").replace("[label]", f"[label]\n{label}")
    return parse_config(text + extra)


def numbered(records):
    return [(n, ms, key.encode(), value.encode()) for n, (ms, key, value) in enumerate(records)]


class Partition:
    """One partition's join, with lists for its topics."""

    def __init__(self, decisions, outcomes, start=FIRST, config=None):
        self.logs, self.counts, config = (decisions, outcomes), Counter(), config or config_with()
        self.join = WindowJoin(config.join, Labeller(config, self.counts), start, self.counts)

    def read(self, decisions=10**9, outcomes=10**9, now_ms=LATER_MS):
        streams = self.join.decisions, self.join.outcomes
        for stream, log, count in zip(streams, self.logs, (decisions, outcomes), strict=True):
            if records := log[stream.next_offset : stream.next_offset + count]:
                stream.add(records, 0)
        has_all = [s.next_offset == len(log) for s, log in zip(streams, self.logs, strict=True)]
        labelled = self.join.release(now_ms, now_ms if has_all[1] else None, has_all[0])
        return [(key.decode(), json.loads(e)) for _, key, examples in labelled for e in examples]


def labels(decision, *outcomes, config=None):
    logs = ([(START_MS, "a", decision)], [(START_MS, "a", outcome) for outcome in outcomes])
    return [example for _, example in Partition(*map(numbered, logs), config=config).read()]


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_reading_or_restart_changes_the_examples(seed):
    random, traffic = Random(seed), draw_traffic(2000, 3, START_MS, 100 * WINDOW_MS, seed)
    logs, examples, restarts, most_held = list(map(numbered, traffic)), [], 0, 0
    partition = Partition(*logs)
    while partition.join.checkpoint().next_decision < len(logs[0]):
        examples += partition.read(random.choice((0, 1, 30)), random.choice((0, 0, 1, 20)))
        most_held = max(most_held, len(partition.join.held))
        if random.random() < 0.1:
            partition, restarts = Partition(*logs, partition.join.checkpoint()), restarts + 1
    assert restarts
    assert Counter((key, json.dumps(example)) for key, example in examples) == offline_join(
        *traffic
    )
    assert most_held < len(logs[1]) / 2


def test_a_restart_does_not_count_used_outcomes_as_unmatched():
    records = numbered([(START_MS + 100 * n, str(n), "{}") for n in range(1000)])
    (first := Partition(records, records)).read(decisions=500)
    (second := Partition(records, records, first.join.checkpoint())).read()
    assert (second.counts["matched"], second.counts["unmatched"]) == (500, 0)


def test_a_positive_waits_for_its_window_as_a_negative_does():
    decisions = numbered([(START_MS, "a", "{}"), (START_MS, "b", '{"x": 1} ')])
    partition = Partition(decisions, numbered([(START_MS + 1, "a", "")]))
    assert partition.read(now_ms=START_MS + WINDOW_MS) == []
    assert partition.read() == [("a", {"clicked": 1}), ("b", {"x": 1, "clicked": 0})]


def test_one_outcome_from_the_future_does_not_close_windows():
    outcomes = [(START_MS, "b", ""), (START_MS, "c", ""), (LATER_MS, "d", ""), (START_MS, "a", "")]
    partition = Partition(numbered([(START_MS, "a", "{}")]), numbered(outcomes))
    assert partition.read(outcomes=3) == []
    assert partition.read() == [("a", {"clicked": 1})]


def test_decisions_that_cannot_be_labelled_are_left_out_and_counted():
    bad = [(START_MS + 10, text, text) for text in ("[]", "{", '{"events": [1]}')]
    others = [(START_MS - 10, "old", "{}"), (2 * LATER_MS, "b", "{}"), (START_MS + 10, "c", "{}")]
    outcomes_deleted = Checkpoint(0, 0, None)
    partition = Partition(numbered(bad + others), numbered([(START_MS, "z", "")]), outcomes_deleted)
    assert partition.read() == [("c", {"clicked": 0})]
    assert [partition.counts[kind] for kind in ("unreadable", "stale", "misdated")] == [3, 1, 1]


def test_an_outcome_may_name_its_item_and_labels_take_the_configs_values():
    config = config_with('item = "sku"', 'positive = "buy"\nnegative = "pass"')
    examples = labels('{"events": [{"sku": 7}, {"sku": 8}]}', '{"sku": "8"}', config=config)
    assert [example["clicked"] for example in examples] == ["pass", "buy"]
    assert labels('{"sku": 7}', '{"sku": 8}', config=config)[0]["clicked"] == "pass"


@pytest.mark.parametrize("positive", ["0", "false", '["x", "0"]'])
def test_positives_cannot_get_the_label_of_negatives(positive):
    with pytest.raises(ConfigError, match=r"set label\.negative"):
        Partition([], [], config=config_with("", f"positive = {positive}"))


def test_dropping_negatives_keeps_the_weighted_label_rate():
    with pytest.raises(ConfigError, match=r"label\.weight"):
        Partition([], [], config=config_with("negatives_kept = 0.1"))
    logs = list(map(numbered, draw_traffic(4000, 5, START_MS, 10_000)))
    config = config_with("negatives_kept = 0.1", 'weight = "w"')
    kept, everything = Partition(*logs, config=config).read(), Partition(*logs).read()
    assert kept == Partition(*logs, config=config).read()
    assert len(kept) < len(everything) / 5
    assert sum(e["clicked"] * e["w"] for _, e in kept) == sum(e["clicked"] for _, e in everything)
    assert sum(example["w"] for _, example in kept) == pytest.approx(len(everything), rel=0.07)


def test_a_decision_whose_outcome_is_unclear_is_set_aside():
    page = '{"events": [{"a": 1}, {"a": 2}]}'
    assert labels(page, "{}") == labels(page, '{"position": 3}') == []
    assert [example["clicked"] for example in labels(page, '{"position": "2"}')] == [0, 1]


def test_an_outcomes_last_value_is_the_label_of_a_quantity():
    config = config_with('[model]\nloss = "squared"')
    outcomes = '{"value": 5}', '{"value": 12.5}', '{"value": 12.5}'
    assert labels("{}", *outcomes, config=config) == [{"clicked": 12.5}]
    assert labels("{}", config=config) == [{"clicked": 0}]
    assert labels("{}", *outcomes) == [{"clicked": 1}]


def test_times_in_seconds_or_far_ahead_are_mended():
    times = [START_MS // 1000 + 1, START_MS + 3_000_000, START_MS + 2000, -1]
    mended = [START_MS + 1000, START_MS + 2000, START_MS + 2000, START_MS + 9000]
    assert mended_times(times, START_MS + 9000, may_be_ahead=False) == (mended, 3)


def test_an_outcome_dated_ahead_does_not_keep_the_others_in_memory():
    decisions, outcomes = draw_traffic(5000, 1, START_MS, 100 * WINDOW_MS)
    outcomes[10] = (START_MS + 3_000_000, *outcomes[10][1:])
    (partition := Partition(numbered(decisions), numbered(outcomes))).read()
    assert (
        len(partition.join.held) < len(outcomes) / 4 and partition.counts["misdated outcomes"] == 1
    )


def test_a_held_outcome_is_small_whatever_its_record_holds():
    held, record = HeldOutcomes(None), json.dumps({"position": 1, "junk": "x" * 2000}).encode()
    tracemalloc.start()
    for number in range(50_000):
        held.add(number, START_MS + number, b"%032x" % number, record)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / len(held) < 200


def test_at_its_limit_of_outcomes_the_join_waits_and_loses_nothing():
    keys = [str(number) for number in range(3000)]
    logs = [numbered([(START_MS + n // 10, key, "{}") for n, key in enumerate(keys)])] * 2
    partition = Partition(*logs, config=config_with("max_outcomes = 1000"))
    assert partition.read() == [] and len(partition.join.held) == 1000
    partition.join.room = 3000
    assert partition.read() == [(key, {"clicked": 1}) for key in keys]


@pytest.mark.parametrize("worth", [None, 20.0])
def test_a_long_window_follows_a_shift_early_and_keeps_the_true_rate(worth):
    def rates(day):
        return (0.1, 0.2) if day < 6 else (0.2, 0.4)

    found = hourly_predictions(rates, 10, True, 1000, (1.3, 0.7), worth=worth) / (worth or 1)
    assert hours_to_follow(found[144:, 1], 0.2, 0.4) < 7 * 24 / 4
    assert found[-48:].mean(axis=0) == pytest.approx([0.2, 0.4], rel=0.05)


def test_the_offsets_of_release_0_1_0_are_where_every_stage_goes_on():
    note = '{"version":1,"outcomes_id":"a","first_outcome":7,"forgotten_ms":5}'
    states, lost = from_offset("topic[0]", 20, note, Stored((25, 90), (0, 50), "a"))
    joins = Joins(config_with("early = true"), {0: states})
    assert lost == 5
    assert [state.checkpoint for state in joins.states()[0]] == [Checkpoint(25, 7, 5, 25)] * 6
