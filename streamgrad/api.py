"""The Python API: load or follow a model; predict, rank and price."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
import numpy as np
import numpy.typing as npt

from streamgrad.codecs.json.encoder import JSON_ENCODER, encode_json
from streamgrad.codecs.payloads import decode_slices
from streamgrad.config import Serve, load_config
from streamgrad.errors import DataError, ModelError
from streamgrad.events.cells import Cells
from streamgrad.features.featurize import Featurizer
from streamgrad.features.naming import Namer
from streamgrad.features.rows import Rows
from streamgrad.jit import Array
from streamgrad.learners.losses import Link, score
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.serving.answering import Answerer
from streamgrad.serving.following import FileFollower, Fixed, Follower, TopicFollower
from streamgrad.serving.requests import (
    Offer,
    OutcomeRequest,
    PriceRequest,
    Ranking,
    RankRequest,
    Request,
    explain_invalid,
)

if TYPE_CHECKING:
    import pyarrow as pa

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
    def featurizer(self) -> Featurizer:
        with self._answerer.lock:
            self._answerer.current()
            return self._answerer.featurizer

    @property
    def version(self) -> int:
        return self.state.head.version

    @property
    def loss(self) -> str:
        """ "logistic" if predictions are probabilities, "squared" if they are quantities."""
        return self.state.spec.loss

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that the model reads. An event may lack some, and have others."""
        return self.state.spec.features.fields

    def predict(self, events: Events) -> npt.NDArray[np.float64]:
        """A prediction for each event. Raises DataError if one holds an unusable value."""
        if isinstance(events, Mapping):
            raise TypeError("predict takes several events; use predict_one for one")
        table = _as_table(events)
        payloads = _as_json(events) if table is None else []
        parts, first = [np.empty(0)], 0
        with self._answerer.lock:
            self._answerer.current()
            decoder = self._answerer.decoder
            slices = (
                decode_slices(decoder, payloads) if table is None else self._decode_table(table)
            )
            for cells in slices:
                for rows, predictions in self.score_cells(cells):
                    self._check(rows, first, payloads)
                    parts.append(predictions)
                    first += len(predictions)
        return np.concatenate(parts)

    def predict_one(self, event: Event) -> float:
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
        request.candidates = list(map(msgspec.Raw, _as_json(candidates)))
        return self._answerer.rank(request)

    def price(
        self,
        context: Event,
        min: float,
        max: float,
        *,
        step: float | None = None,
        cost: float = 0.0,
        field: str = "price",
        explore: float | None = None,
        id: str | None = None,
        log: bool = True,
    ) -> Offer:
        """The price with the best expected revenue, or margin over `cost`, or one to explore."""
        amounts = {"min": min, "max": max, "step": step, "cost": cost}
        request = _checked(PriceRequest, **amounts, field=field, explore=explore, id=id, log=log)
        request.context = msgspec.Raw(_encode(context))
        return self._answerer.price(request)

    def explain(self, event: Event) -> dict[str, float]:
        """Each feature's share, largest first. They add up to the prediction, or its log-odds."""
        with self._answerer.lock:
            self._answerer.current()
            cells = self._answerer.decoder.decode(payloads := encode_json([event]))
            self._check(next(self.score_cells(cells))[0], 0, payloads)
            return self.explain_cells(cells, 0)

    def explain_cells(self, cells: Cells, event: int) -> dict[str, float]:
        state = self._answerer.current()
        featurizer, scaling = self._answerer.featurizer, state.scaling
        rows = featurizer.rows(cells, scaling, event, event + 1, labelled=False)
        link = Link.of(state.spec, scaling)
        namer, shares = Namer(featurizer, scaling), {"intercept": link.centre}
        features = (
            column[: rows.bounds[1]].tolist() for column in (rows.indices, rows.values, rows.groups)
        )
        for index, value, group in zip(*features, strict=True):
            name = namer.name(cells, event, group, index)
            share = link.spread * value * float(state.values[index])
            shares[name] = shares.get(name, 0.0) + share
        return dict(sorted(shares.items(), key=lambda item: -abs(item[1])))

    def score_cells(self, cells: Cells, labelled: bool = False) -> Iterator[tuple[Rows, Array]]:
        """Like `explain_cells`, this takes no lock."""
        state = self._answerer.current()
        scaling = state.scaling
        link = Link.of(state.spec, scaling)
        for rows in self._answerer.featurizer.all_rows(cells, scaling, labelled):
            yield rows, score(state.values, link, rows)[0]

    def _decode_table(self, table: "pa.Table") -> Iterator[Cells]:
        from streamgrad.files.arrow.columns import decode_columns, require_columns

        tree = self._answerer.featurizer.tree
        require_columns(table.schema, tree)
        for batch in table.to_batches():
            yield from decode_columns(batch, tree)

    def _check(self, rows: Rows, first: int, payloads: list[bytes]) -> None:
        if rows.status.any():
            row = int(np.flatnonzero(rows.status)[0])
            payload = payloads[first + row] if payloads else None
            cause = self._answerer.featurizer.explain_status(rows, row, payload)
            raise DataError(f"event {first + row}: {cause}")


class LiveModel(Model):
    """A model that a thread keeps current. Each call is answered from one version."""

    def __init__(self, follower: Follower, serve: Serve, seed: int | None = None) -> None:
        self._follower = follower
        self._answerer = Answerer(follower.versions, serve.explore, follower.decision_log, seed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def age_s(self) -> float:
        """How long ago the model was last known to be the newest."""
        return self._follower.age_s

    def outcome(self, id: str, position: int | None = None) -> None:
        """Report that a user took an offer, or chose the result at `position`."""
        self._answerer.outcome(_checked(OutcomeRequest, id=id, position=position))

    def close(self) -> None:
        """Stop following, and deliver what is still to be logged."""
        self._follower.close()


def _checked(kind: type[Asked], **values: Any) -> Asked:
    """By way of JSON, so that arguments meet the rules of an HTTP request."""
    try:
        return msgspec.json.decode(_encode(values), type=kind)
    except msgspec.ValidationError as error:
        raise explain_invalid(error) from None


def _is_pandas(events: Events) -> bool:
    return hasattr(events, "iterrows")


def _as_json(events: Any) -> list[bytes]:
    if _is_pandas(events):
        return encode_json(events.to_dict("records"))
    if hasattr(events, "__arrow_c_stream__"):
        import pyarrow as pa

        return encode_json(pa.table(events).to_pylist(maps_as_pydicts="lossy"))
    return encode_json(events)


def _as_table(events: Events) -> "pa.Table | None":
    """None for dicts, and for a pandas frame whose columns mix types."""
    if not (_is_pandas(events) or hasattr(events, "__arrow_c_stream__")):
        return None
    import pyarrow as pa

    try:
        table = pa.table(events)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    for at, column in enumerate(table.schema):  # Arrow cannot decode polars' categories as they are
        if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
            plain = pa.dictionary(column.type.index_type, pa.large_string())
            table = table.set_column(at, column.name, table.column(at).cast(plain))
    return table
