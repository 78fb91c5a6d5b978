"""Chooses the events by which `status --why` judges a pipeline."""

from typing import Any

from streamgrad.consumers.reader import PipelineReader
from streamgrad.errors import DataError
from streamgrad.kafka.topic_stream import HeldEvents
from streamgrad.model.origins import config_in_force, require_config
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.training.online.diagnosis import FEWEST_EVENTS, diagnose, events_since_rise

_EARLIER_EVENTS, _RECENT_EVENTS = 60_000, 30_000


def explain_loss(reader: PipelineReader, model: ModelState, since_ms: int | None) -> dict[str, Any]:
    """Events from before the change, and then those from it on."""
    require_config(reader.config, model)
    config, cluster, head = config_in_force(reader.config, model), reader.cluster, model.head
    partitions = cluster.partitions(config.require_source().topics)
    firsts, frontier = cluster.first_offsets(partitions), head.frontier()
    spans = {p: range(firsts[p], max(frontier.get(p, 0), firsts[p])) for p in partitions}
    if (held := sum(map(len, spans.values()))) < FEWEST_EVENTS:
        raise DataError(f"--why needs {FEWEST_EVENTS:,} learned events that the topic still holds")
    # Some offsets hold no example.
    read = sum(map(head.total, ("learned", "rejected", "skipped")))
    offsets_an_event = min(read / max(head.total("learned"), 1), 5)

    def shared_out(events: float, partition: Partition) -> int:
        return round(events * offsets_an_event * len(spans[partition]) / held)

    if since_ms is None:
        ago = events_since_rise(model.costs.blocks()) or _RECENT_EVENTS
        ago = min(ago, round(held / offsets_an_event * (0.25 if ago == _RECENT_EVENTS else 0.8)))
        turns = {p: span.stop - shared_out(ago, p) for p, span in spans.items()}
    else:
        turns = {p: min(at, spans[p].stop) for p, at in cluster.offsets_at(spans, since_ms).items()}
    ranges = {
        p: range(
            max(turn - shared_out(_EARLIER_EVENTS, p), firsts[p]),
            min(turn + shared_out(_RECENT_EVENTS, p), spans[p].stop),
        )
        for p, turn in turns.items()
    }
    events = HeldEvents(config, cluster, ranges)
    earlier = sum(turns[p] - span.start for p, span in ranges.items()) / sum(
        map(len, ranges.values())
    )
    if not 0.05 < earlier < 0.997:
        raise DataError("--since leaves too few learned events before or after it")
    return diagnose(config, events, round(earlier * len(events.offsets)))
