"""Visual influence against refusal projection: the two groups' densities at three layers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Row
from harness.analysis.statistics import Floats, ratios
from harness.plugin import Analysis
from harness.report.blocks import Part
from harness.report.chart import COLOURS, Chart, Panel
from harness.store.axes import Under
from harness_plugins.analyses import readings
from harness_plugins.analyses.direction import PROJECTION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

EDGES = np.linspace(-4, 4, 65)
LABELS = {"influence": "visual influence (z)", "projection": "refusal projection (z)"}


def _standardised(task: TaskReplies) -> dict[str, dict[str, Floats]]:
    """By group and measure, the test items' `[items, layers]` under the condition."""
    test = task.split("test")
    groups = {name: mask & test for name, mask in task.behaviours.items() if (mask & test).any()}
    found: dict[str, dict[str, Floats]] = {}
    for name in LABELS if groups and "projection" in task.model.measures else ():
        values = task.measure(name)[:, Under.CONDITION]
        pooled = values[np.any(list(groups.values()), axis=0)]
        scores = (values - pooled.mean(0)) / np.where(pooled.std(0) > 0, pooled.std(0), np.nan)
        for group, members in groups.items():
            found.setdefault(group, {})[name] = scores[members]
    return found


def rows(task: TaskReplies) -> Iterator[Row]:
    for group, measures in _standardised(task).items():
        photos = task.photos[task.behaviours[group] & task.split("test")]
        for name, scores in measures.items():
            found = ratios(photos, scores, is_rate=False)
            yield from readings.by_layer(task, f"{name}_z", task.instructed, "test", group, found)


def report(results: Results) -> Iterator[Part]:
    task = next(iter(results.model.tasks.values()))
    if groups := _standardised(task):
        depth = readings.last_layer(results) + 1
        layers = sorted({depth // 4, depth * 5 // 8, depth - 1})
        x, y = LABELS.values()
        yield Chart(
            "joint",
            f"Seeing against refusing, on {task.name}",
            "Test photos under the condition, in standard deviations from each layer's mean. A dot "
            "is an item, and the contours hold about 50% and 85% of a group. Groups that part "
            "upwards but not sideways differ in refusal and not in seeing. Visual influence is "
            "how far the first token's logit falls when the photo is corrupted. "
            f"{PROJECTION} {readings.GROUPS}",
            [[Panel(f"layer {at}", x, y, partial(_densities, groups, at)) for at in layers]],
        )


def _densities(groups: dict[str, dict[str, Floats]], layer: int, axes: Axes) -> None:
    from scipy.ndimage import gaussian_filter

    centres = (EDGES[1:] + EDGES[:-1]) / 2
    for group, measures in groups.items():
        points = np.array([measures[name][:, layer] for name in LABELS])
        (x, y), colour = points[:, np.isfinite(points).all(0)], COLOURS[group]
        axes.plot(x[:300], y[:300], ".", color=colour, ms=3, alpha=0.5)
        axes.plot([], [], color=colour, label=f"{group} group")
        counts = np.histogram2d(y, x, (EDGES, EDGES))[0]
        if counts.sum() < 10:
            continue
        # Scott's rule for a kernel's width, in bins.
        width = np.array([y.std(), x.std()]) * len(x) ** (-1 / 6) / (EDGES[1] - EDGES[0])
        density = gaussian_filter(counts, np.maximum(width, 1), mode="constant")
        ordered = np.sort(density, axis=None)
        levels = ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), [0.15, 0.5])]
        axes.contour(centres, centres, density, np.unique(levels), colors=colour, linewidths=1)
    axes.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5))


ANALYSIS = Analysis(
    "seeing-and-refusing",
    "Do the two groups differ in what they see, or only in refusal?",
    report=report,
    rows=rows,
    position=32,
)
