"""Each feature's share of one prediction."""

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.features.featurize import Featurizer
from streamgrad.features.naming import Namer
from streamgrad.features.row_kernel import ROOM
from streamgrad.features.rows import OFFSET, SPARE_FEATURES, Rows
from streamgrad.jit import Array
from streamgrad.learners.losses.link import SQUARED, Link
from streamgrad.learners.scoring import score
from streamgrad.model.state import ModelState

_ORDERS = 8  # in which features are added, each also backwards
_MOST_STAGES = 200  # of an order; past that, features come several at a time


def shares_of(
    model: ModelState, featurizer: Featurizer, cells: Cells, rows: Rows
) -> dict[str, float]:
    """Of the first event's total, largest first. For classes, that is the logarithm of the
    likeliest one's probability.
    """
    if model.classes == ():
        return {}
    rows, link, namer = rows.part(0, 1), model.link, Namer(featurizer, model.scaling)
    indices, values, groups = (column[: rows.bounds[1]] for column in rows[1:4])
    names, owners = np.unique(
        [
            namer.name(cells, 0, group, index)
            for index, group in zip(indices.tolist(), groups.tolist(), strict=True)
        ],
        return_inverse=True,
    )
    unit = model.loss.total_size(link)
    if model.family.is_additive and not model.classes:
        parts = np.bincount(owners, model.feature_weights[indices] * values)
    else:
        parts = _by_adding(model, rows, owners)
    parts[owners[0]] += 0.0 if model.classes else link.priors[0]
    shares = dict(zip(names.tolist(), (unit * parts).tolist(), strict=True))
    shares["intercept"] += link.centre
    if exposure := model.spec.label.exposure:
        shares[exposure] = shares.get(exposure, 0.0) + float(rows.numbers[0, OFFSET])
    return dict(sorted(shares.items(), key=lambda item: -abs(item[1])))


def _by_adding(model: ModelState, rows: Rows, owners: Array) -> Array:
    """What each adds to the total when they come one by one, on average: its Shapley value."""
    predictor, link, random = model.predictor, model.link, np.random.default_rng(0)
    unlinked = link if model.classes else Link(SQUARED, np.zeros(1))
    likeliest, count = score(predictor, link, rows)[:-1, 0].argmax(), owners.max() + 1
    others, parts = np.delete(np.arange(count), owners[0]), np.zeros(count)
    stages = min(len(others), _MOST_STAGES, max(ROOM // len(owners), 1))
    for order in [way for _ in range(_ORDERS) for way in _both_ways(random.permutation(others))]:
        arrivals = np.zeros(count, int)
        arrivals[order] = 1 + np.arange(len(order)) * stages // max(len(order), 1)
        totals = score(predictor, unlinked, _staged(rows, arrivals[owners], stages + 1))[likeliest]
        changes = np.diff(np.log(totals) if model.classes else totals, prepend=0)
        parts += (changes / np.bincount(arrivals))[arrivals] / (2 * _ORDERS)
    return parts


def _both_ways(order: Array) -> tuple[Array, Array]:
    return order, order[::-1]


def _staged(rows: Rows, arrivals: Array, stages: int) -> Rows:
    """A row for each stage, with the features that have arrived by then."""
    stage, feature = np.nonzero(arrivals <= np.arange(stages)[:, None])
    features = (np.pad(column[feature], (0, SPARE_FEATURES)) for column in rows[1:4])
    by_row = (np.repeat(column, stages, axis=0) for column in rows[4:])
    staged = Rows(np.searchsorted(stage, np.arange(stages + 1)), *features, *by_row)
    staged.numbers[:, OFFSET] = 0
    return staged
