"""Merging partitions by time."""

from random import Random

import numpy as np
import pytest

from streamgrad.files.dumps.messages import Messages, in_time_order


@pytest.mark.parametrize("seed", range(10))
def test_partitions_merge_by_time_however_they_are_cut_into_blocks(seed):
    random, expected, partitions = Random(seed), [], []
    for number in range(4):
        count = random.randint(1, 200)
        stamps = np.cumsum([random.choice([0, 0, 1, 5, -2]) for _ in range(count)]) + 1000
        clock = np.maximum.accumulate(stamps).tolist()
        expected += [(clock[offset], offset, number) for offset in range(count)]
        whole = Messages.of(
            [0] * count, [number] * count, range(count), stamps, *[[None] * count] * 3
        )
        cuts = sorted({0, count, *(random.randrange(count) for _ in range(9))})
        partitions.append(map(whole.take, map(slice, cuts, cuts[1:])))
    merged = Messages.join(in_time_order(partitions))
    found = zip(merged.offsets.tolist(), merged.partitions.tolist(), strict=True)
    assert list(found) == [(offset, number) for _, offset, number in sorted(expected)]
