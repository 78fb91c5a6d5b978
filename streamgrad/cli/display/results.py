"""The text of results that several commands print."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from streamgrad.cli.display.output import number, table

if TYPE_CHECKING:
    from streamgrad.producers.simulators.simulation import Simulator


def evaluation_text(report: dict[str, Any]) -> str:
    rows = [[f"{report['rows']:,} rows", "model", "constant"]]
    rows += [
        [name, number(report[name]), number(value)] for name, value in report["baseline"].items()
    ]
    rejected = f"\n{report['rejected']:,} row(s) were rejected." if report.get("rejected") else ""
    return table(rows) + rejected


def sizes_text(report: dict[str, Any]) -> str:
    sizes = ", ".join(f"{count:,} {part}" for part, count in report["rows"].items())
    rejects = ", ".join(f"{count:,} {reason}" for reason, count in report["rejects"].items())
    return f"Rows: {sizes}." + (f" Rejected from the last fit: {rejects}." if rejects else "")


def published_text(report: dict[str, Any]) -> str:
    return f"Published {report['published']:,} events to {report['topic']}."


def score_text(simulator: Simulator, report: dict[str, Any]) -> str:
    rows = [(simulator.measure, "streamgrad", simulator.baseline, "oracle")]
    spans = {"before_shift": "before the shift", "at_end": "at the end"}
    for key, span in (spans | {"overall": f"all {report['visits']:,} visits"}).items():
        if score := report.get(key):
            gain, baseline = (
                f"{number(score[who])} ({score[who] / score['oracle']:.1%})"
                for who in ("gain", "baseline")
            )
            rows.append((span, gain, baseline, number(score["oracle"])))
    return table(rows)


def policy_text(report: dict[str, Any]) -> str:
    rows = [("earned a decision", "", "95% interval")]
    names = {
        "logged": "as logged",
        "self_normalised": "the model, self-normalised",
        "doubly_robust": "the model, doubly robust",
    }
    for key, name in names.items():
        if found := report[key]:
            rows.append(
                (name, number(found["value"]), f"{number(found['low'])} to {number(found['high'])}")
            )
    agreeing = f"The model agrees with {report['agreeing']:,} of {report['decisions']:,} choices."
    doubt = (
        report["unsupported"] and f"The logs cannot support an estimate: {report['unsupported']}."
    )
    return "\n".join(filter(None, [table(rows), agreeing, doubt]))
