"""Finds pairs of fields whose combinations explain what the linear model leaves unexplained.

Each combination's effect is estimated on the older half of some recent events, and judged on the
newer half. So a pair counts only if its effects last.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from streamgrad.jit import Array, inlined, kernel, signed, unsigned
from streamgrad.learners.network.memory import (
    REMEMBERED_EVENTS,
    Memory,
    event_at,
    places_of,
)
from streamgrad.learners.network.pairs import PAIRABLE, note_token, pair_hash

MOST_EVENTS = 1 << 15
_MOST_GROUPS = 64
_MOST_WORK = 12_000_000  # events times pairs
_CELLS = 1 << 16
_PRIOR_EVENTS = 3.0
_DEVIATIONS = 4.0
_LEAST_STRENGTH = 0.001
_FINALISTS, _MOST_NEW = 24, 4


def find_pairs(
    memory: Memory, kinds: Sequence[str], known: Array
) -> Iterator[tuple[int, int, float]]:
    """Each pair's groups, and the share of the squared errors that it would have explained."""
    groups = np.flatnonzero(np.isin(kinds, PAIRABLE))[:_MOST_GROUPS].tolist()
    taken = {tuple(pair) for pair in known[:, :2].astype(int).tolist()}
    candidates = [
        (a, b)
        for a, b in combinations(groups, 2)
        if (a, b) not in taken and (b, kinds[a]) != (a + 1, "knots" if kinds[b] == "value" else "")
    ]
    if not candidates:
        return
    numbers = np.array(memory.held[-min(MOST_EVENTS, _MOST_WORK // len(candidates)) :])
    tokens, events = (
        np.zeros((groups[-1] + 1, len(numbers)), np.uint32),
        memory.events[numbers % REMEMBERED_EVENTS],
    )
    _fill_tokens(memory, numbers, np.isin(np.arange(len(kinds)), groups), tokens)
    slopes, curvatures = events["slope"].copy(), events["curvature"] + np.float32(1e-9)
    sample = (
        slopes,
        curvatures,
        _PRIOR_EVENTS * float(curvatures.mean()),
        np.zeros((_CELLS, 4), np.float32),
    )
    for group in groups:  # a field that is behind by itself must not flatter all of its pairs
        _explain(tokens[group], tokens[group], *sample)
    whole = float((slopes**2).sum() / curvatures.mean()) + 1e-30
    for _ in range(_MOST_NEW):
        gains = (
            np.array(
                [_gain(whole / len(numbers), tokens[a], tokens[b], *sample) for a, b in candidates]
            )
            / whole
        )
        best, *others = np.argsort(-gains, kind="stable")[:_FINALISTS].tolist()
        if gains[best] < _LEAST_STRENGTH:
            return
        (a, b), candidates = candidates[best], [candidates[other] for other in others]
        yield a, b, min(float(gains[best]), 1.0)
        if not candidates:
            return
        _explain(tokens[a], tokens[b], *sample)


@kernel
def _fill_tokens(memory: Memory, numbers: Array, is_wanted: Array, tokens: Array) -> None:
    for place, number in enumerate(numbers):
        for at in places_of(event_at(memory, number)):
            feature = memory.features[at]
            if is_wanted[feature["group"]]:
                note_token(tokens[:, place], feature["index"], feature["group"], feature["value"])


@inlined
def _cell_of(firsts: Array, seconds: Array, event: int) -> int:
    name = pair_hash(signed(firsts[event]), signed(seconds[event]))
    return unsigned(name & (_CELLS - 1))


@inlined
def _sum_halves(
    firsts: Array, seconds: Array, slopes: Array, curvatures: Array, cells: Array
) -> None:
    for event in range(unsigned(len(slopes))):
        cell, side = cells[_cell_of(firsts, seconds, event)], 2 * (2 * signed(event) >= len(slopes))
        is_there = np.float32((firsts[event] > 0) & (seconds[event] > 0))
        cell[side] += slopes[event] * is_there
        cell[side + 1] += curvatures[event] * is_there


@kernel
def _gain(
    dispersion: float,
    firsts: Array,
    seconds: Array,
    slopes: Array,
    curvatures: Array,
    prior: float,
    cells: Array,
) -> float:
    """Twice the fall in the cost; or 0, if chance could explain that. It leaves `cells` zero."""
    _sum_halves(firsts, seconds, slopes, curvatures, cells)
    agreement = noise = size = 0.0
    for event in range(unsigned(len(slopes))):
        cell = cells[_cell_of(firsts, seconds, event)]
        effect = cell[0] / (cell[1] + np.float32(prior))
        agreement += effect * cell[2]
        noise += (effect * cell[2]) ** 2
        size += effect * effect * cell[3]
        cell[0] = cell[1] = cell[2] = cell[3] = 0
    # Where a few combinations have strong effects, the measured noise is mostly those.
    noise = min(noise, size * dispersion * 4)
    return 2 * agreement**2 / size if agreement > _DEVIATIONS * math.sqrt(noise) else 0.0


@kernel
def _explain(
    firsts: Array, seconds: Array, slopes: Array, curvatures: Array, prior: float, cells: Array
) -> None:
    """Take each combination's effect out of the slopes."""
    _sum_halves(firsts, seconds, slopes, curvatures, cells)
    for event in range(unsigned(len(slopes))):
        cell = cells[_cell_of(firsts, seconds, event)]
        slopes[event] -= curvatures[event] * (cell[0] + cell[2]) / (cell[1] + cell[3] + prior)
    for cell in cells:
        cell[0] = cell[1] = cell[2] = cell[3] = 0
