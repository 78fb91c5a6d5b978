"""What the pictures of `tune` and `curve` show."""

from collections import defaultdict
from typing import Any

import numpy as np

from streamgrad.reports.charts import Chart, Line
from streamgrad.training.selection.grid import describe, spelled

_MOST_LINES = 8


def tuning_charts(report: dict[str, Any]) -> list[Chart]:
    """The key with the most values runs along the axis, with a line for the best of the rest."""
    best, scored = report["best"], [c for c in report["candidates"] if not c["failure"]]
    key = max(best, key=lambda key: len({found["settings"][key] for found in scored}))
    values = sorted({found["settings"][key] for found in scored})
    is_number = type(values[0]) in (int, float)
    steps = np.diff(values) if is_number else np.zeros(0)
    is_log = len(steps) > 1 and steps.max() > 3 * steps.min()
    place = (lambda value: value) if is_number else spelled
    series: dict[str, list[tuple[Any, float]]] = defaultdict(list)
    for found in sorted(scored, key=lambda found: found["validation_loss"]):
        others = {name: value for name, value in found["settings"].items() if name != key}
        series[describe(others)].append((found["settings"][key], found["validation_loss"]))
    lines = [
        Line(name, [place(x) for x, _ in sorted(points)], [y for _, y in sorted(points)])
        for name, points in list(series.items())[:_MOST_LINES]
    ]
    lines.append(
        Line(f"best: {describe(best)}", [place(best[key])], [report["validation_loss"]], "mark")
    )
    y_label = f"validation {report['loss_name']}"
    return [Chart("Grid search", key, y_label, lines, is_log, _spans_decades(lines))]


def curve_charts(report: dict[str, Any]) -> list[Chart]:
    sizes = [point["examples"] for point in report["points"]]
    lines = [
        Line(name, sizes, [point[f"{name}_loss"] for point in report["points"]])
        for name in ("training", "validation")
    ]
    lines.append(Line("constant", sizes, [report["baseline_loss"]] * len(sizes), "reference"))
    title = f"Learning curve: {report['verdict']}"
    return [Chart(title, "examples", report["loss_name"], lines, True, _spans_decades(lines[1:]))]


def _spans_decades(lines: list[Line]) -> bool:
    heights = [height for line in lines for height in line.y]
    return bool(0 < 30 * min(heights) < max(heights))
