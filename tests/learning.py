"""Learning from Python dicts, in this process."""

import msgspec
import numpy as np

from streamgrad.api import Model
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import Config
from streamgrad.training.online.rounds import Rounds


def make_config(label=None, model=None, **features):
    tables = {"label": {"field": "y"} | (label or {}), "features": features}
    return msgspec.convert(tables | {"model": {"bits": 16} | (model or {})}, Config)


class Learned:
    def __init__(self, config, events, workers=1, seed=None, batch_events=1000):
        cuts, scores = [], []
        rounds = Rounds(config, workers, cuts.append, seed, scores.append)
        decoder, payloads = JsonDecoder(rounds.worker.featurizer.tree), encode_json(events)
        for start in range(0, len(payloads), batch_events):
            rounds.learn(decoder.decode(payloads[start : start + batch_events]))
        self.state = rounds.finish()
        self.model = Model(self.state)
        self.weights = self.state.weights.values
        self.predictions = np.concatenate([part.predictions for part in scores])
        self.costs = np.concatenate([part.costs for part in scores])
        self.rejects = [reject for cut in cuts for reject in cut.rejects]


def clicks(count, seed=0):
    """Events whose label follows a number and a category."""
    random = np.random.default_rng(seed)
    prices, shops = random.uniform(10, 50, count), random.integers(20, size=count)
    chances = 1 / (1 + np.exp(0.1 * (prices - 30) + np.sin(shops)))
    labels = (random.random(count) < chances).astype(int)
    return rows_of(price=prices, shop=shops, y=labels)


def rows_of(**columns):
    lists = [np.asarray(column).tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def log_loss(model, events):
    predictions, labels = model.predict(events), np.array([event["y"] for event in events])
    return -np.log(np.where(labels == 1, predictions, 1 - predictions)).mean()
