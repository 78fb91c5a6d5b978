"""Vowpal Wabbit and LightGBM on a stream, told the same kinds of field that `init` inferred."""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import vowpalwabbit
from sklearn.feature_extraction.text import CountVectorizer

VW_SETTINGS = [
    *(f"-l {rate}" for rate in (0.05, 0.15, 0.5, 1.5, 5)),
    *(f"--adaptive -l {rate}" for rate in (0.03, 0.1, 0.3)),
    *(f"--ftrl --ftrl_alpha {alpha} --ftrl_beta 1" for alpha in (0.05, 0.2)),
]


class Peers:
    def __init__(self, stream):
        self._stream, self._features = stream, stream.config.features
        self._frame = pd.read_csv(stream.path, dtype=dict.fromkeys(self._features.categorical, str))

    def vw_tuned(self, delay):
        """The best of the settings in hindsight, with numbers and labels standardised likewise."""
        stream, labels = self._stream, self._stream.labels
        centre, spread = (0.5, 0.5) if stream.kind == "binary" else (labels.mean(), labels.std())
        lines, half = list(self._vw_lines()), stream.rows // 2
        loss = "--loss_function logistic --link logistic" if stream.kind == "binary" else ""
        with tempfile.TemporaryDirectory() as folder:
            events, answers = Path(folder, "events"), Path(folder, "answers")
            with events.open("w") as file:
                for row in range(stream.rows - delay):
                    if row + delay >= half:  # a line without a label is only predicted
                        print(lines[row + delay], file=file)
                    print((labels[row] - centre) / spread, lines[row], file=file)
            losses = []
            for flags in VW_SETTINGS:
                words = f"-d {events} -p {answers} --quiet -b 22 {loss} {flags}".split()
                vowpalwabbit.Workspace(arg_list=words).finish()
                said = pd.read_csv(answers, header=None)[0].to_numpy()[half - delay :: 2]
                said = said if stream.kind == "binary" else centre + spread * said
                losses.append(
                    stream.loss(
                        stream.costs_of(
                            labels[half:], said.clip(1e-15, 1 - 1e-15) if loss else said
                        )
                    )
                )
        return np.nanmin(losses)

    def _vw_lines(self):
        frame, features = self._frame, self._features
        numbers = frame[list(features.numeric)].astype(float)
        numbers = ((numbers - numbers.mean()) / numbers.std()).to_numpy().tolist()
        codes = [
            frame[name].factorize()[0].tolist() for name in features.categorical + features.time
        ]
        texts = [
            frame[name].fillna("").str.replace(r"[|:]", " ", regex=True).tolist()
            for name in features.text
        ]
        for row, own in enumerate(numbers):
            words = [f"n{at}:{x:.7g}" for at, x in enumerate(own) if x == x]
            words += [f"c{at}_{code[row]}" for at, code in enumerate(codes) if code[row] >= 0]
            words += [word for text in texts for word in dict.fromkeys(text[row].split())]
            yield "| " + " ".join(words)

    def lightgbm_frozen(self):
        """At its defaults, with up to 400 trees chosen on the last tenth of the training rows."""
        stream, table, costs = self._stream, self._lightgbm_table(), []
        is_classifier, labels = stream.kind in ("binary", "classes"), stream.labels
        labels = np.unique(labels, return_inverse=True)[1] * 1.0 if is_classifier else labels
        kind = lightgbm.LGBMClassifier if is_classifier else lightgbm.LGBMRegressor
        options = {"objective": "poisson"} if stream.kind == "count" else {}
        for start, stop in stream.tenths():
            held, model = start * 9 // 10, kind(n_estimators=400, verbose=-1, **options)
            model.fit(
                table[:held],
                labels[:held],
                eval_X=table[held:start],
                eval_y=labels[held:start],
                callbacks=[lightgbm.early_stopping(30, verbose=False)],
            )
            said = (model.predict_proba if is_classifier else model.predict)(table[start:stop])
            said = said[:, 1] if stream.kind == "binary" else said
            costs.append(stream.costs_of(labels[start:stop], said))
        return stream.loss(np.hstack(costs))

    def _lightgbm_table(self):
        frame, features = self._frame, self._features
        if features.text:
            words = CountVectorizer(binary=True, min_df=5, dtype=np.float32)
            return words.fit_transform(frame[features.text[0]].fillna(""))
        table = frame[list(features.numeric)].astype(float)
        table[list(features.categorical)] = frame[list(features.categorical)].astype("category")
        for name in features.time:
            unit = "s" if pd.api.types.is_numeric_dtype(frame[name]) else None
            times = pd.to_datetime(frame[name], unit=unit, utc=True)
            table[f"{name}_days"] = (times - times.min()).dt.days
            table[f"{name}_weekday"] = times.dt.weekday
            table[f"{name}_week"] = times.dt.isocalendar().week.astype(int)
        return table
