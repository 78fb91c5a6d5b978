"""One worker and a reducer with its guard, in this process."""

import numpy as np
from msgspec.structs import replace

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.events.spool import select
from streamgrad.features.spec import Spec
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.protocol.guard import judged, version_on_trial, version_to_restore
from streamgrad.protocol.ports import Batch
from streamgrad.protocol.reducer import Reducer, first_commit
from streamgrad.protocol.rollback import restoring
from streamgrad.protocol.worker import Worker


class Guarded:
    """Syncs every so many events."""

    def __init__(self, config, events_a_commit=500):
        rows, self._topic_ids = Partition("rows", 0), {"rows": ""}
        self.model = ModelState.founded_by(first_commit(Spec.of(config), b"", self._topic_ids, {}))
        self._worker, self._reducer = Worker(config, self.model), Reducer(config)
        self._worker.start({rows: 0}, 1)
        self._size, self._offset = events_a_commit, 0
        self._trusted = None  # the guard's version, once the model has left it
        self.learned_by_version = [0]

    def learn(self, events):
        """Give the guard's reason, or None, after each commit."""
        return self.learn_cells(JsonDecoder(self.model.spec.tree()).decode(encode_json(events)))

    def learn_cells(self, cells):
        reasons, count = [], len(cells.status)
        for first in range(0, count, self._size):
            chosen = np.arange(first, min(first + self._size, count))
            owners, offsets = np.zeros(len(chosen), np.int32), self._offset + chosen
            batch, at = Batch(select(cells, chosen), owners, offsets), 0
            while at < len(batch):
                at = self._worker.learn(batch, at)
                if self._worker.is_full or not self._worker.is_warming_up:
                    reasons.append(self._commit())
        self._offset += count
        return reasons

    @property
    def served_events(self):
        return self.learned_by_version[self.model.head.good_version]

    def _commit(self):
        cut, model = self._worker.cut(self._topic_ids), self.model
        commit, _ = self._reducer.propose(model, model.head, [cut.partial])
        head = judged(commit, model, True)
        if version_to_restore(head) is not None:
            commit = restoring(model, replace(head, version=model.head.version), self._trusted)
            head = commit.head
        if head.guard.trusted_version == model.head.version:
            self._trusted = ModelState.from_snapshot(model.snapshot())
        model.apply(replace(commit, head=head))
        self._worker.follow(model, None if commit.replaces else commit.blocks)
        if (
            wanted := None if version_on_trial(head) is None else self._trusted
        ) is not self._worker.costing.trusted:
            self._worker.costing.trusted = wanted
        self.learned_by_version.append(head.total("learned"))
        return head.held_reason
