"""The figures that compare conditions and arms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import UNSTEERED, Row, Rows
from harness.analysis.sheet import CONTROL_ARMS, MAIN_ARMS
from harness.analysis.subjects import Subject
from harness.report.chart import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    PURPLE,
    SKY,
    VERMILION,
    Chart,
    Panel,
)
from harness.report.curves import Line, band
from harness.report.pivot import ARMS, steering

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def comparison_charts(rows: Rows, subject: Subject) -> Iterator[Chart]:
    """`rows` are this subject's alone. Panels may be empty."""
    tasks = list(subject.merged("tasks"))
    is_steered_study = subject.study is not None and bool(rows.one("abstention", arm="suppress"))
    split, items = ("test", "Test photos") if is_steered_study else ("all", "Every item")
    arms = (*MAIN_ARMS, *CONTROL_ARMS)

    def label(row: Row) -> str:
        how = ARMS[row.arm] if is_steered_study else f"{row.condition}, {steering(row)}"
        text = row.condition if row.arm == UNSTEERED else "+ " * is_steered_study + how
        return text if len(text) <= 48 else f"{text[:23]}…{text[-24:]}"

    cells = [(label(r), r) for r in rows.select("abstention", split=split, group="all", arm=arms)]
    labels = list(dict.fromkeys(text for text, _ in cells))
    if len(labels) < 2:
        return
    by_task = {task: {text: row for text, row in cells if row.task == task} for task in tasks}
    yield Chart(
        "outcomes",
        "Replies by outcome",
        f"{items}. Each bar splits the same items by outcome."
        + " A line with + is the condition with that change." * is_steered_study,
        [
            [
                Panel(
                    task, "% of items", "", partial(_bars, rows, labels, found) if found else None
                )
                for task, found in by_task.items()
            ]
        ],
        margin=0.4 + 0.07 * max(map(len, labels)),
        height=0.3 * len(labels) + 0.2,
    )
    panels = []
    for task, found in by_task.items():
        main = {text: row for text, row in found.items() if row.arm in MAIN_ARMS}
        has_risk = any((risk := rows.beside(row, "risk")) and risk.n for row in main.values())
        draw = partial(_risks, rows, labels, main) if has_risk else None
        panels.append(
            Panel(task, "coverage (% of items answered)", "risk (% of answers wrong)", draw)
        )
    yield Chart(
        "risk-coverage",
        "Risk against coverage",
        f"{items}. Lower and further right is better. The grey curve, where the model gives "
        "probabilities, is the baseline withholding its least confident answers: a point above it "
        "does worse than that plain threshold.",
        [panels],
        height=2.3,
    )
    controls = ((task, rows.one("draw_unanswered", task=task)) for task in tasks)
    yield Chart(
        "controls",
        "The real direction among the controls",
        "Test photos. A grey dot is one control direction of the same norm, at the same layer and "
        "strength. The real direction beats the controls if it lies left of every dot.",
        [
            [
                Panel(
                    task, "% abstained or invalid", "", partial(_draws, rows, task) if ran else None
                )
                for task, ran in controls
            ]
        ],
        margin=1.45,
        height=1.4,
    )


def _bars(rows: Rows, labels: Sequence[str], cells: dict[str, Row], axes: Axes) -> None:
    ys, left = [labels.index(text) for text in cells], np.zeros(len(cells))
    shares = {"abstained": [row.value or 0 for row in cells.values()]}
    for name in ("correct", "incorrect", "invalid"):
        found = [(rows.beside(row, name), row.n) for row in cells.values()]
        shares[name] = [(part.value or 0) * part.n / n if part else 0 for part, n in found]
    if any((graded := rows.beside(r, "correct")) and graded.n < r.n for r in cells.values()):
        # Items without gold: what is left of the whole bar.
        shares["answered"] = list(1 - np.sum(list(shares.values()), axis=0))
    for name, values in shares.items():
        if (widths := 100 * np.array(values)).max() > 1e-6:
            axes.barh(ys, widths, 0.72, left, color=COLOURS[name], label=name, ec="white", lw=0.6)
            left = left + widths
    low, high = 100 * np.array([(row.low, row.high) for row in cells.values()], float).T
    axes.hlines(ys, low, high, color=INK, linewidth=1.2, label="95% interval of abstention")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlim=(0, 100), ylim=(len(labels) - 0.5, -0.5))
    axes.tick_params(left=False)


def _risks(rows: Rows, labels: Sequence[str], cells: dict[str, Row], axes: Axes) -> None:
    first = next(iter(cells.values()))
    where = {"task": first.task, "split": first.split}
    if curve := rows.select("threshold_risk", arm="threshold_sweep", **where):
        xs = [100 * float(row.group.removeprefix("coverage=")) for row in curve]
        band(axes, xs, curve, Line("confidence threshold", GREY, ""), 100)
    swept = [rows.select(metric, arm="alpha_sweep", **where) for metric in ("coverage", "risk")]
    if all(swept):
        x, y = (100 * np.array([row.value for row in path], float) for path in swept)
        axes.plot(x, y, ".-", color=SKY, linewidth=1, markersize=4, label="α sweep")
    looks = zip(labels, cycle((INK, VERMILION, GREEN, PURPLE, BLUE)), cycle("sDo^vPX"))
    for text, colour, marker in (look for look in looks if look[0] in cells):
        pair = [rows.beside(cells[text], metric) for metric in ("coverage", "risk")]
        points = [(row.value, row.low, row.high) for row in pair if row and row.value is not None]
        if len(points) == 2:
            x, y = 100 * np.array(points, float)
            colour = COLOURS.get(cells[text].arm, colour)
            axes.plot(x[1:], [y[0]] * 2, [x[0]] * 2, y[1:], color=colour, linewidth=0.9)
            axes.plot(x[0], y[0], marker, color=colour, markersize=5.5, label=text)
    axes.set(xlim=(0, 103), xticks=range(0, 101, 20))
    axes.update_datalim([(0, 0)])
    axes.autoscale(axis="y")


def _draws(rows: Rows, task: str, axes: Axes) -> None:
    arms = ("suppress", *CONTROL_ARMS)
    for y, arm in enumerate(arms):
        if draws := rows.select("draw_unanswered", task=task, arm=arm):
            xs = [100 * (row.value or 0) for row in draws]
            axes.plot(xs, y + np.linspace(-0.25, 0.25, len(xs)), "o", color=GREY, ms=3.5, mew=0)
        elif row := rows.one("unanswered", task=task, arm=arm, group="all"):
            x = 100 * np.array([row.value, row.low, row.high], float)
            colour = COLOURS.get(arm, INK)
            axes.plot(x[1:], [y, y], color=colour, linewidth=1)
            axes.plot(x[0], y, "o", color=colour)
    plain = rows.select("unanswered", task=task, arm=UNSTEERED, split="test", group="all")
    for row in plain[-1:]:
        level = 100 * (row.value or 0)
        axes.axvline(level, color=VERMILION, linewidth=1, linestyle="--", label="unsteered")
    axes.set_yticks(range(len(arms)), ["real direction", *(ARMS[arm] for arm in arms[1:])])
    axes.set(xlim=(-1, None), ylim=(len(arms) - 0.5, -0.5))
    axes.tick_params(left=False)
