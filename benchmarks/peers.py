"""Vowpal Wabbit and River on a stream, told the same kinds of field that `init` inferred."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import vowpalwabbit
from river import linear_model, optim

VW_SETTINGS = [
    *(f"-l {rate}" for rate in (0.05, 0.15, 0.5, 1.5, 5)),
    *(f"--adaptive -l {rate}" for rate in (0.01, 0.03, 0.1, 0.3, 1)),
    *(f"--ftrl --ftrl_alpha {alpha} --ftrl_beta 1" for alpha in (0.05, 0.2, 1)),
    "--coin",
]


class Peers:
    """The tuned peers get numbers and labels standardised over the whole file, in hindsight."""

    def __init__(self, stream):
        self._stream = stream
        features = stream.config.features
        frame = pd.read_csv(stream.path, dtype=dict.fromkeys(features.categorical, str))
        self._labels = frame["y"].to_numpy(float)
        self._numbers = frame[list(features.numeric)].astype(float)
        self._words = [[] for _ in range(len(frame))]
        for number, name in enumerate(features.categorical + features.time):
            for words, code in zip(self._words, frame[name].factorize()[0].tolist(), strict=True):
                words += [f"c{number}_{code}"] if code >= 0 else []
        for name in features.text:
            for words, text in zip(self._words, frame[name].fillna(""), strict=True):
                words += dict.fromkeys(text.replace("|", " ").replace(":", " ").split())

    def vw_default(self):
        with tempfile.TemporaryDirectory() as folder:
            return self._vw(self._write(Path(folder), standardised=False), "", standardised=False)

    def vw_tuned(self):
        with tempfile.TemporaryDirectory() as folder:
            path = self._write(Path(folder), standardised=True)
            return np.nanmin([self._vw(path, flags, standardised=True) for flags in VW_SETTINGS])

    def river_adagrad(self):
        is_logistic = self._stream.is_logistic
        kind = linear_model.LogisticRegression if is_logistic else linear_model.LinearRegression
        model, predictions = kind(optim.AdaGrad()), []
        for label, numbers, words in self._events(standardised=True):
            event = numbers | dict.fromkeys(words, 1.0)
            predictions.append(
                model.predict_proba_one(event)[True] if is_logistic else model.predict_one(event)
            )
            model.learn_one(event, label)
        return self._loss(np.array(predictions), standardised=True)

    def _events(self, standardised):
        numbers, labels = self._numbers, self._labels
        if standardised:
            numbers = (numbers - numbers.mean()) / numbers.std()
            labels = labels if self._stream.is_logistic else (labels - labels.mean()) / labels.std()
        for label, row, words in zip(
            labels.tolist(), numbers.to_numpy().tolist(), self._words, strict=True
        ):
            yield label, {f"n{at}": x for at, x in enumerate(row) if not np.isnan(x)}, words

    def _write(self, folder, standardised):
        with (folder / "events").open("w") as file:
            for label, numbers, words in self._events(standardised):
                features = " ".join([*(f"{name}:{x:.7g}" for name, x in numbers.items()), *words])
                print(
                    2 * label - 1 if self._stream.is_logistic else label, "|", features, file=file
                )
        return folder / "events"

    def _vw(self, path, flags, standardised):
        loss = "--loss_function logistic --link logistic" if self._stream.is_logistic else ""
        files = ["-d", str(path), "-p", str(path.with_name("predictions"))]
        vowpalwabbit.Workspace(arg_list=[*files, *f"--quiet -b 22 {loss} {flags}".split()]).finish()
        return self._loss(pd.read_csv(files[-1], header=None)[0].to_numpy(), standardised)

    def _loss(self, predictions, standardised):
        if standardised and not self._stream.is_logistic:
            predictions = self._labels.mean() + self._labels.std() * predictions
        return self._stream.loss(self._labels, predictions)
