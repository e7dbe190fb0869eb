"""Draws a chart once, and saves it for a paper, for slides, for a wide page and for a phone.

Lengths are in inches. Panels are placed by arithmetic, since solving a layout doubles the time.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.report.chart import BAND, BLUE, GREY, INK, Chart, Panel

STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # A `$` in a name is a dollar.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "",  # The same chart gives the same bytes.
    "axes.titlesize": 10,  # Not bold: each font in a PDF costs as much as a panel.
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.7,
    "legend.handletextpad": 0.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}
WIDTHS, PHONE = {1: 6.2, 2: 8.4, 3: 9.6, 4: 9.6}, 3.7
"""A figure's width, by the number of panels side by side."""
LETTER, LINE = 0.07, 0.16
"""About what a letter and a line of text take."""
DARK = {"#ffffff": "#15181c", INK.lower(): "#e4e7eb", BLUE.lower(): "#3393d6"}
"""The colours that a dark page replaces. The others stand out on both."""
DPI = 150
_RULER = RendererAgg(1, 1, DPI)  # type: ignore[no-untyped-call]


class Svg(NamedTuple):
    content: bytes
    width: float
    height: float


class Drawing(NamedTuple):
    png: bytes
    pdf: bytes
    wide: Svg
    stacked: Svg
    """With one panel under another, for a phone."""


def render(chart: Chart) -> Drawing:
    if max(map(len, chart.rows)) == 1:  # A single column would be tall, and leave the width unused.
        chart = replace(chart, grid=[[panel for (panel,) in chart.rows]], share_y=False)
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(dpi=DPI)
        rows = [_row(figure, panels, chart.share_y) for panels in chart.rows]
        across = min(max(map(len, rows)), 3 if _widest_label(figure.axes) > 1 else 4)
        _arrange(figure, chart, rows, across, WIDTHS[across])
        wide = _svg(figure)
        # The page sets its own title and caption, but a file travels alone.
        _arrange(figure, chart, rows, across, WIDTHS[across], is_captioned=True)
        pdf = _saved(figure, "pdf", metadata={"CreationDate": None})
        png = _saved(figure, "png", pil_kwargs={"compress_level": 4})
        _arrange(figure, chart, rows, 1, PHONE)
        return Drawing(png, pdf, wide, _svg(figure))


def _row(figure: Figure, panels: Sequence[Panel], share_y: bool) -> list[tuple[Axes, Panel]]:
    row: list[tuple[Axes, Panel]] = []
    for panel in panels:
        axes = figure.add_axes((0, 0, 1, 1), sharey=row[0][0] if row and share_y else None)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        if not (row and share_y):
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if panel.draw:
            panel.draw(axes)
        row.append((axes, panel))
    return row


def _arrange(
    figure: Figure,
    chart: Chart,
    rows: Sequence[Sequence[tuple[Axes, Panel]]],
    across: int,
    width: float,
    is_captioned: bool = False,
) -> None:
    lines = [row[at : at + across] for row in rows for at in range(0, len(row), across)]
    height = chart.height
    for line in lines:
        for column, (axes, _) in enumerate(line):
            axes.tick_params(labelleft=column == 0 or not chart.share_y)
            height = max(height, _wrap_names(axes, 0.4 * width))
    ylabels = [_wrapped(panel.ylabel, height + 0.3) for row in rows for _, panel in row]
    margin = _widest_label(figure.axes) + LINE * max(map(_depth, ylabels)) + 0.25
    gap = 0.3 if chart.share_y else margin + 0.1
    step = (width - margin - 0.2 + gap) / across

    figure.texts.clear()
    heading = _wrapped(chart.title, width * 0.75) if is_captioned else ""
    caption = textwrap.fill(chart.caption, int(width / 0.064)) if is_captioned else ""
    top = 0.24 * _depth(heading) + 0.05
    legend_top, top = top, top + _legend(figure, width)
    corners: dict[Axes, tuple[float, float]] = {}
    for line in lines:
        for column, (axes, panel) in enumerate(line):
            axes.set_title(_wrapped(panel.title, 0.9 * (step - gap)))
            axes.set_xlabel(_wrapped(panel.xlabel, step - gap + 0.25))
            axes.set_ylabel(_wrapped(panel.ylabel, height + 0.3))
            axes.yaxis.label.set_visible(column == 0 or not chart.share_y)
        top += 0.12 + LINE * max(_depth(axes.get_title("left")) for axes, _ in line) + height
        corners |= {axes: (margin + column * step, top) for column, (axes, _) in enumerate(line)}
        top += 0.35 + LINE * max(_depth(axes.get_xlabel()) for axes, _ in line)

    caption_top, top = top, top + (0.14 * _depth(caption) + 0.1 if caption else 0)
    figure.set_size_inches(width, top)
    for axes, (x, y) in corners.items():
        axes.set_position((x / width, 1 - y / top, (step - gap) / width, height / top))
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, 1 - legend_top / top))
    figure.text(0.1 / width, 1 - 0.08 / top, heading, size=12, va="top")
    figure.text(0.1 / width, 1 - caption_top / top, caption, size=8, va="top")


def _wrap_names(axes: Axes, room: float) -> float:
    """Wraps the names on a y axis that has names, and gives the height that they then need."""
    if isinstance(axes.yaxis.get_major_locator(), MaxNLocator) or axes.get_yscale() != "linear":
        return 0
    names = [_wrapped(label.get_text(), room) for label in axes.get_yticklabels()]
    if not any("\n" in name for name in names):
        return 0
    axes.set_yticks(axes.get_yticks(), names)
    return len(names) * (LINE * max(map(_depth, names)) + 0.06)


def _widest_label(panels: Sequence[Axes]) -> float:
    labels = [label for axes in panels for label in axes.get_yticklabels()]
    return max((label.get_window_extent(_RULER).width / DPI for label in labels), default=0)


def _legend(figure: Figure, width: float) -> float:
    """One for all panels, in as few lines as fit. Gives its height."""
    figure.legends.clear()
    found = (
        one for axes in figure.axes for one in zip(*axes.get_legend_handles_labels(), strict=True)
    )
    entries = {
        _wrapped(label, width - 0.6): handle
        for handle, label in sorted(found, key=lambda one: one[1] == BAND)
    }
    if not entries:
        return 0
    for lines in range(1, len(entries) + 1):
        figure.legends.clear()
        across = math.ceil(len(entries) / lines)
        legend = figure.legend(entries.values(), list(entries), loc="upper left", ncols=across)
        box = legend.get_window_extent(_RULER)
        if box.width / DPI < width - 0.1:
            break
    return box.height / DPI + 0.08


def _wrapped(text: str, room: float) -> str:
    return textwrap.fill(" ".join(text.split()), max(8, int(room / LETTER)), max_lines=4)


def _depth(text: str) -> int:
    return len(text.splitlines())


def _saved(figure: Figure, form: str, **options: Any) -> bytes:
    figure.savefig(file := io.BytesIO(), format=form, **options)
    return file.getvalue()


def _svg(figure: Figure) -> Svg:
    """It follows the reader's colour scheme, and keeps a background, so it is legible on any."""
    rules = "".join(
        f'[style*="{part}: {light}"]{{{part}:{dark}!important}}'
        for light, dark in DARK.items()
        for part in ("fill", "stroke")
    )
    sheet = (
        "<style>text{font-family:system-ui,sans-serif!important}"
        f"@media (prefers-color-scheme:dark){{{rules}}}</style></svg>"
    )
    drawn = _saved(figure, "svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    width, height = figure.get_size_inches()
    return Svg(drawn.replace(b"</svg>", sheet.encode()), width, height)
