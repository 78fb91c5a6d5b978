"""Test accuracy on text: `tune --solver lbfgs` against a tuned TF-IDF logistic regression.

Run: python -m benchmarks.newsgroups FILE [--seeds 0 1 2], where FILE has the columns text and y.
docs/guides/tutorial-newsgroups.md says how to make one.
Both sides tune on the same 70% of the rows.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from benchmarks.nist import COMMAND

PEER_GRID = {"tfidf__sublinear_tf": [False, True], "fit__C": [1, 10, 100, 1000, 10_000]}


def peer_accuracy(training, test):
    words = CountVectorizer().fit(training.text)
    steps = [("tfidf", TfidfTransformer()), ("fit", LogisticRegression(solver="liblinear"))]
    search = GridSearchCV(Pipeline(steps), PEER_GRID, cv=3)
    return search.fit(words.transform(training.text), training.y).score(
        words.transform(test.text), test.y
    )


def our_accuracy(training, test, folder):
    training.to_csv(folder / "training.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    tune = "tune training.csv --label y --solver lbfgs --test 0 --model model"
    subprocess.run([COMMAND, *tune.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    output = subprocess.check_output(
        [COMMAND, "evaluate", "model", "test.csv", "--json"], cwd=folder
    )
    return json.loads(output)["accuracy"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="0 keeps the order")
    given = parser.parse_args()
    posts = pd.read_csv(given.file, keep_default_na=False)
    cut = round(0.7 * len(posts))
    for seed in given.seeds:
        rows = posts.iloc[np.random.default_rng(seed).permutation(len(posts))] if seed else posts
        with tempfile.TemporaryDirectory() as folder:
            ours = our_accuracy(rows[:cut], rows[cut:], Path(folder))
        peer = peer_accuracy(rows[:cut], rows[cut:])
        print(f"seed {seed}: streamgrad {ours:.4f}, scikit-learn {peer:.4f}", flush=True)


if __name__ == "__main__":
    main()
