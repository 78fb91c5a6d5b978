"""What `score` writes for a batch of events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamgrad.errors import ConfigError, listed
from streamgrad.events import reasons
from streamgrad.events.kept import MAX_KEPT, also_asking, split_kept
from streamgrad.events.request import FieldRequest
from streamgrad.features.featurize import Featurizer
from streamgrad.features.spec import Spec
from streamgrad.features.stages import Stages
from streamgrad.learners.scoring import as_answers, predict
from streamgrad.model.records import Partition, Reject
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Batch
from streamgrad.protocol.worker import reject_of

_OWN_KEYS = ("prediction", "version", "topic", "partition", "offset")


class Scored(NamedTuple):
    events: list[int]  # those of the batch that have a value
    values: list[bytes]
    rejects: list[Reject]


class Predictions:
    def __init__(self, kept: Sequence[str]) -> None:
        if len(kept) > MAX_KEPT or set(kept) & set(_OWN_KEYS):
            raise ConfigError(
                f"--keep takes up to {MAX_KEPT} fields, other than {listed(_OWN_KEYS)}"
            )
        self._kept = kept = list(dict.fromkeys(kept))
        names = {f"kept{number}": name for number, name in enumerate(kept)}
        self._record = msgspec.defstruct("Prediction", [*_OWN_KEYS, *names], rename=names, gc=False)
        self._featurizer: Featurizer | None = None
        self._windows: Any = None

    def request(self, spec: Spec) -> FieldRequest:
        return also_asking(spec.request(labelled=False), self._kept)

    def of(self, model: ModelState, batch: Batch, assignment: Sequence[Partition]) -> Scored:
        spec = model.spec
        if (
            self._featurizer is None
            or self._featurizer.spec is not spec
            or self._windows is not model.windows
        ):
            self._featurizer, self._windows = Featurizer(spec), model.windows
            self._stages = Stages(spec, False, windows=model.windows)
        cells, kept = split_kept(batch.cells, spec.decoded_fields, self._kept)
        cells, predictor, link = self._stages.apply(cells), model.predictor, model.link
        answers: list[Any] = []
        statuses, rejects = [], []
        for rows in self._featurizer.all_rows(cells, model.scaling, labelled=False):
            said = predict(predictor, link, rows)
            is_lost = ~np.isfinite(said.reshape(len(said), -1)).all(axis=1) & (
                rows.status == reasons.OK
            )
            rows.status[is_lost] = reasons.NOT_FINITE
            for row in np.flatnonzero(
                ~np.isin(rows.status, (reasons.OK, reasons.SKIPPED))
            ).tolist():
                event = len(answers) + row
                payload = batch.payloads[event] or b""
                message = self._featurizer.explain_status(rows, row, payload)
                place = assignment[batch.owners[event]], int(batch.offsets[event])
                rejects.append(reject_of(*place, rows.status[row], message, payload))
            answers += as_answers(said, model.classes)
            statuses.append(rows.status)
        numbers = np.array([partition.number for partition in assignment])[batch.owners].tolist()
        same = [model.head.version] * len(batch), [assignment[0].topic] * len(batch)
        records = list(map(self._record, answers, *same, numbers, batch.offsets.tolist(), *kept))
        events = np.flatnonzero(np.concatenate(statuses) == reasons.OK).tolist()
        chosen = records if len(events) == len(records) else [records[at] for at in events]
        return Scored(
            events, msgspec.json.Encoder().encode_lines(chosen).split(b"\n")[:-1], rejects
        )
