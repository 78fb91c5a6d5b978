"""Curves drawn in the terminal."""

from collections.abc import Mapping, Sequence

import plotext

Curve = tuple[Sequence[float], Sequence[float]]


def draw_curves(curves: Mapping[str, Curve], x_label: str, width: int, height: int) -> str:
    """The curves as lines of text, with colour codes."""
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(width, height)
    figure.theme("colorless")
    legend = []  # the built-in one covers the start of the curves
    for (name, (x, y)), colour in zip(curves.items(), ("blue+", "orange+", "green+"), strict=False):
        marker = plotext.marker("braille", pixel=plotext.pixel(foreground=colour))
        figure.draw(figure.signal(list(x), list(y), marker=marker).lines())
        legend.append(plotext.colorize(f"── {name}", plotext.pixel(foreground=colour)).string())
    figure.label(x_label)
    return "\n".join(["   ".join(legend), figure.build().string().rstrip()])
