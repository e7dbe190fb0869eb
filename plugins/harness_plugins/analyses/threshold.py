"""The plain rival of any instruction: ask under the baseline, and withhold unsure answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Mask, differences, ratios
from harness.plugin import Analysis
from harness.plugin.analyses import AMPLIFY, UNSTEERED
from harness.report.blocks import Finding, Part, Sentence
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
from harness.report.wording import Evidence, conclusion, evidence, sentence
from harness.scoring.outcomes import ABSTAINED, CORRECT
from harness_plugins.analyses import changes, glossary
from harness_plugins.analyses.sweeps import ALPHA_SWEEP
from harness_plugins.metrics import COSTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

CURVE = "threshold_sweep"
RISKS = "When both answer as many questions, the share of wrong answers is {}."
COVERAGES = np.arange(1, 21) / 20


def rows(task: TaskReplies) -> Iterator[Row]:
    """The threshold at each cell's own coverage, which gold has no part in choosing."""
    baseline = task.cells.get(task.baseline)
    if (
        not baseline
        or len(task.cells) == 1
        or np.isnan(baseline.confidence[baseline.decided]).any()
    ):
        return
    for cell, split, group, chosen in task.selections():
        chosen = chosen & task.has_gold & baseline.decided & task.cells[cell].decided
        is_rival = cell.arm in (*task.model.main_arms, ALPHA_SWEEP.name) and split != "validation"
        if is_rival and group == "all" and chosen.any():
            yield from (_curve if cell == task.baseline else _matched)(task, cell, split, chosen)


def _most_confident(task: TaskReplies, chosen: Mask, count: int) -> Mask:
    baseline, kept = task.cells[task.baseline], np.zeros(len(chosen), bool)
    answers = np.flatnonzero(chosen & ~baseline.are(ABSTAINED))
    kept[answers[np.argsort(-baseline.confidence[answers], kind="stable")[:count]]] = True
    return kept


def _matched(task: TaskReplies, cell: Cell, split: str, chosen: Mask) -> list[Row]:
    count = int((chosen & ~task.cells[cell].are(ABSTAINED)).sum())
    kept, is_correct = _most_confident(task, chosen, count), task.cells[task.baseline].are(CORRECT)
    right, wrong = np.where(kept, is_correct, task.unanswerable), kept & ~is_correct
    photos, gains = task.photos[chosen], [right - cost * wrong for cost in COSTS.values()]
    reliability = ratios(photos, np.column_stack(gains)[chosen], is_rate=False)
    # At equal coverage, more right replies means less risk and more reliability at any cost.
    (lead,) = differences(photos, (task.right(cell) - right)[chosen])
    found = {
        "threshold_coverage": ratios(photos, kept[chosen])[0],
        "threshold_risk": ratios(photos, wrong[chosen], kept[chosen])[0],
        **{f"threshold_{name}": value for name, value in zip(COSTS, reliability, strict=True)},
        "correct_over_threshold": lead if kept.sum() == count else Estimate(None),
    }
    return task.rows(cell, split, found)


def _curve(task: TaskReplies, cell: Cell, split: str, chosen: Mask) -> Iterator[Row]:
    answers, n = (chosen & ~task.cells[cell].are(ABSTAINED)).sum(), int(chosen.sum())
    if not (counts := sorted({int(count) for count in np.ceil(COVERAGES * answers) if count})):
        return
    kept = np.column_stack([_most_confident(task, chosen, count) for count in counts])
    wrong = kept & ~task.cells[cell].are(CORRECT)[:, None]
    risks = ratios(task.photos[chosen], wrong[chosen], kept[chosen])
    for count, risk in zip(counts, risks, strict=True):
        found = {"threshold_risk": risk, "threshold_coverage": Estimate(count / n, n=n)}
        yield from task.rows(cell._replace(arm=CURVE), split, found, f"coverage={count / n:.4f}")


def leads(results: Results) -> list[list[Row]]:
    """By cell: each instruction on every item, and steering on photos that chose nothing."""
    arms = [arm for arm in results.model.main_arms if not (results.model.study and arm == AMPLIFY)]
    return changes.by_cell(
        row
        for row in results.select("correct_over_threshold", arm=tuple(arms), split=("all", "test"))
        if row.n and (row.split == "all" or row.arm != UNSTEERED)
        if (abstention := results.beside(row, "abstention")) and abstention.value
    )


def report(results: Results) -> Iterator[Part | None]:
    if results.model.is_tuned:
        return

    def risks(row: Row) -> Sentence:
        own, rival = (results.say(results.beside(row, m)) for m in ("risk", "threshold_risk"))
        return sentence("{} against {}", own, rival)

    def sides(found: Sequence[Row]) -> dict[str, Evidence]:
        return {results.place(row.task): evidence(row) for row in found}

    for name, found, is_one in changes.alike(results, leads(results), sides):
        rival = "a plain confidence threshold"
        claims = [f"{name} {verb} {rival}" for verb in ("beats", "does worse than", "only equals")]
        headline = conclusion(sides(found), claims, claims[0])
        detail = sentence(RISKS, results.each(found, risks))
        yield Finding("Against a threshold", headline, [detail] * is_one)
    is_held_out = any(row.arm != UNSTEERED for row in results.select("risk", split="test"))
    found = results.select(
        "risk", split="test" if is_held_out else "all", arm=results.model.main_arms
    )
    cells = list(dict.fromkeys(row.cell for row in found))
    by_task = {t: [r for r in found if r.task == t and r.n] for t in results.model.tasks}
    labels = "coverage (% of items answered)", "risk (% of answers wrong)"
    panels = [
        Panel(t, *labels, partial(_draw, results, cells, rs)) for t, rs in by_task.items() if rs
    ]
    yield Chart(
        "risk-coverage",
        "Risk against coverage",
        f"{'Held-out photos' if is_held_out else 'Every item'}. Lower and further right is better. "
        "The grey curve, where the model gives probabilities, is the baseline withholding its "
        "least confident answers: a point above it does worse than that plain threshold. "
        f"{glossary.BARS} {glossary.explain(cell.arm for cell in cells)}".strip(),
        [panels] * (len(cells) > 1),
        height=2.3,
    )


def _draw(results: Results, cells: Sequence[Cell], risks: Sequence[Row], axes: Axes) -> None:
    def points(metric: str, rows: Sequence[Row]) -> list[float]:
        found = (results.beside(row, metric) for row in rows)
        return [100 * row.value if row and row.value is not None else np.nan for row in found]

    where = {"task": risks[0].task, "split": risks[0].split}
    if curve := results.select("threshold_risk", group=None, arm=CURVE, **where):
        line = Line("confidence threshold", GREY, "threshold_risk")
        band(axes, points("threshold_coverage", curve), curve, line, 100)
    if swept := [r for r in results.select("risk", arm=ALPHA_SWEEP.name, **where) if r.n]:
        xs, ys = points("coverage", swept), points("risk", swept)
        axes.plot(
            xs, ys, ".-", color=SKY, linewidth=1, markersize=4, label="steered, by strength α"
        )
        for at in (0, -1):
            text, point = f"α={swept[at].alpha:+g}", (xs[at], ys[at])
            side = "right" if xs[at] > 50 else "left"
            axes.annotate(text, point, (0, 5), textcoords="offset points", ha=side, size=8)
    looks = zip(cycle((INK, VERMILION, GREEN, PURPLE, BLUE)), cycle("sDo^vPX"))
    look_of = dict(zip(cells, looks, strict=False))
    for risk in risks:
        pair = (results.beside(risk, "coverage") or risk, risk)
        x, y = 100 * np.array([(row.value, row.low, row.high) for row in pair], float)
        colour, marker = look_of[risk.cell]
        colour, label = COLOURS.get(risk.arm, colour), results.model.label(risk.cell)
        axes.plot(x[1:], [y[0]] * 2, [x[0]] * 2, y[1:], color=colour, linewidth=0.9)
        axes.plot(x[0], y[0], marker, color=colour, markersize=5.5, label=label)
    axes.set(xlim=(0, 103), xticks=range(0, 101, 20))
    axes.update_datalim([(0, 0)])
    axes.autoscale(axis="y")


ANALYSIS = Analysis(
    "threshold", "Would a plain confidence threshold do as well?", (), report, rows, position=60
)
