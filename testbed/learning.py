"""Learning from Python dicts, in this process."""

import msgspec
import numpy as np

from streamgrad.api import Model
from streamgrad.codecs.formats import topic_decoder
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import Config
from streamgrad.events.stream import EventSlice, in_slices
from streamgrad.features.featurize import Featurizer
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.files.in_memory import DictStream
from streamgrad.learners.losses.base import Outcomes
from streamgrad.learners.scoring import predict
from streamgrad.training.online.rounds import Rounds


def make_config(label=None, model=None, **features):
    tables = {"label": {"field": "y"} | (label or {}), "features": features}
    return msgspec.convert(tables | {"model": {"bits": 16} | (model or {})}, Config)


class SlicedDicts(DictStream):
    def __init__(self, events, events_a_slice):
        super().__init__(events)
        self._size = events_a_slice

    def read(self, request):
        decoder, payloads = JsonDecoder(request.tree), self._payloads
        starts = range(0, len(payloads), self._size)
        parts = (decoder.decode(payloads[start : start + self._size]) for start in starts)
        return in_slices(self.name, 0, parts, payloads)


def slices_of(spec, events, events_a_slice=1000):
    return staged(SlicedDicts(events, events_a_slice), spec, labelled=True)


def as_slice(cells):
    return EventSlice(cells, "the events", range(len(cells.status)))


def source_decoder(config):
    return topic_decoder(config.require_source(), Spec.of(config).request())


class Learned:
    def __init__(self, config, events, workers=1, seed=None, batch_events=1000):
        self.rejects, scores = [], []
        rounds = Rounds(config, workers, seed, scores.append, self.rejects.extend)
        for part in slices_of(rounds.model.spec, events, batch_events):
            rounds.learn(part)
        self.state = rounds.finish()
        self.model = Model(self.state)
        self.weights = self.state.feature_weights
        self.predictions = np.concatenate([part.predictions for part in scores])
        self.served_predictions = np.concatenate([part.served_predictions for part in scores])
        self.costs = np.concatenate([part.costs for part in scores])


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


def score_cells(state, cells, labelled=False):
    parts = Featurizer(state.spec).all_rows(cells, state.scaling, labelled)
    return Outcomes.joined(
        Outcomes.of_rows(rows, predict(state.predictor, state.link, rows)) for rows in parts
    )


def outcomes_for(state, events):
    return score_cells(state, JsonDecoder(state.spec.tree()).decode(encode_json(events)), True)


def mean_cost(state, events):
    return state.loss.costs(outcomes_for(state, events), state.link).mean()
