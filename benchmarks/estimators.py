"""`fit` beside scikit-learn's hasher and SGD, and `learn_one` beside River, on the same rows."""

import argparse
import time

import numpy as np
import pandas as pd
from river import compose, linear_model, preprocessing
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

from benchmarks.harness import print_header, print_row
from streamgrad import Classifier

NUMBERS, CATEGORIES = [f"n{n}" for n in range(5)], [f"c{n}" for n in range(10)]


def frame_of(rows):
    random, columns, totals = np.random.default_rng(0), {}, np.full(rows, -1.0)
    for name in NUMBERS:
        columns[name] = random.normal(size=rows)
        totals += 0.3 * columns[name]
    for name, size in zip(CATEGORIES, np.geomspace(5, 50_000, 10).astype(int), strict=True):
        codes = random.zipf(1.3, rows) % size
        columns[name] = np.array([f"{name}={code}" for code in range(size)], object)[codes]
        totals += random.normal(0, 0.4, size)[codes]
    return pd.DataFrame(columns), (random.random(rows) < 1 / (1 + np.exp(-totals))) * 1


class Hashed:
    """The values name their fields already, which spares it making tokens."""

    def _matrix(self, frame):
        from scipy.sparse import hstack

        tokens = FeatureHasher(2**22, input_type="string").transform(frame[CATEGORIES].to_numpy())
        return hstack([tokens, frame[NUMBERS].to_numpy()], "csr")

    def fit(self, frame, labels):
        self._model = SGDClassifier("log_loss").partial_fit(self._matrix(frame), labels, [0, 1])
        return self

    def predict_proba(self, frame):
        return self._model.predict_proba(self._matrix(frame))


def river_model():
    numbers = compose.Select(*NUMBERS) | preprocessing.StandardScaler()
    categories = compose.Select(*CATEGORIES) | preprocessing.FeatureHasher(2**22, seed=0)
    return (numbers + categories) | linear_model.LogisticRegression()


def timed(work):
    began_s = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - began_s[0], time.process_time() - began_s[1]


def main(rows):
    frame, labels = frame_of(rows + 20_000)
    later, truth = frame[rows:], labels[rows:]
    Classifier().fit(frame[:2000], labels[:2000])  # loads the kernels
    print_header(f"`fit`, {rows:,} rows", "wall s", "CPU s", "log loss on later rows")
    for name, model in {
        "scikit-learn, one pass": Hashed(),
        "linear": Classifier(family="linear"),
        "network": Classifier(),
    }.items():
        took = timed(lambda model=model: model.fit(frame[:rows], labels[:rows]))
        loss = log_loss(truth, model.predict_proba(later))
        print_row(name, *(f"{seconds:.2f}" for seconds in took), f"{loss:.4f}")
    events = list(zip(frame[:300_000].to_dict("records"), labels.tolist(), strict=False))
    print_header(
        f"{len(events):,} dicts", "`learn_one`, µs", "with `predict_proba_one` before it, µs"
    )
    for name, make in {"River": river_model, "linear": lambda: Classifier(family="linear")}.items():
        learner, both = make(), make()
        alone = timed(lambda m=learner: [m.learn_one(*event) for event in events])
        paired = timed(
            lambda m=both: [(m.predict_proba_one(x), m.learn_one(x, y)) for x, y in events]
        )
        print_row(name, *(f"{1e6 * took[1] / len(events):.1f}" for took in (alone, paired)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    main(parser.parse_args().rows)
