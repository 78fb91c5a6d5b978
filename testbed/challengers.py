"""Seeded streams whose truth is known: for comparing models, and for finding planted causes."""

import numpy as np
import pyarrow as pa

from streamgrad.features.spec import Spec
from streamgrad.files.in_memory import TableStream
from streamgrad.reports.comparison import BETTER, TOO_EARLY, Comparison
from streamgrad.training.online.diagnosis import diagnose
from testbed.learning import make_config

LOOK_EVERY = 250  # events
CAUSES = ("vanishes", "unit", "new value", "flip")


def _costs(totals, labels):
    return np.logaddexp(0, totals) - labels * totals


def first_verdict(seed, errors, events=100_000, mean_total=-1.5):
    """Of two models whose totals err by these amounts, and the events that it took.

    A fifth of each model's error lasts for a while, as an online learner's does.
    """
    random = np.random.default_rng(seed)
    truth = random.normal(mean_total, 1, events)
    labels = (random.random(events) < 1 / (1 + np.exp(-truth))) * 1.0
    lasting = np.repeat(random.normal(size=(2, events // 200)), 200, axis=1)
    noise = 0.8**0.5 * random.normal(size=(2, events)) + 0.2**0.5 * lasting
    costs = _costs(truth + np.array(errors)[:, None] * noise, labels)
    spec = Spec.of(make_config(numeric=["x"]))
    comparison, gap = Comparison({"live": spec, "other": spec}), costs[1].mean() / costs[0].mean()
    for stop in range(LOOK_EVERY, events + 1, LOOK_EVERY):
        part = slice(stop - LOOK_EVERY, stop)
        comparison.add(costs[:, part], labels[part], np.ones(LOOK_EVERY))
        if (verdict := comparison.report()["challengers"]["other"]["verdict"]) != TOO_EARLY:
            return verdict, stop, gap - 1
    return TOO_EARLY, events, gap - 1


def equal_models_called_different(seeds, **options):
    return sum(first_verdict(seed, (0.4, 0.4), **options)[0] != TOO_EARLY for seed in seeds)


def better_model_found(seeds):
    """For each seed: whether, after how many events, and how much better it was."""
    found = [first_verdict(seed, (0.5, 0.35)) for seed in seeds]
    return [(verdict == BETTER, events, gap) for verdict, events, gap in found]


def shop_stream(seed, cause, events=24_000, changed=6000):
    """Columns whose last events have the cause, or none; the config; and the field to blame."""
    random = np.random.default_rng(seed)
    sizes = {"country": 8, "device": 3, "shop": 40, "user": 5000}
    codes = {
        name: (random.random(events) ** 1.5 * size).astype(int) for name, size in sizes.items()
    }
    numbers = {name: random.normal(size=events) for name in ("price", "age", "rating")}
    codes["city"] = 3 * codes["country"] * (random.random(events) < 0.7) + random.integers(
        3, size=events
    )
    totals = sum(random.normal(0, 0.7, sizes[name])[codes[name]] for name in list(sizes)[:3])
    totals += sum(random.uniform(0.4, 0.9) * values for values in numbers.values()) - 1
    is_late = np.arange(events) >= events - changed
    field = str(
        random.choice(
            {"unit": list(numbers), "vanishes": [*numbers, "country", "shop"]}.get(
                cause, ["country"]
            )
        )
    )
    if cause == "new value":
        is_new = is_late & (random.random(events) < random.uniform(0.05, 0.3))
        codes[field], totals = np.where(is_new, 99, codes[field]), totals + 2 * is_new
    labels = random.random(events) < 1 / (1 + np.exp(-totals))
    if cause == "flip":
        field = str(random.choice(["country", "device"]))
        labels ^= is_late & (codes[field] == random.integers(sizes[field]))
    columns = codes | {name: np.round(30 * np.exp(0.4 * x), 2) for name, x in numbers.items()}
    if cause == "unit":
        columns[field] = np.where(is_late, random.choice([0.01, 2.2, 100]), 1) * columns[field]
    if cause == "vanishes":
        columns[field] = pa.array(columns[field], mask=is_late)
    columns |= {"visit": np.arange(events), "y": labels * 1}  # a counter always changes
    config = make_config(numeric=[*numbers, "visit"], categorical=list(codes))
    return pa.table(columns), config, field


def blamed_first(table, config, earlier):
    causes = diagnose(config, TableStream(table), earlier)["causes"]
    return causes[0]["field"] if causes else None


def planted_causes_found(seeds, cause):
    """The pipeline's guess of when the change began is some thousands of events off."""
    streams = (shop_stream(seed, cause) for seed in seeds)
    return sum(
        blamed_first(table, config, 16_000 + 500 * (seed % 8)) == (field if cause else None)
        for seed, (table, config, field) in zip(seeds, streams, strict=True)
    )
