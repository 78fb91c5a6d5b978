"""What the linear kernels work on."""

from typing import NamedTuple

from streamgrad.jit import Array
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.linear.history import History

DEFERRED, BATCHED, UNTUNED = range(3)  # what `Workspace.counts` counts


class Workspace(NamedTuple):
    """Arrays of records are flat float32."""

    block: WorkingBlock
    history: History
    counts: Array
    turnover: Array  # how many times over new values could have filled the hashed weights
    first_hashed: int
    totals: Array  # the tuning's totals,
    fit: Array  # its calibration,
    state: Array  # and its groups
    groups: Array
    rates: Array  # records of (rate, emphasis, limit, drain), by group
    slopes: Array  # of one row's weighted sum, in each group's log rate
    chances: Array  # of each class for one row, by the present weights and by the old
    deferred_indices: Array  # the steps of an unfinished mini-batch
    deferred_steps: Array
    # For each feature of one row:
    row_slots: Array  # its slot, and later what to add to that
    row_groups: Array  # its group's record of `rates`
    row_rates: Array  # (its own rate, its squares)
    row_slopes: Array
    row_kept: Array  # the turnover since its last use, and later the share of it that is kept
