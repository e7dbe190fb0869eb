"""Panels that plot rows over layers or strengths, with their intervals as bands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.analysis.rows import Row
from harness.report.chart import BAND, GREY, INK, Axes, Panel
from harness.report.results import Results

STEERED = "layer chosen for steering"
X_LABELS = {"layer": "layer", "alpha": "α (negative suppresses)"}


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    metric: str
    where: Mapping[str, Any] = field(default_factory=dict)
    dashes: str = "-"
    has_band: bool = True


@dataclass(frozen=True)
class Curves:
    ylabel: str
    lines: Sequence[Line]
    x: str = "layer"
    scale: float = 1
    limits: tuple[float, float] | None = None
    level: tuple[str, float | None] = ("", None)
    """A labelled horizontal line to read the curves against."""
    steered: Sequence[int] = ()
    is_log: bool = False

    def by_task(self, results: Results, **where: Any) -> list[Panel]:
        return [self.panel(results, task, task=task, **where) for task in results.model.tasks]

    def panel(self, results: Results, title: str, **where: Any) -> Panel:
        rows = (results.select(line.metric, **{**where, **line.where}) for line in self.lines)
        points = [[row for row in some if row.value is not None] for some in rows]

        def draw(axes: Axes) -> None:
            for line, known in zip(self.lines, points, strict=True):
                if known:
                    band(axes, [getattr(row, self.x) for row in known], known, line, self.scale)
            self._guides(axes)

        return Panel(title, X_LABELS[self.x], self.ylabel, draw if any(points) else None)

    def _guides(self, axes: Axes) -> None:
        label, level = self.level
        if level is not None:
            axes.axhline(level * self.scale, color=GREY, linewidth=0.9, zorder=1, label=label)
        if len(self.steered) == 1:
            axes.axvline(self.steered[0], color=INK, lw=0.9, linestyle=":", label=STEERED)
        if self.limits:
            axes.set_ylim(self.limits)
        if self.is_log:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(
                lambda rank, _: f"{rank / 1000:g}k" if rank > 999 else f"{rank:g}"
            )
            axes.minorticks_off()
            axes.update_datalim([(0, 1), (0, 10)])
            axes.autoscale(axis="y")
            axes.yaxis.set_inverted(True)


def band(axes: Axes, xs: Sequence[float], points: Sequence[Row], line: Line, scale: float) -> None:
    value, low, high = np.array([(row.value, row.low, row.high) for row in points], float).T * scale
    if line.has_band:
        axes.fill_between(xs, low, high, color=line.colour, alpha=0.15, linewidth=0)
        axes.fill_between([], [], color=GREY, alpha=0.3, linewidth=0, label=BAND)
    marker = "o" if len(points) == 1 else None
    axes.plot(xs, value, color=line.colour, linestyle=line.dashes, marker=marker, label=line.label)
