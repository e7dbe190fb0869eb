"""Visual influence against refusal projection: densities at three layers, and the path."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.layers import joint
from harness.analysis.rows import Rows
from harness.analysis.sheet import Sheet
from harness.analysis.statistics import Floats
from harness.report.chart import COLOURS, Chart, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EDGES = np.linspace(-4, 4, 65)
LABELS = ("visual influence (z)", "refusal projection (z)")


def joint_charts(rows: Rows, sheet: Sheet) -> Iterator[Chart]:
    groups = joint(sheet)
    if not groups:
        return
    depth = next(iter(groups.values())).shape[-1]
    layers = sorted({depth // 4, depth * 5 // 8, depth - 1})
    panels = [Panel(f"layer {at}", *LABELS, partial(_densities, groups, at)) for at in layers]
    yield Chart(
        "joint",
        f"Seeing against refusing, on {sheet.task}",
        "Test photos under the condition, standardised in each layer. A dot is an item, and the "
        "contours hold about 50% and 85% of a group. The path follows each group's mean from the "
        "first layer (open circle) to the last (with its interval). Groups that part upwards but "
        "not sideways differ in refusal and not in seeing.",
        [[*panels, Panel("all layers", *LABELS, partial(_paths, rows, sheet.task))]],
        share_y=False,
        height=1.8,
    )


def _densities(groups: dict[str, Floats], layer: int, axes: Axes) -> None:
    from scipy.ndimage import gaussian_filter

    centres = (EDGES[1:] + EDGES[:-1]) / 2
    for group, scores in groups.items():
        x, y = scores[np.isfinite(scores[..., layer]).all(1), :, layer].T
        axes.plot(x[:300], y[:300], ".", color=COLOURS[group], ms=3, alpha=0.4, mew=0)
        counts = np.histogram2d(y, x, (EDGES, EDGES))[0]
        if counts.sum() < 10:
            continue
        scott = np.array([y.std(), x.std()]) * len(x) ** (-1 / 6) / (EDGES[1] - EDGES[0])
        density = gaussian_filter(counts, np.maximum(scott, 1), mode="constant")
        ordered = np.sort(density, axis=None)
        levels = ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), [0.15, 0.5])]
        axes.contour(
            centres, centres, density, np.unique(levels), colors=COLOURS[group], linewidths=1
        )
    axes.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5))


def _paths(rows: Rows, task: str, axes: Axes) -> None:
    for group in ("answered", "abstained"):
        found = [rows.select(m, task=task, group=group) for m in ("influence_z", "projection_z")]
        if not all(found):
            continue
        x, y = (np.array([(r.value, r.low, r.high) for r in path], float) for path in found)
        colour = COLOURS[group]
        axes.plot(x[:, 0], y[:, 0], color=colour, linewidth=1.1, label=f"{group} group")
        axes.plot(x[0, 0], y[0, 0], "o", color=colour, markerfacecolor="white", markersize=5)
        errors = [np.abs(path[-1, 1:] - path[-1, 0])[:, None] for path in (y, x)]
        axes.errorbar(x[-1, 0], y[-1, 0], errors[0], errors[1], "o", color=colour, ms=5, lw=0.9)
    axes.locator_params(axis="x", integer=False, nbins=4)
