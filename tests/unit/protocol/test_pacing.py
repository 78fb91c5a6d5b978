"""Workers in a backlog wait for each other, but not for long."""

from types import SimpleNamespace

import pytest

from streamgrad.model.records import Head, Partition, Progress
from streamgrad.protocol.pacing import Pacer, is_split_by_label
from streamgrad.protocol.ports import NO_HORIZON

OURS, THEIRS = Partition("t", 0), Partition("t", 1)


def head_at(their_offset, their_ms, labels=((0.0,) * 3,) * 2):
    progress = (
        Progress(*OURS, 5000, labels=labels[0], reached_ms=9000.0, stride_ms=100.0),
        Progress(*THEIRS, their_offset, labels=labels[1], reached_ms=their_ms, stride_ms=50.0),
    )
    return Head(model_id=b"", commit_id=b"", tuning=b"", progress=progress)


def pacer_with(end):
    return Pacer(SimpleNamespace(end_offsets=lambda partitions: dict.fromkeys(partitions, end)))


def test_a_worker_waits_for_a_backlog_only_while_that_moves():
    pacer = pacer_with(100_000)
    assert pacer.horizon(head_at(10, 2000.0), {OURS}, 0.0) == (2200.0, 0)
    assert pacer.horizon(head_at(20, 3000.0), {OURS}, 3.0) == (3200.0, 0)
    assert pacer.horizon(head_at(20, 3000.0), {OURS}, 8.0) == NO_HORIZON


def test_nobody_waits_for_a_partition_that_is_up_to_date_and_the_last_always_moves():
    assert pacer_with(15).horizon(head_at(10, 2000.0), {OURS}, 0.0) == NO_HORIZON
    assert pacer_with(100_000).horizon(head_at(10, 9e15), {OURS}, 0.0).at_least == 1


@pytest.mark.parametrize(("positives", "is_split"), [((0, 1000), True), ((250, 400), False)])
def test_partitions_that_tell_the_label_are_noticed(positives, is_split):
    labels = [(1000.0, float(count), float(count)) for count in positives]
    assert is_split_by_label(head_at(0, 0.0, labels)) == is_split
