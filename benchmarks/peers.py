"""Vowpal Wabbit and LightGBM on a stream, told the same kinds of field that `init` inferred."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import vowpalwabbit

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
        centre, spread = (0.5, 0.5) if stream.is_logistic else (labels.mean(), labels.std())
        lines, half = list(self._vw_lines()), stream.rows // 2
        loss = "--loss_function logistic --link logistic" if stream.is_logistic else ""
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
                said = said if stream.is_logistic else centre + spread * said
                losses.append(stream.loss(labels[half:], said))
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
