"""The figures that `status` and `train` report."""

from collections.abc import Mapping
from typing import Any

from streamgrad.features.presence import never_seen, read_presence
from streamgrad.model.costs import WINDOWS, Sums, as_served, running_cost
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.protocol.guard import explain_guard
from streamgrad.reports.quality import recent_sums
from streamgrad.reports.verdict import judge_curve

OUTCOMES = ("learned", "rejected", "skipped", "lost")


def lags(
    model: ModelState | None, firsts: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> dict[Partition, int]:
    """The offsets that are really left to read."""
    frontier = model.head.frontier() if model else {}
    return {p: max(end - max(frontier.get(p, 0), firsts[p]), 0) for p, end in ends.items()}


def status_of(
    model: ModelState | None, lag_by_partition: Mapping[Partition, int]
) -> dict[str, Any]:
    status: dict[str, Any] = {name: model.head.total(name) if model else 0 for name in OUTCOMES}
    status["lag"] = sum(lag_by_partition.values())
    status["lag_by_partition"] = {
        str(partition): lag for partition, lag in lag_by_partition.items()
    }
    if model is None:
        return status | {
            "loss": None,
            "served_loss": None,
            "version": None,
            "advice": "No model yet: start a reducer.",
        }
    verdict = judge_curve(as_served(blocks := model.costs.blocks()), model.loss)
    totals = Sums(*model.costs.totals.tolist())
    return status | {
        "rejects": model.head.rejects,
        "served_loss": (recent := recent_sums(blocks)).mean_served_cost(),
        "recent_baseline_loss": recent.baseline_cost(model.loss),
        "progressive_served_loss": totals.mean_served_cost(),
        "short_loss": running_cost(model.costs.recent(), min(WINDOWS)),
        "loss": running_cost(model.costs.recent(), max(WINDOWS)),
        "loss_name": model.loss.title,
        "progressive_loss": totals.mean_cost(),
        "baseline_loss": totals.baseline_cost(model.loss),
        "convergence": verdict.state,
        "advice": verdict.sentence,
        "vanished_fields": model.vanished_fields,
        "empty_fields": never_seen(model.spec.inputs, read_presence(model.head.presence)),
        "keys_crowded_out": model.keys_crowded_out,
        "version": model.head.version,
        "origin": model.head.origins[-1].pipeline if model.head.origins else None,
        "good_version": model.head.good_version,
        "held_reason": model.head.held_reason,
        "held_advice": explain_guard(model.head),
        "is_split_by_label": model.head.is_split_by_label,
    }
