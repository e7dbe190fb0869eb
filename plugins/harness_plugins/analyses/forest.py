"""A figure of several estimates with their intervals, one under another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Row
from harness.report.chart import BLUE, GREY, INK, Chart, Panel
from harness_plugins.analyses import glossary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POOLED = "pooled"
Estimates = Mapping[str, Row | None]


def chart(
    name: str, title: str, caption: str, panels: Mapping[str, Mapping[str, Estimates]]
) -> Chart:
    """`panels` holds the estimates by their label, under each axis label and task."""
    every = (found for by_task in panels.values() for found in by_task.values())
    labels = sorted(dict.fromkeys(label for found in every for label in found), key=POOLED.__eq__)
    grid = [
        [
            Panel(task, axis, "", partial(_draw, labels, known))
            for task, found in by_task.items()
            if (known := {k: row for k, row in found.items() if row and row.value is not None})
        ]
        for axis, by_task in panels.items()
    ]
    return Chart(name, title, f"{caption} {glossary.BARS}", grid, height=0.28 * len(labels) + 0.3)


def _draw(labels: Sequence[str], found: Mapping[str, Row], axes: Axes) -> None:
    for label, row in found.items():
        y, (value, *bounds) = (
            labels.index(label),
            100 * np.array([row.value, row.low, row.high], float),
        )
        colour, marker = (INK, "D") if label == POOLED else (BLUE, "o")
        axes.plot(bounds, [y, y], color=colour, linewidth=1.2)
        axes.plot(value, y, marker, color=colour, markersize=5.5)
    axes.axvline(0, color=GREY, linewidth=0.9, zorder=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(left=False)
