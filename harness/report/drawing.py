"""Draws a chart as PNG and PDF. The layout is fixed, since solving one doubles the time."""

import io
import warnings
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.report.chart import GREY, INK, Chart, Panel

STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # A `$` in a name is a dollar.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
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
    rows, columns = len(chart.grid), len(chart.grid[0])
    gap, below, above = 0.25 if chart.share_y else 0.75, 0.55, 0.3
    width = max({1: 6.4, 2: 8.4}.get(columns, 9.4), chart.margin + columns * (1.5 + gap))
    step = (width - chart.margin - 0.2 + gap) / columns
    height = rows * (chart.height + below + above)
    figure, legend = Figure(), {}
    placed = []
    for row, panels in enumerate(chart.grid):
        first = None
        for column, panel in enumerate(panels):
            axes = figure.add_axes((0, 0, 1, 1), sharey=first if panel.draw else None)
            _fill(axes, panel, is_labelled=first is None)
            first = first or (axes if chart.share_y and panel.draw else None)
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
            bottom = (rows - 1 - row) * (chart.height + below + above) + below
            placed.append((axes, chart.margin + column * step, bottom))
    across = max(1, int(width / (0.65 + 0.068 * max(map(len, legend), default=0))))
    lines = -(-len(legend) // across)
    height += 0.2 * lines + 0.1
    figure.set_size_inches(width, height)
    for axes, left, bottom in placed:
        box = (left / width, bottom / height, (step - gap) / width, chart.height / height)
        axes.set_position(box)
    if legend:
        figure.legend(
            legend.values(), legend.keys(), loc="upper center", ncols=-(-len(legend) // lines)
        )
    return figure


def _fill(axes: Axes, panel: Panel, is_labelled: bool) -> None:
    axes.set_title(panel.title)
    if panel.draw is None:
        axes.text(0.5, 0.5, "no such items", ha="center", color=GREY)
        axes.set_axis_off()
        return
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    if is_labelled:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.set_ylabel(panel.ylabel)
    else:
        axes.tick_params(labelleft=False)
    axes.set_xlabel(panel.xlabel)
    panel.draw(axes)
