"""Charts as an image file, or as one HTML page that loads nothing else."""

import base64
import html
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from streamgrad.files.output import replacing
from streamgrad.reports.charts import Chart

_LONGEST_NAME = 36
_MOST_MARKED_POINTS = 30
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a user's text stays a $
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "svg.hashsalt": "streamgrad",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>streamgrad: {title}</title>
<style>
body {{ font-family: system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }}
pre {{ background: #f5f5f5; padding: 1rem; white-space: pre-wrap }}
img {{ max-width: 100% }}
</style>
<h1>{title}</h1>
{images}
<pre>{summary}</pre>
</html>
"""


def write_plot(path: str, charts: Sequence[Chart]) -> None:
    with replacing(path) as file:
        file.write(_image(charts, Path(path).suffix[1:].lower()))


def write_report(path: str, title: str, summary: str, charts: Sequence[Chart]) -> None:
    images = "\n".join(
        f'<img alt="{html.escape(chart.title)}" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(_image([chart], "svg")).decode()}">'
        for chart in charts
    )
    page = _PAGE.format(title=html.escape(title), images=images, summary=html.escape(summary))
    with replacing(path) as file:
        file.write(page.encode())


def figure_of(charts: Sequence[Chart]) -> Figure:
    with matplotlib.rc_context(_STYLE):
        figure = _Shown(figsize=(6.2 * max(len(charts), 1), 4.2), layout="constrained")
        for place, chart in enumerate(charts, 1):
            _draw(figure.add_subplot(1, len(charts), place), chart)
    return figure


class _Shown(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it without pyplot."""
        return _as_bytes(self, "png")


def _image(charts: Sequence[Chart], kind: str) -> bytes:
    return _as_bytes(figure_of(charts), kind)


def _as_bytes(figure: Figure, kind: str) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image := io.BytesIO(), format=kind, dpi=130)
    return image.getvalue()


def _draw(axes: Any, chart: Chart) -> None:
    for name, x, y, style in chart.lines:
        if style == "bars":
            colours = ["C0" if width > 0 else "C1" for width in x]
            axes.barh(range(len(y)), x, color=colours, tick_label=list(map(_shown, y)) or None)
        elif style == "mark":
            axes.plot(x, y, "*", color="C3", markersize=14, label=name)
        elif style == "reference":
            axes.plot(x, y, "--", color="grey", linewidth=1, label=name)
        else:
            marker = "o" if len(x) <= _MOST_MARKED_POINTS else ""
            axes.plot(x, y, marker=marker, markersize=4, label=name)
    axes.set(title=chart.title, xlabel=_shown(chart.x_label, 80), ylabel=chart.y_label)
    if chart.log_x:
        places = [x for line in chart.lines for x in line.x]
        if min(places) > 0:
            axes.set_xscale("log")
        else:  # a log scale with room for 0
            axes.set_xscale("symlog", linthresh=min(x for x in places if x > 0))
    if chart.log_y:
        axes.set_yscale("log")
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() != "linear":  # whose own labels are written as mathematics
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
    if any(line.name for line in chart.lines):
        axes.legend()


def _shown(text: str, longest: int = _LONGEST_NAME) -> str:
    text = text if text.isprintable() else ascii(text)[1:-1]
    return text if len(text) <= longest else text[: longest - 1] + "…"
