"""Which snapshots are kept."""

import pytest
from msgspec.structs import replace

from streamgrad.config import Sync
from streamgrad.model.records import Guard, Head, KeptSnapshot
from streamgrad.protocol.snapshots import kept_after


@pytest.mark.parametrize("every_s", [30, 600])
def test_kept_versions_are_few_and_reach_from_now_to_a_day_ago(every_s):
    head, sync = Head(model_id=b"", commit_id=b"", tuning=b""), Sync()
    unused = dict.fromkeys(KeptSnapshot.__struct_fields__, 0)
    for version in range(1, 4 * 86_400 // every_s):
        snapshot = KeptSnapshot(
            **unused | {"version": version, "time_ms": 1000 * every_s * version}
        )
        head = replace(head, guard=Guard(trusted_version=version))
        head = replace(head, snapshots=kept_after(head, [snapshot], sync))
        ages_s = [every_s * (version - kept.version) for kept in head.snapshots]
        assert len(ages_s) <= sync.snapshots_kept
        if version * every_s > 86_400 + every_s:
            assert 86_400 <= ages_s[0] < 3 * 86_400
            # Whatever began an hour ago can be undone at the loss of less than a day.
            assert any(600 <= age_s <= 86_400 for age_s in ages_s)
    assert ages_s[-2] <= 20 * every_s
