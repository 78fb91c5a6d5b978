"""The Python API: load or follow a model; predict, rank and price."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
import numpy as np
import numpy.typing as npt

from streamgrad.codecs.json.encoder import JSON_ENCODER
from streamgrad.config import Serve, load_config
from streamgrad.errors import DataError, ModelError
from streamgrad.events.stream import EventSlice, EventStream
from streamgrad.features.rows import Rows
from streamgrad.features.stages import staged
from streamgrad.files.in_memory import as_json, stream_of
from streamgrad.learners.scoring import predict, predictions_in
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.serving.answering import Answerer
from streamgrad.serving.following import FileFollower, Fixed, Follower, TopicFollower
from streamgrad.serving.requests import (
    ExplainRequest,
    Offer,
    OutcomeRequest,
    PriceRequest,
    Ranking,
    RankRequest,
    Request,
    explain_invalid,
)

if TYPE_CHECKING:
    from streamgrad.reports.findings import Report

Event = Mapping[str, Any]
Events = Iterable[Event] | Any  # or a pandas, polars or Arrow table
Asked = TypeVar("Asked", bound=Request)

_encode = JSON_ENCODER.encode


def load(path: str | Path, *, seed: int | None = None) -> "Model":
    """Open a file that `streamgrad train` or `streamgrad export` wrote."""
    return Model(load_state(path), seed)


def follow(config: str | Path, *, timeout_s: float = 30, seed: int | None = None) -> "LiveModel":
    """Follow the model of the pipeline that a TOML file describes, waiting for it to have one."""
    loaded = load_config(config)
    follower, deadline = TopicFollower(loaded), time.monotonic() + timeout_s
    while follower.versions.state is None:
        if time.monotonic() > deadline:
            follower.close()
            raise ModelError(f'"{loaded.name}" has no model yet; `streamgrad run` makes one')
        time.sleep(0.05)
    return LiveModel(follower, loaded.serve, seed)


def follow_file(path: str | Path, *, seed: int | None = None) -> "LiveModel":
    """Open a model file, and again whenever it is replaced."""
    return LiveModel(FileFollower(Path(path)), Serve(), seed)


class Model:
    """One version of a model. Threads may share it."""

    def __init__(self, state: ModelState, seed: int | None = None) -> None:
        self._answerer = Answerer(Fixed(state), seed=seed)

    @property
    def state(self) -> ModelState:
        with self._answerer.lock:
            return self._answerer.current()

    @property
    def version(self) -> int:
        return self.state.head.version

    @property
    def loss(self) -> str:
        """As in the config. It says what the predictions are."""
        return self.state.spec.loss

    @property
    def classes(self) -> tuple[str, ...] | None:
        """Of a multiclass model. One that follows a pipeline may gain more at the end."""
        return self.state.classes

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that the model reads. An event may lack some, and have others."""
        return self.state.spec.inputs

    def predict(self, events: Events) -> npt.NDArray[np.float64]:
        """A prediction for each event, or a row with a probability for each of `classes`.

        Raises DataError if an event holds an unusable value.
        """
        if isinstance(events, Mapping):
            raise TypeError("predict takes several events; use predict_one for one")
        stream = stream_of(events)
        with self._answerer.lock:
            state = self._answerer.current()
            predictor, link = state.predictor, state.link
            parts = [predict(predictor, link, rows) for _, rows in self._rows(state, stream)]
        nothing = predictions_in(np.empty((len(link.priors) + 1, 0)), link)
        return np.concatenate([nothing, *parts])

    def predict_one(self, event: Event) -> Any:
        """A float, or a dict from each class to its probability."""
        return self._answerer.predict_one(_encode(event))

    def rank(
        self,
        context: Event,
        candidates: Events,
        k: int = 10,
        *,
        explore: float | None = None,
        id: str | None = None,
        log: bool = True,
    ) -> Ranking:
        """The `k` candidates with the highest predictions, but for a little exploration."""
        request = _checked(RankRequest, candidates=[], k=k, explore=explore, id=id, log=log)
        request.context = msgspec.Raw(_encode(context))
        request.candidates = list(map(msgspec.Raw, as_json(candidates)))
        return self._answerer.rank(request)

    def price(
        self,
        context: Event,
        min: float,
        max: float,
        *,
        step: float | None = None,
        cost: float = 0.0,
        below_cost: bool = False,
        floor: float | None = None,
        previous: float | None = None,
        max_change: float | None = None,
        field: str = "price",
        explore: float | None = None,
        id: str | None = None,
        log: bool = True,
    ) -> Offer:
        """The price with the best expected revenue, or margin over `cost`, or one to explore."""
        amounts = {"min": min, "max": max, "step": step, "cost": cost}
        amounts |= {
            "below_cost": below_cost,
            "floor": floor,
            "previous": previous,
            "max_change": max_change,
        }
        request = _checked(PriceRequest, **amounts, field=field, explore=explore, id=id, log=log)
        request.context = msgspec.Raw(_encode(context))
        return self._answerer.price(request)

    def explain(self, event: Event) -> dict[str, float]:
        """Each feature's share, largest first. They add up to the prediction, or its log-odds."""
        request = ExplainRequest(event=msgspec.Raw(_encode(event)))
        return self._answerer.explain(request, most_features=math.inf).shares

    def evaluate(self, events: Events, by: str | Sequence[str] = ()) -> "Report":
        """On events that have their labels, as the command `evaluate` does."""
        from streamgrad.reports.findings import evaluation

        with self._answerer.lock:
            fields = [by] if isinstance(by, str) else by
            return evaluation(self._answerer.current(), stream_of(events), fields)

    def inspect(self, top: int = 20) -> "Report":
        """The strongest weights."""
        from streamgrad.reports.findings import inspection

        with self._answerer.lock:
            return inspection(self._answerer.current(), top)

    def cost_curve(self) -> "Report":
        from streamgrad.reports.findings import cost_curve

        with self._answerer.lock:
            return cost_curve(self._answerer.current())

    def _rows(self, state: ModelState, stream: EventStream) -> Iterator[tuple[EventSlice, Rows]]:
        """Hold the lock."""
        featurizer = self._answerer.featurizer
        for events in staged(stream, state.spec, False, featurizer.request, state.windows):
            for part, rows in featurizer.parts(events, state.scaling, labelled=False):
                for row in np.flatnonzero(rows.status)[:1].tolist():
                    raise DataError(
                        f"event {part.rows[row]}: {featurizer.explain_event(part, rows, row)}"
                    )
                yield part, rows


class LiveModel(Model):
    """A model that a thread keeps current. Each call is answered from one version."""

    def __init__(self, follower: Follower, serve: Serve, seed: int | None = None) -> None:
        self._follower = follower
        self._answerer = Answerer(
            follower.versions, serve.explore, follower.decision_log, seed, serve.options_logged
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def age_s(self) -> float:
        """How long ago the model was last known to be the newest."""
        return self._follower.age_s

    def outcome(self, id: str, position: int | None = None, value: float | None = None) -> None:
        """Report that a user took an offer, or chose the result at `position`; and its worth."""
        self._answerer.outcome(_checked(OutcomeRequest, id=id, position=position, value=value))

    def close(self) -> None:
        """Stop following, and deliver what is still to be logged."""
        self._follower.close()


def _checked(kind: type[Asked], **values: Any) -> Asked:
    """By way of JSON, so that arguments meet the rules of an HTTP request."""
    try:
        return msgspec.json.decode(_encode(values), type=kind)
    except msgspec.ValidationError as error:
        raise explain_invalid(error) from None
