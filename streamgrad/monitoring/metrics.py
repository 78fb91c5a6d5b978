"""The metrics of a model. They come from the model log, so all services agree on them."""

from collections.abc import Collection, Iterator

from prometheus_client.core import Metric

from streamgrad.events.reasons import REJECT_NAMES
from streamgrad.model.costs import WINDOWS, Sums, as_served, running_cost
from streamgrad.model.records import Head, Partition
from streamgrad.model.state import ModelState
from streamgrad.monitoring.series import counter, gauge, vanished_gauge
from streamgrad.protocol.guard import HELD_REASONS
from streamgrad.reports.quality import calibration_error, ratio, recent_sums
from streamgrad.reports.status import OUTCOMES
from streamgrad.reports.verdict import STATES, judge_curve


def model_metrics(
    model: ModelState, ours: Collection[Partition] | None, now_s: float
) -> Iterator[Metric]:
    """`ours` are the partitions to report on, or None for all. `now_s` counts from 1970."""
    yield from _progress(model.head, now_s)
    yield from _running_costs(model, ours)
    yield from _quality(model)
    yield vanished_gauge(model.vanished_fields)
    yield from _totals(Sums(*model.costs.totals.tolist()))


def _progress(head: Head, now_s: float) -> Iterator[Metric]:
    events = {outcome: head.total(outcome) for outcome in OUTCOMES}
    yield counter("events", "Source offsets in the model.", events, "outcome")
    # Series start at 0, or `increase` would miss a first jump.
    rejects = dict.fromkeys(REJECT_NAMES, 0) | head.rejects
    yield counter("rejects", "Events that were set aside.", rejects, "reason")
    yield gauge("model_version", "The newest version of the model.", head.version)
    yield gauge("model_good_version", "The version that servers use.", head.good_version)
    held = dict.fromkeys(HELD_REASONS, 0) | ({head.held_reason: 1} if head.held_reason else {})
    yield gauge("model_held", "1 while servers stay on an earlier version.", held, "reason")
    yield gauge(
        "cost_jumped",
        "1 while the model is served, but compared with an earlier version.",
        head.guard.is_on_trial and not head.held_reason,
    )
    age_s = max(now_s - head.time_ms / 1000, 0.0)
    yield gauge("model_age_seconds", "Time since the newest version was made.", age_s)


def _running_costs(model: ModelState, ours: Collection[Partition] | None) -> Iterator[Metric]:
    recent, meaning = model.costs.recent(), "Mean before-update cost of the last `window` events"
    overall = {str(window): running_cost(recent, window) for window in WINDOWS}
    yield gauge("cost", f"{meaning}.", overall, "window")
    owners = recent["partition"].copy()
    by_partition: dict[tuple[str, int, int], float | None] = {}
    for position, progress in enumerate(model.head.progress):
        if ours is None or progress.key in ours:
            events = recent[owners == position]
            by_partition |= {(*progress.key, w): running_cost(events, w) for w in WINDOWS}
    labels = ("topic", "partition", "window")
    yield gauge("partition_cost", f"{meaning} of a partition.", by_partition, *labels)


def _quality(model: ModelState) -> Iterator[Metric]:
    blocks, loss = model.costs.blocks(), model.loss
    yield gauge("model_info", "Always 1; the labels describe the model.", {loss.name: 1}, "loss")
    verdict = judge_curve(as_served(blocks), loss)
    states = {state: state == verdict.state for state in STATES}
    yield gauge("convergence", "1 for the verdict on the cost curve.", states, "state")
    sums = recent_sums(blocks)
    baseline = sums.baseline_cost(loss)
    for name, meaning, value in (
        ("served_cost", "Cost of the model as it was label.delay earlier", sums.mean_served_cost()),
        ("baseline_cost", "Cost of always predicting the mean label", baseline),
        (
            "normalized_entropy",
            "Served cost over the baseline's",
            ratio(sums.mean_served_cost(), baseline),
        ),
        (
            "published_cost",
            "The published model's cost",
            ratio(sums.sample_cost, sums.sample_weight),
        ),
        ("mean_label", "Mean label", ratio(sums.label, sums.weight)),
        ("mean_prediction", "Mean before-update prediction", ratio(sums.prediction, sums.weight)),
        ("calibration_error_ratio", "Bias beyond chance", calibration_error(sums, loss)),
    ):
        yield gauge(name, f"{meaning}, over recent events.", value)


def _totals(totals: Sums) -> Iterator[Metric]:
    """Sums since the model began, from which PromQL can take a mean over any time."""
    yield counter("scored_weight", "Summed weight of learned events.", totals.weight)
    yield counter("scored_cost", "Weighted sum of before-update costs.", totals.cost)
    yield counter("scored_served_cost", "Weighted sum of served costs.", totals.served_cost)
    yield counter("scored_squared_labels", "Weighted sum of squared labels.", totals.label_squared)
    # These fall where labels are negative, so they are no counters.
    yield gauge("scored_labels", "Weighted sum of labels.", totals.label)
    yield gauge("scored_predictions", "Weighted sum of predictions.", totals.prediction)
    sample = "of the sample that the published model scores."
    yield counter("sampled_weight", f"Summed weight {sample}", totals.sample_weight)
    yield counter("sampled_cost", f"Weighted sum of costs {sample}", totals.sample_cost)
