"""Several workers in one process, each with a learner of its own, as on Kafka.

`train --workers` has one learner take all turns, so there a network rehearses all workers' events.
"""

import numpy as np

from streamgrad.events.spool import select
from streamgrad.features.spec import Spec
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Batch
from streamgrad.protocol.reducer import Reducer, first_commit
from streamgrad.protocol.warm_up import WARM_UP_EVENTS
from streamgrad.protocol.worker import Worker, events_a_partial

_TOPIC_IDS = {"rows": ""}
_MOST_EVENTS = 20_000  # a partial


def learn_on_workers(config, cells, count):
    partitions = [Partition("rows", number) for number in range(count)]
    founding = first_commit(Spec.of(config), bytes(16), _TOPIC_IDS, dict.fromkeys(partitions, 0))
    model, reducer = ModelState.founded_by(founding), Reducer(config)
    workers, done = [Worker(config, model) for _ in partitions], 0
    for worker, partition in zip(workers, partitions, strict=True):
        worker.start({partition: 0}, count)
    while done < len(cells.status):
        partials, is_new = [], model.head.scaling is None
        for worker in workers[: 1 if is_new else count]:
            size = WARM_UP_EVENTS if is_new else min(events_a_partial(done, count), _MOST_EVENTS)
            rows = np.arange(done, min(done + size, len(cells.status)))
            offsets = sum(worker.work.starts.values()) + np.arange(len(rows))
            done += worker.learn(
                Batch(select(cells, rows), np.zeros(len(rows), np.int32), offsets), 0
            )
            partials += [worker.cut(_TOPIC_IDS).partial] if worker.has_work else []
        commit, refusals = reducer.propose(model, model.head, partials)
        assert not refusals, refusals
        model.apply(commit)
        for worker in workers:
            worker.follow(model, commit.blocks)
    return model
