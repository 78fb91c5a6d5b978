"""`exact` and `lbfgs` against pandas + scikit-learn, from a CSV file to a model. Linux only.

Run: python -m benchmarks.solvers [--rows N] [--folder F] [--cases ridge logistic clicks]

Each fit is a process of its own. Memory is its peak resident size, which leaves out the page
cache. Libraries are imported late, so that the peer's process loads only its own.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import STREAMGRAD, measure_json

L2 = 1e-5
NUMBERS = [f"x{number}" for number in range(20)]
COUNTS, CATEGORIES = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
# By case: the solver, the label, the loss and the features.
CASES = {
    "ridge": ("exact", "amount", "squared", {"linear": NUMBERS}),
    "logistic": ("lbfgs", "y", "logistic", {"linear": NUMBERS}),
    "clicks": ("lbfgs", "y", "logistic", {"numeric": COUNTS, "categorical": CATEGORIES}),
}


def write_table(case, path, rows):
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    from benchmarks.clicks import ROWS_A_BATCH, click_batches

    def number_batches():
        random = np.random.default_rng(0)
        mixing, slopes = random.normal(size=(len(NUMBERS),) * 2), random.normal(size=len(NUMBERS))
        for start in range(0, rows, ROWS_A_BATCH):
            x = (
                random.normal(size=(min(ROWS_A_BATCH, rows - start), len(NUMBERS))) @ mixing
            ).round(4)
            amount = x @ slopes / 10 + random.logistic(size=len(x))
            labels = {"amount": amount.round(4), "y": (amount > 0).astype(int)}
            yield pa.record_batch(dict(zip(NUMBERS, x.T, strict=True)) | labels)

    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        for number, batch in enumerate(
            click_batches(rows) if case == "clicks" else number_batches()
        ):
            csv.write_csv(
                batch, file, csv.WriteOptions(include_header=number == 0, quoting_style="none")
            )
    draft.rename(path)


def fit_peer(case, path):
    """Print the loss on the training rows, and the time that measuring it took."""
    import numpy as np
    import pandas as pd
    from sklearn import compose, linear_model, metrics, pipeline, preprocessing

    label = CASES[case][1]
    if case == "clicks":
        table = pd.read_csv(path, dtype=dict.fromkeys(CATEGORIES, "category"))
        table[CATEGORIES] = table[CATEGORIES].apply(lambda column: column.cat.codes)
        logs = preprocessing.FunctionTransformer(lambda counts: np.log1p(counts.fillna(0)))
        encoder = compose.make_column_transformer(
            (pipeline.make_pipeline(logs, preprocessing.StandardScaler()), COUNTS),
            (preprocessing.OneHotEncoder(), CATEGORIES),
        )
        x = encoder.fit_transform(table)
    else:
        table = pd.read_csv(path, usecols=[*NUMBERS, label])
        x = preprocessing.StandardScaler(copy=False).fit_transform(table[NUMBERS])
    y, strength = table[label].to_numpy(), L2 * len(table)
    del table
    if case == "ridge":
        model = linear_model.Ridge(strength).fit(x, y)
    else:
        model = linear_model.LogisticRegression(C=1 / strength, max_iter=1000).fit(x, y)
    fitted_s = time.perf_counter()
    if case == "ridge":
        loss = metrics.mean_squared_error(y, model.predict(x))
    else:
        loss = metrics.log_loss(y, model.predict_proba(x))
    print(json.dumps({"loss": loss, "scoring_s": time.perf_counter() - fitted_s}))


def run_on(cores, *command):
    """What a fit used, without the time that it spent on scoring, and its loss."""
    usage, report = measure_json("taskset", "-c", ",".join(map(str, cores)), *command)
    return usage._replace(wall_s=usage.wall_s - report.get("scoring_s", 0)), report["loss"]


def compare(case, rows, folder, flags):
    solver, label, loss, features = CASES[case]
    config = folder / f"{case}.toml"
    config.write_text(
        f'label.field = "{label}"\nmodel.loss = "{loss}"\nmodel.l2 = {L2}\n'
        + "".join(f"features.{kind} = {json.dumps(names)}\n" for kind, names in features.items())
    )

    def table(count):
        path = folder / f"{'clicks' if case == 'clicks' else 'numbers'}-{count}-0.csv"
        if not path.exists():
            write_table(case, path, count)
        return path

    def ours(count, cores):
        output = ["-o", folder / f"{case}.model", "--json"]
        fit = ["train", table(count), "-c", config, "--solver", solver]
        return run_on(cores, STREAMGRAD, *fit, *output, *flags)

    two = sorted(os.sched_getaffinity(0))[:2]
    ours(5000, two)  # compiles the kernels
    runs = {"two cores": ours(rows, two), "one core": ours(rows, two[:1])}
    if solver == "exact":
        runs["a tenth of the rows"] = ours(rows // 10, two)
    peer_command = [sys.executable, "-m", "benchmarks.solvers", "--peer", table(rows)]
    runs["pandas + scikit-learn"] = run_on(two, *peer_command, "--cases", case)
    print(f"\n{case}: --solver {solver}, {rows:,} rows")
    for name, (usage, final_loss) in runs.items():
        print(
            f"  {name:22} {usage.wall_s:6.2f} s {usage.cpu_s:6.2f} CPU-s {usage.peak_mb:6.0f} MB"
            f"   loss {final_loss:.7f}"
        )
    both, one, peer = (runs[name][0] for name in ("two cores", "one core", "pandas + scikit-learn"))
    print(
        f"  time {both.wall_s / peer.wall_s:.2f} and memory {both.peak_mb / peer.peak_mb:.2f}"
        f" of the peer's; two cores give {one.wall_s / both.wall_s:.2f}x one"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--folder", type=Path, help="keeps the generated files for the next run")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--tolerance", help="of lbfgs, in place of its default")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        fit_peer(given.cases[0], given.peer)
    else:
        flags = ["--tolerance", given.tolerance] if given.tolerance else []
        with tempfile.TemporaryDirectory() as scratch:
            for case in given.cases:
                compare(case, given.rows, given.folder or Path(scratch), flags)


if __name__ == "__main__":
    main()
