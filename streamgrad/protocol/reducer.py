"""The reducer's decisions: which partials count, and the commit that follows from them."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.errors import ConfigError
from streamgrad.features.computed.lanes import lanes_of
from streamgrad.features.presence import joined_presence
from streamgrad.features.scaling import carried_scaling, merge_scaling, read_scaling
from streamgrad.features.spec import Spec
from streamgrad.learners.families import family_of
from streamgrad.learners.family import ByBlock, Family
from streamgrad.model.costs import renumbered
from streamgrad.model.merge import Merger
from streamgrad.model.parameters import pack
from streamgrad.model.records import (
    BlockPart,
    Commit,
    Costs,
    Head,
    Partial,
    Partition,
    Progress,
    size_of,
)
from streamgrad.model.state import ModelState
from streamgrad.model.windows import WINDOW_BLOCK, merged_windows, window_blocks
from streamgrad.protocol.pacing import is_split_by_label, next_pace

REFUSALS = ("other_model", "old_epoch", "other_topic", "not_at_frontier", "unsound")
_FORMER_TOPICS_KEPT = 4
_HEAD_BYTES, _PROGRESS_BYTES = 1400, 80  # roughly


class Proposal(NamedTuple):
    commit: Commit
    refusals: list[str]


def first_commit(
    spec: Spec,
    model_id: bytes,
    topic_ids: dict[str, str],
    starts: Mapping[Partition, int],
    time_ms: int = 0,
    seed: ModelState | None = None,
) -> Commit:
    """A new model: empty, or with what `seed` has learned of the features that it shares."""
    scaling = None if spec.scaling else read_scaling(None, spec)
    family = family_of(spec)
    entries: ByBlock = {}
    tuning = family.first_tuning()
    if seed and seed.head.scaling is not None:
        old = (
            replace(seed.spec, family=spec.family)
            if seed.spec.family in family.grows_from
            else seed.spec
        )
        if found := [text for text in spec.differences(old) if text.startswith("model.")]:
            raise ConfigError(
                f"model.start_from needs the old model's settings: {'; '.join(found)}"
            )
        # Or some weights would be lost, and others be met by chance.
        spec = replace(spec, as_stored=seed.spec.as_stored, fine_values=seed.spec.fine_values)
        scaling, family = carried_scaling(seed.spec, seed.scaling, spec), family_of(spec)
        entries, tuning = family.carry_over(
            seed.family,
            seed.parameters.entries(block.name for block in seed.family.blocks),
            seed.tuning,
        )
    head = Head(
        model_id=model_id,
        commit_id=model_id,
        time_ms=time_ms,
        topic_ids=topic_ids,
        progress=tuple(Progress(*partition, offset) for partition, offset in starts.items()),
        scaling=None if scaling is None else scaling.tobytes(),
        class_names=seed.head.class_names if seed else {},
        tuning=tuning.tobytes(),
    )
    return Commit(
        parent_id=None, head=head, spec=spec.to_json(), blocks=pack(family.blocks, entries)
    )


def continuing(commit: Commit, seed: ModelState) -> Commit:
    """A first commit that starts no earlier than where `seed` had got to in the same topics."""
    head = commit.head
    reached = {
        known.key: known
        for known in seed.head.progress
        if seed.head.topic_ids.get(known.topic) == head.topic_ids.get(known.topic)
    }
    progress = list(head.progress)
    for at, start in enumerate(progress):
        if known := reached.get(start.key):
            offset = max(start.next_offset, known.next_offset)
            progress[at] = Progress(*start.key, offset, inherited=known.learned + known.inherited)
    spec, blocks = msgspec.json.decode(commit.spec or "", type=Spec), commit.blocks
    if reached and spec.windows and seed.spec.counts_as(spec):
        blocks += pack(window_blocks(spec), seed.parameters.entries([WINDOW_BLOCK]))
    return replace(commit, head=replace(head, progress=tuple(progress)), blocks=blocks)


def refusal(head: Head, partial: Partial) -> str | None:
    """Why a partial must change nothing, if so."""
    if partial.model_id != head.model_id:
        return "other_model"
    if partial.epoch != head.epoch:
        return "old_epoch"
    frontier = head.frontier()
    for span in partial.spans:
        if partial.topic_ids.get(span.end.topic, "") != head.topic_ids.get(span.end.topic):
            return "other_topic"
        if span.start != frontier.get(span.end.key, 0):
            return "not_at_frontier"
    return None


def with_topics(head: Head, topic_ids: Mapping[str, str]) -> Head:
    """A topic that was made anew is read from its start. Its counts stay.

    A broker that lags may tell of the old topic again, so each id keeps its own frontier.
    """
    for topic, new_id in topic_ids.items():
        if (old_id := head.topic_ids.get(topic)) == new_id:
            continue
        former = dict(head.former_frontiers)
        offsets = {known.key: known.next_offset for known in former.pop(new_id, ())}
        if old_id is not None:
            former[old_id] = tuple(known for known in head.progress if known.topic == topic)
        progress = tuple(
            replace(known, next_offset=offsets.get(known.key, 0)) if known.topic == topic else known
            for known in head.progress
        )
        head = replace(
            head,
            topic_ids=head.topic_ids | {topic: new_id},
            former_frontiers=dict(list(former.items())[-_FORMER_TOPICS_KEPT:]),
            progress=progress,
        )
    return head


def child_of(head: Head, blocks: Sequence[BlockPart], costs: Sequence[Costs] = ()) -> Head:
    """The next version's head, for a commit that carries these rows and costs."""
    size_bytes = size_of(blocks) + sum(len(part.blocks) + len(part.recent) for part in costs)
    size_bytes += (
        _HEAD_BYTES + len(head.tuning) + len(head.presence) + _PROGRESS_BYTES * len(head.progress)
    )
    version = head.version + 1
    return replace(
        head, version=version, good_version=version, commit_bytes=head.commit_bytes + size_bytes
    )


class Reducer:
    def __init__(self, config: Config) -> None:
        self._merger = Merger(averages=config.model.merge == "mean")
        self._alone_rate = config.sync.alone_rate

    def propose(self, model: ModelState, head: Head, partials: Sequence[Partial]) -> Proposal:
        """The child of `model` that is `head` with these partials absorbed. Changes nothing."""
        refusals, costs, parameters = [], [], model.parameters
        is_ours = [(p.model_id, p.epoch) == (head.model_id, head.epoch) for p in partials]
        changes = [
            parameters.unpack(p.blocks if ours else ())
            for p, ours in zip(partials, is_ours, strict=True)
        ]
        windows, counted = [rows.pop(WINDOW_BLOCK, None) for rows in changes], []
        self._merger.begin(parameters, changes)
        for partial, rows, window_rows in zip(partials, changes, windows, strict=True):
            reason = refusal(head, partial)
            if reason or not self._merger.add(rows, partial.share):
                refusals.append(reason or "unsound")
                continue
            head, numbers = _absorb(head, partial, model.family)
            costs.append(renumbered(partial.costs, numbers))
            counted += [] if window_rows is None else [window_rows]
        entries = dict(self._merger.entries())
        if counted:
            lanes = lanes_of(model.spec).lanes
            entries[WINDOW_BLOCK] = merged_windows(model.blocks[-1], model.windows, lanes, counted)
        blocks = pack(model.blocks, entries)
        head = replace(
            child_of(head, blocks, costs),
            is_split_by_label=is_split_by_label(head),
            pace=next_pace(head, self._alone_rate),
        )
        commit = Commit(
            parent_id=model.head.commit_id, head=head, costs=tuple(costs), blocks=blocks
        )
        return Proposal(commit, refusals)


def _absorb(head: Head, partial: Partial, family: Family) -> tuple[Head, list[int]]:
    """The head after a partial, and where each of its partitions is in the head's progress."""
    progress = {known.key: known for known in head.progress}
    for end in (span.end for span in partial.spans):
        before = progress.get(end.key, Progress(end.topic, end.partition))
        counts = ("learned", "rejected", "skipped", "lost", "inherited")
        sums = {name: getattr(before, name) + getattr(end, name) for name in counts}
        labels = tuple(map(operator.add, before.labels, end.labels))
        progress[end.key] = replace(end, **sums, labels=labels)
    scaling, spec, tuning = head.scaling, family.spec, partial.tuning_after
    if head.tuning != partial.tuning_before:
        tunings = head.tuning, partial.tuning_before, partial.tuning_after
        tuning = family.merge_tuning(*map(np.frombuffer, tunings)).tobytes()
    if partial.scaling is not None:
        proposed = read_scaling(partial.scaling, spec)
        scaling = merge_scaling(read_scaling(scaling, spec), proposed).tobytes()
    if partial.rescaling is not None:
        anew = read_scaling(partial.rescaling, spec)
        scaling = merge_scaling(anew, read_scaling(scaling, spec)).tobytes()
    absorbed = replace(
        head,
        # Other workers' warm-ups were learned with other scalings.
        epoch=head.epoch + partial.warm_up,
        progress=tuple(progress.values()),
        rejects=dict(Counter(head.rejects) + Counter(partial.rejects)),
        scaling=scaling,
        class_names=partial.class_names | head.class_names,
        tuning=tuning,
        presence=joined_presence(head.presence, partial.presence),
    )
    positions = {key: position for position, key in enumerate(progress)}
    return absorbed, [positions[span.end.key] for span in partial.spans]
