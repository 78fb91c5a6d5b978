"""Derived fields and windows that a sample shows to be worth having."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamgrad.autoconfig.infer import Inferred
from streamgrad.autoconfig.survey import leaves, survey
from streamgrad.config import Config, Window
from streamgrad.errors import DataError, listed
from streamgrad.events.values.columns import numbers_in
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.files.in_memory import DictStream
from streamgrad.jit import Array
from streamgrad.model.costs import Scores
from streamgrad.training.online.rounds import Rounds

_FEWEST_EVENTS, _MOST_EVENTS = 500, 10_000
_MOST_TRIALS = 6  # of each kind
_FEWEST_IDS = 50
_SPANS = {"1m": 60, "10m": 600, "1h": 3600, "1d": 86_400, "7d": 604_800}
_STANDARD_ERRORS = 3
# Of the cost. A window must earn more, since it needs a running pipeline to stay true.
_DERIVED_GAIN, _WINDOW_GAIN = 0.01, 0.04


class _Proposal(NamedTuple):
    derived: dict[str, str]
    windows: dict[str, Window]


def with_proposals(
    inferred: Inferred, events: Sequence[Mapping[str, Any]], windows: bool
) -> Inferred:
    """Each is tried on a linear model, and judged by its served cost on the sample."""
    events, counts_ids = events[:_MOST_EVENTS], windows and inferred.label.time is not None
    if len(events) < _FEWEST_EVENTS or not (counts_ids or len(inferred.features.time) > 1):
        return inferred
    stream, found = DictStream(events), {leaf.path: leaf for leaf in leaves(survey(events))}
    single = {path: leaf.node.counts for path, leaf in found.items() if not leaf.repeated}
    proposals = list(islice(_differences(inferred, single), _MOST_TRIALS))
    if counts_ids:
        proposals += islice(_counts_by_id(inferred, single, stream), _MOST_TRIALS)
    costs = _served_costs(inferred, stream) if proposals else None
    for proposal in proposals:
        names = [*proposal.derived, *proposal.windows]
        if costs is None or not {*found, *inferred.derived, *inferred.windows}.isdisjoint(names):
            continue
        tried = _with(inferred, proposal)
        if (new_costs := _served_costs(tried, stream)) is None:
            continue
        if (gain := _sure_gain(costs, new_costs)) >= (
            _WINDOW_GAIN if proposal.windows else _DERIVED_GAIN
        ):
            note = f"Computed {listed(names)}, which lowered the sample's cost by {gain:.0%}."
            inferred = dataclasses.replace(tried, feature_notes=(*tried.feature_notes, note))
            costs = new_costs
    return inferred


def _differences(inferred: Inferred, single: Mapping[str, Counter[Any]]) -> Iterator[_Proposal]:
    times = [path for path in inferred.features.time if path in single and "`" not in path]
    for pair in combinations(sorted(times, key=lambda path: path != inferred.label.time), 2):
        later, earlier = (
            path if re.fullmatch(r"[a-z]\w{3,}", path) else f"`{path}`" for path in pair
        )
        span = f"({later} - {earlier})"
        # Spans matter by their order of size, and the logarithm keeps their sign.
        expression = f"log(1 + max({span}, 0) / 1m) - log(1 - min({span}, 0) / 1m)"
        yield _Proposal({_name(pair[0], "after", pair[1]): expression}, {})


def _counts_by_id(
    inferred: Inferred, single: Mapping[str, Counter[Any]], stream: DictStream
) -> Iterator[_Proposal]:
    spec = Spec.of(_config(inferred))
    field = spec.fields.index(spec.window_time)
    parts = [
        numbers_in(spec.readings(), part.cells, field, True) for part in stream.read(spec.request())
    ]
    first_ms, last_ms = np.nanpercentile(np.concatenate(parts), [1, 99])
    spans = [name for name, seconds in _SPANS.items() if 2000 * seconds <= last_ms - first_ms]
    ids = [
        path for path in inferred.features.categorical if len(single.get(path, ())) >= _FEWEST_IDS
    ]
    for path in sorted(ids, key=lambda path: -len(single[path])):
        counts = {_name(path, span): Window(by=path, over=span) for span in spans[-3::2] or ["1m"]}
        yield _Proposal({}, counts | {_name(path, "idle"): Window(by=path, since_last=True)})


def _name(*parts: str) -> str:
    return re.sub(r"\W+", "_", "_".join(parts))


def _with(inferred: Inferred, proposal: _Proposal) -> Inferred:
    numeric = (*inferred.features.numeric, *proposal.derived, *proposal.windows)
    return dataclasses.replace(
        inferred,
        derived=inferred.derived | proposal.derived,
        windows=inferred.windows | proposal.windows,
        features=replace(inferred.features, numeric=numeric),
    )


def _config(inferred: Inferred) -> Config:
    return Config(
        label=inferred.label,
        derived=inferred.derived,
        windows=inferred.windows,
        features=inferred.features,
        model=replace(inferred.model, family="linear", bits=17, window_keys=20 * _MOST_EVENTS),
    )


def _served_costs(inferred: Inferred, stream: DictStream) -> Array | None:
    scores: list[Scores] = []
    rounds = Rounds(_config(inferred), 1, on_scores=scores.append)
    try:
        for events in staged(stream, rounds.model.spec, labelled=True):
            rounds.learn(events)
        rounds.finish()
    except DataError:
        return None
    return np.concatenate([part.served_costs for part in scores])


def _sure_gain(before: Array, after: Array) -> float:
    """As a share of the cost once the model has begun to learn; 0 if chance explains it."""
    is_scored = np.isfinite(before + after) & (np.arange(len(before)) >= len(before) // 4)
    gains = (before - after)[is_scored]
    if len(gains) < 2 or gains.mean() <= _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5:
        return 0.0
    return float(gains.sum() / before[is_scored].sum())
