"""The text of `status --why` and `evaluate --by`."""

from typing import Any

from streamgrad.cli.display.output import number, table


def why_text(why: dict[str, Any]) -> str:
    keys = [key for key in ("events", "loss", "predicted", "observed") if key in why["recent"]]
    rows = [["A model frozen before them", *keys]]
    rows += [[side, *(number(why[side][key]) for key in keys)] for side in ("earlier", "recent")]
    lines = []
    for cause in why["causes"]:
        share = cause["share_of_rise"] if why["has_risen"] else None
        accounts = f"; those have {share:.0%} of the rise" if share else ""
        lines.append(f'"{cause["field"]}" {cause["finding"]}{accounts}.')
    if not why["has_risen"]:
        lines.insert(0, "The loss has not clearly risen." + " No field has changed." * (not lines))
    elif not lines:
        lines.append("No field has changed, and the rise is in all segments; check the labels.")
    return f"{table(rows)}\n{table([[line] for line in lines])}"


def segments_text(field: str, loss_name: str, segments: list[dict[str, Any]]) -> str:
    rows = [[field, "rows", loss_name, "share of it", "predicted", "observed"]]
    for found in segments:
        levels = number(found["predicted"]), number(found["observed"])
        share = f"{found['share_of_loss']:.1%}"
        rows.append([found["value"], number(found["rows"]), number(found["loss"]), share, *levels])
    return table(rows)
