"""Merging partitions by their events' times."""

import itertools
from random import Random

import numpy as np
import pytest

from streamgrad.events.time_order import in_time_order


def merged(times_by_partition, cuts_of=lambda count: range(0, count, 50), most_held=1000):
    """Rows of (partition, offset)."""

    def blocks(number, times):
        for start, stop in itertools.pairwise([*cuts_of(len(times)), len(times)]):
            columns = np.full(stop - start, number), np.arange(start, stop)
            yield np.array(times[start:stop], float), columns

    runs = in_time_order(itertools.starmap(blocks, enumerate(times_by_partition)), most_held)
    return np.hstack([run.columns for run in runs]).T


@pytest.mark.parametrize("seed", range(10))
def test_partitions_merge_by_time_however_they_are_cut_into_blocks(seed):
    random = Random(seed)
    times = [
        np.cumsum([random.choice([0, 0, 1, 5]) for _ in range(random.randint(1, 200))])
        for _ in range(4)
    ]
    found = merged(times, lambda count: sorted({0, *(random.randrange(count) for _ in range(9))}))
    assert [times[number][offset] for number, offset in found] == sorted(np.hstack(times))
    for number, own in enumerate(times):
        assert found[found[:, 0] == number, 1].tolist() == list(range(len(own)))


@pytest.mark.parametrize("wild", [1e15, -1e15, 0, np.nan, 1e300])
@pytest.mark.parametrize("at", [10, 49, 50, 120])
def test_a_wild_time_moves_no_other_event_far(wild, at):
    evens, odds = 1000.0 + np.arange(0, 600, 2), 1000.0 + np.arange(1, 600, 2)
    evens[at] = wild
    numbers, offsets = merged([evens, odds]).T
    assert np.abs(2 * offsets + numbers - np.arange(600)).max() <= 6


def test_events_of_one_time_are_spread_evenly():
    numbers = merged([[5] * 900, [5] * 100])[:, 0]
    assert set(numbers.reshape(-1, 50).sum(axis=1)) == {5}
