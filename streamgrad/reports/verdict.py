"""Says in words where the cost curve is going."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss
from streamgrad.model.costs import BLOCK_EVENTS, Sums

State = Literal["improving", "converged", "noisy", "diverging", "no_better", "one_class"]
STATES: tuple[State, ...] = get_args(State)
NO_GAIN = 0.001  # a share of a constant's cost

_MAX_WINDOW_BLOCKS = 100
_FLAT = 0.01  # a change in cost below this share is no trend
_SHARP = 0.05  # a standard error above half of this share could hide a trend
_FAR_WORSE = 1.1  # than the constant baseline


class Verdict(NamedTuple):
    state: State
    sentence: str


def has_one_class(sums: Sums, loss: Loss) -> bool:
    return loss.is_binary and sums.weight > 0 and sums.baseline_cost(loss) == 0


def absence_as_class(label: str, unlabelled: int) -> str:
    return (
        f'the label "{label}" has one value, and {unlabelled:,} events have none. If that means '
        f"false, use --label '{label} != null', or positive_if = \"!= null\" under [label]"
    )


def judge_curve(blocks: Array, loss: Loss) -> Verdict:
    """Compare the latest half of the blocks, or 100 of them, with as many before."""
    if (sums := Sums.over(blocks)).events > 1 and sums.baseline_cost(loss) is not None:
        mean = sums.label / sums.weight
        if has_one_class(sums, loss) or (sums.baseline_cost(loss) or 0) <= 1e-13 * mean * mean:
            what = (
                f"class, the {'positive' if mean else 'negative'} one"
                if loss.is_binary
                else "value"
            )
            span = f"in the last {int(sums.events):,} events"
            return Verdict(
                "one_class", f"The label has shown only one {what}, {span}; check [label]."
            )
    if len(blocks) > 1 and blocks[-1, 0] < BLOCK_EVENTS / 2:  # too short to stand alone
        blocks = np.vstack([blocks[:-2], blocks[-2] + blocks[-1]])
    size = min(len(blocks) // 2, _MAX_WINDOW_BLOCKS)
    windows = (blocks[-2 * size : -size], blocks[-size:]) if size else (blocks[:0], blocks[:0])
    earlier, later = map(Sums.over, windows)
    before, now, baseline = earlier.mean_cost(), later.mean_cost(), later.baseline_cost(loss)
    if before is None or now is None or baseline is None:
        return Verdict("noisy", "Too few events to tell yet.")
    margin = 2 * math.hypot(*map(_standard_error, windows))
    span = f"over the last {int(later.events):,} events"
    change = f"{abs(now / before - 1):.1%}" if before else "from 0"
    is_falling = before - now > max(margin, _FLAT * now)
    is_far_worse = baseline > 0 and now > _FAR_WORSE * baseline
    is_sure = now - min(2 * _standard_error(windows[1]), now / 2) > baseline
    if is_far_worse and is_sure and not (is_falling and now < 2 * baseline):
        advice = f"the cost is {now / baseline:.3g} times a constant's {span}"
        return Verdict(
            "diverging",
            f"Diverging: {advice}. The data has changed, or a rate that you set is too high.",
        )
    if baseline > 0 and now >= (1 - NO_GAIN) * baseline:
        advice = "It is still falling." if is_falling else "Check the fields."
        cost = f"{now / baseline:.3g} times a constant's {span}"
        return Verdict("no_better", f"No better than a constant: the cost is {cost}. {advice}")
    if is_falling:
        return Verdict("improving", f"Improving: the cost fell {change} {span}.")
    if now - before > max(margin, _FLAT * now):
        return Verdict(
            "noisy", f"Too noisy to tell: the cost rose {change} {span}, as when data shifts."
        )
    if margin > _SHARP * now:
        return Verdict(
            "noisy", f"Too noisy to tell: {span}, noise could hide a {margin / now:.0%} change."
        )
    return Verdict("converged", f"Converged: the cost is flat {span}.")


def _standard_error(blocks: Array) -> float:
    """Of the mean cost. Blocks that differ more than their events explain raise it."""
    sums = Sums.over(blocks)
    mean = sums.cost / sums.weight
    variance = max(sums.cost_squared / sums.weight - mean**2, 0.0) / sums.events
    if len(blocks) > 2:
        columns = Sums(*blocks[blocks[:, Sums._fields.index("weight")] > 0].T)
        means: Array = columns.cost / columns.weight  # type: ignore[assignment]
        # Differences of neighbours, so that a trend does not count as noise.
        steps = means[1:] - means[:-1]
        variance = max(variance, float((steps**2).sum()) / (2 * len(means) ** 2))
    return math.sqrt(variance)
