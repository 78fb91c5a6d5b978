"""How often `compare` is wrong, how soon it is right, and how often `status --why` is."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from msgspec.structs import replace

from benchmarks.harness import print_header, print_row
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.files.in_memory import TableStream
from streamgrad.reports.comparison import Comparison
from streamgrad.training.online.rounds import Rounds
from testbed import challengers
from testbed.learning import make_config

FLIGHTS = Path(__file__).parent.parent / "examples" / "flights.csv.gz"


def twins_called_different(seed, family):
    """Two pipelines of one config meet the events in other orders, and learn as they compete."""
    table, config, _ = challengers.shop_stream(seed, None, events=60_000)
    features = replace(config.features, numeric=config.features.numeric[:-1])  # not the counter
    config = replace(config, features=features, model=replace(config.model, family=family))
    random = np.random.default_rng(seed)
    twins = {name: Rounds(config, 2) for name in "ab"}
    comparison = Comparison(dict.fromkeys(twins, spec := Spec.of(config)))
    for start in range(0, len(table), 2000):
        fresh = TableStream(table[start : start + 2000])
        if start >= 20_000:
            comparison.add_stream({name: twin.model for name, twin in twins.items()}, fresh)
        if comparison.report()["better"]:
            return True
        for twin in twins.values():
            mixed = TableStream(table.take(start + random.permutation(2000)))
            for events in staged(mixed, spec, True):
                twin.learn(events)
    return False


def planted_in_flights(seed, cause):
    """Real rows in time order, which drift by themselves. Whether the cause is named first."""
    random, table = np.random.default_rng(seed), pa.csv.read_csv(FLIGHTS)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    numeric, categorical = ["distance", "hour"], ["carrier", "origin", "dest", "month"]
    is_late = np.arange(len(table)) >= (start := int(random.integers(13_000, 18_000)))
    field = str(random.choice(numeric if cause == "unit" else categorical[:3]))
    if cause == "flip":
        values, counts = np.unique(columns[field], return_counts=True)
        is_hit = is_late & (columns[field] == random.choice(values[counts > 0.04 * len(table)]))
        columns["y"] = columns["y"] ^ is_hit
    elif cause == "new value":
        is_hit = is_late & (random.random(len(table)) < 0.2)
        columns[field] = np.where(is_hit, "new", columns[field])
        columns["y"] = np.where(is_hit, random.random(len(table)) < 0.7, columns["y"])
    elif cause == "unit":
        columns[field] = columns[field] * np.where(is_late, 60, 1)
    else:
        columns[field] = pa.array(columns[field], mask=is_late)
    config = make_config(numeric=numeric, categorical=categorical)
    return challengers.blamed_first(pa.table(columns), config, start - 1000) == field


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=1000, help="the tests use lower seeds")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    print_header(f"of {len(seeds)} seeds", "count")
    print_row("equal models called different", challengers.equal_models_called_different(seeds))
    rare = challengers.equal_models_called_different(seeds, mean_total=-6)
    print_row("the same, where 0.4% of labels are 1", rare)
    for family in ("linear", "network"):
        called = sum(twins_called_different(seed, family) for seed in seeds[:40])
        print_row(f"two {family} pipelines of one config", f"{called} of {len(seeds[:40])}")
    is_found, events, gaps = np.array(challengers.better_model_found(seeds)).T
    print_row(f"a model {-gaps.mean():.1%} better is found", int(is_found.sum()))
    print_row("events that took: median, most", f"{np.median(events):,.0f}, {events.max():,.0f}")
    print_header("named first", "simulated", "in the flights")
    for cause in challengers.CAUSES:
        in_flights = sum(planted_in_flights(seed, cause) for seed in seeds[:50])
        print_row(
            cause,
            challengers.planted_causes_found(seeds, cause),
            f"{in_flights} of {len(seeds[:50])}",
        )
    print_row("no cause: nothing is named", challengers.planted_causes_found(seeds, None), "")
