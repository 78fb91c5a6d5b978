"""The costs that a worker reports of its events, besides those that its learner gives."""

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rows import Rows
from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Outcomes
from streamgrad.learners.losses.link import MULTICLASS, Link
from streamgrad.learners.scoring import score, take_logged
from streamgrad.model.costs import Scores
from streamgrad.model.state import ModelState
from streamgrad.protocol.warm_up import BatchRange

_CONSTANT_EVENTS = 2000  # the latest, which a constant is fitted to


class Costing:
    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._latest = Outcomes.joined([])
        self._trusted: tuple[ModelState, Featurizer] | None = None

    @property
    def trusted(self) -> ModelState | None:
        """A version to score every event with too, for as long as the guard asks for that."""
        return self._trusted and self._trusted[0]

    @trusted.setter
    def trusted(self, model: ModelState | None) -> None:
        self._trusted = (model, Featurizer(model.spec)) if model else None

    def scores(
        self, held: BatchRange, rows: Rows, link: Link, tables: Array, published_costs: Array
    ) -> Scores:
        (batch, start, stop), (fresh, served) = held, tables
        rival_costs = served[-1].copy()
        if batch.logged is not None:
            take_logged(link, batch.logged[start:stop].copy(), rows.labels, served)
        return Scores(
            owners=batch.owners[start:stop],
            status=rows.status,
            labels=rows.labels if link.loss != MULTICLASS else (rows.labels == 0) * 1.0,
            weights=rows.weights,
            predictions=fresh[0],
            costs=fresh[-1],
            served_predictions=served[0],
            served_costs=served[-1],
            published_costs=published_costs,
            trusted_costs=self._trusted_costs(held),
            rival_costs=rival_costs,
            constant_costs=self._constant_costs(rows, link),
            tables=tables,
        )

    def _trusted_costs(self, held: BatchRange) -> Array:
        costs = np.full(held.stop - held.start, np.nan)
        batch, start, stop = held
        while self._trusted and start < stop:
            model, featurizer = self._trusted  # its scaling may be another
            rows = featurizer.rows(batch.cells, model.scaling, start, stop, labelled=True)
            own = costs[start - held.start :][: len(rows.status)]
            own[:] = score(model.predictor, model.link, rows)[-1]
            start += len(rows.status)
        return costs

    def _constant_costs(self, rows: Rows, link: Link) -> Array:
        costs, loss = np.zeros(len(rows.status)), self._loss
        if not loss.goes_by_moments and (new := Outcomes.of_rows(rows)).weights.any():
            earlier = Outcomes(*(column[-_CONSTANT_EVENTS:] for column in self._latest))
            self._latest = Outcomes.joined([earlier, new])
            found = loss.costs(loss.constant(self._latest, link), link)
            costs[rows.status == OK] = found[len(earlier.labels) :]
        return costs
