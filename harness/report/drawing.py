"""Draws a chart as PNG and PDF. The layout is fixed, since solving one doubles the time."""

import io
import math
import warnings
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.report.chart import GREY, INK, Chart, Panel

STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # A `$` in a name is a dollar.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.titlesize": 11,  # Not bold: each font in a PDF costs as much as a panel.
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}
SAVING: dict[str, dict[str, Any]] = {
    "png": {"dpi": 150, "pil_kwargs": {"compress_level": 4}},
    "pdf": {"metadata": {"CreationDate": None}},
}


def render(chart: Chart) -> dict[str, bytes]:
    """The file's content by suffix."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, files = _figure(chart), {}
        for suffix, options in SAVING.items():
            figure.savefig(file := io.BytesIO(), format=suffix, **options)
            files[suffix] = file.getvalue()
        return files


def _figure(chart: Chart) -> Figure:
    """Lengths are in inches. The legend's lines, and so the height, are known only at the end."""
    columns, gap = max(map(len, chart.grid)), 0.25 if chart.share_y else 0.75
    width = max({1: 6.4, 2: 8.4}.get(columns, 9.4), chart.margin + columns * (1.4 + gap))
    step, rise = (width - chart.margin - 0.2 + gap) / columns, chart.height + 0.85
    figure, corners = Figure(), []
    legend: dict[str, Artist] = {}
    for row, panels in enumerate(chart.grid, 1):
        first = None
        for column, panel in enumerate(panels):
            axes = figure.add_axes((0, 0, 1, 1), sharey=first)
            _fill(axes, panel, is_labelled=first is None)
            first = first or (axes if chart.share_y else None)
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
            corners.append((chart.margin + column * step, (len(chart.grid) - row) * rise + 0.55))
    lengths = [0.6 + 0.07 * len(label) for label in legend]
    across = len(lengths) if sum(lengths) < width else max(1, int(width / max(lengths)))
    lines = math.ceil(len(legend) / max(across, 1))
    height = len(chart.grid) * rise + 0.2 * lines + 0.1
    figure.set_size_inches(width, height)
    for axes, (x, y) in zip(figure.axes, corners, strict=True):
        axes.set_position((x / width, y / height, (step - gap) / width, chart.height / height))
    if legend:
        across = math.ceil(len(legend) / lines)
        figure.legend(legend.values(), list(legend), loc="upper center", ncols=across)
    return figure


def _fill(axes: Axes, panel: Panel, is_labelled: bool) -> None:
    axes.set_title(panel.title)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    if is_labelled:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.set_ylabel(panel.ylabel)
    else:
        axes.tick_params(labelleft=False)
    axes.set_xlabel(panel.xlabel)
    if panel.draw:
        panel.draw(axes)
