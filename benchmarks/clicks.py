"""A seeded generator of Criteo-shaped clicks: 13 counts and 26 categories, some of them missing."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

COUNTS = [f"I{number}" for number in range(1, 14)]
CATEGORIES = [f"C{number}" for number in range(1, 27)]
CARDINALITIES = np.geomspace(4, 1_000_000, len(CATEGORIES)).astype(int)
ZIPF_EXPONENT = 1.1
ROWS_A_BATCH = 100_000

SCHEMA = {
    "type": "record",
    "name": "Click",
    "fields": [{"name": name, "type": ["null", "long"]} for name in COUNTS]
    + [{"name": name, "type": ["null", "string"]} for name in CATEGORIES]
    + [{"name": "y", "type": "long"}],
}
FEATURES = {"numeric": COUNTS, "categorical": CATEGORIES}


def click_batches(rows, seed=0):
    random = np.random.default_rng(seed)
    sizes = random.permutation(CARDINALITIES)
    cumulative = [np.cumsum(np.arange(1, size + 1) ** -ZIPF_EXPONENT) for size in sizes]
    effects = [random.normal(0, 0.25, size) for size in sizes]
    codes = [pa.array([f"{c:08x}" for c in random.integers(2**32, size=n).tolist()]) for n in sizes]
    scales, slopes = random.uniform(0, 6, len(COUNTS)), random.normal(0, 0.15, len(COUNTS))
    missing = random.choice([0, 0, 0, 0.04, 0.2, 0.45], len(COUNTS) + len(CATEGORIES))
    for start in range(0, rows, ROWS_A_BATCH):
        count = min(ROWS_A_BATCH, rows - start)
        absent = iter(random.random((len(missing), count)) < missing[:, None])
        columns, log_odds = {}, np.full(count, -1.2)
        for name, scale, slope in zip(COUNTS, scales, slopes, strict=True):
            values, mask = random.lognormal(scale, 1.5, count).astype(np.int64), next(absent)
            log_odds += np.where(mask, 0, slope * (np.log1p(values) - scale))
            columns[name] = pa.array(values, mask=mask)
        for name, weights, effect, code in zip(CATEGORIES, cumulative, effects, codes, strict=True):
            ranks, mask = np.searchsorted(weights, random.random(count) * weights[-1]), next(absent)
            log_odds += np.where(mask, 0, effect[ranks])
            columns[name] = code.take(pa.array(ranks, mask=mask))
        clicked = random.random(count) < 1 / (1 + np.exp(-log_odds))
        yield pa.record_batch(columns | {"y": clicked.astype(np.int64)})


def write_clicks(folder: Path, rows):
    path = folder / "clicks.csv"
    with path.open("wb") as file:
        for number, batch in enumerate(click_batches(rows)):
            csv.write_csv(
                batch, file, csv.WriteOptions(include_header=number == 0, quoting_style="none")
            )
    return path
