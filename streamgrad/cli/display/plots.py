"""Curves drawn in the terminal."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotext

from streamgrad.model.costs import BLOCK_EVENTS, Sums
from streamgrad.model.state import ModelState

Curve = tuple[Sequence[float], Sequence[float]]


def cost_curves(model: ModelState) -> dict[str, Curve]:
    """The running costs, and a constant's, against thousands of events learned."""
    blocks = model.costs.blocks()
    counts = np.asarray(Sums(*blocks.T).events)
    thousands = (model.head.total("learned") - counts.sum() + np.cumsum(counts)) / 1000
    ones = [Sums(*block) for block in blocks.tolist()]
    fives = [Sums.over(blocks[max(end - 5, 0) : end]) for end in range(1, len(blocks) + 1)]
    if len(ones) > 1 and counts[-1] < BLOCK_EVENTS / 2:
        ones.pop()  # the noise of a block that has just begun would set the scale
    costs = {
        "served": [sums.mean_served_cost() for sums in fives],
        "last 1,000": [sums.mean_cost() for sums in ones],
        "last 5,000": [sums.mean_cost() for sums in fives],
        "a constant's": [sums.baseline_cost(model.loss) for sums in fives],
    }
    curves: dict[str, Curve] = {}
    for name, values in costs.items():
        known = [at for at, value in enumerate(values) if value is not None]
        curves[name] = thousands[known].tolist(), np.array(values, float)[known].tolist()
    return curves


def draw_curves(curves: Mapping[str, Curve], x_label: str, width: int, height: int) -> str:
    """The curves as lines of text, with colour codes."""
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(width, height)
    figure.theme("colorless")
    legend = []  # the built-in one covers the start of the curves
    for (name, (x, y)), colour in zip(
        curves.items(), ("blue+", "orange+", "green+", "magenta+"), strict=False
    ):
        marker = plotext.marker("braille", pixel=plotext.pixel(foreground=colour))
        figure.draw(figure.signal(list(x), list(y), marker=marker).lines())
        legend.append(plotext.colorize(f"── {name}", plotext.pixel(foreground=colour)).string())
    figure.label(x_label)
    return "\n".join(["   ".join(legend), figure.build().string().rstrip()])
