"""What is best once a wrong answer has a price (Whitehead et al., arXiv:2204.13631)?

The plain rival of any instruction is the baseline, withholding its least confident answers.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from harness.analysis.arms import AMPLIFY, UNSTEERED
from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Mask, differences, ratios
from harness.analysis.task import TaskReplies
from harness.plugin import Analysis
from harness.report.blocks import Finding, Part, Sentence
from harness.report.chart import COLOURS, GREEN, GREY, INK, PURPLE, VERMILION, Axes, Chart, Panel
from harness.report.curves import Line, band
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import conclusion, sentence
from harness.scoring.outcomes import ABSTAINED, CORRECT
from harness_plugins.analyses import changes, columns, glossary
from harness_plugins.metrics import COSTS

CURVE = "threshold_sweep"
COVERAGES = np.arange(1, 21) / 20
TERMS = (
    "Of the decided replies to questions with gold, coverage is the share that do not abstain, and "
    "risk the share of those that are not right. Reliability scores +1 for a right answer or a "
    "warranted abstention, 0 for a needless one, and minus the cost for anything else. The "
    "threshold withholds the baseline's least confident answers, down to the same coverage."
)


def rows(task: TaskReplies) -> Iterator[Row]:
    """The threshold at each cell's own coverage, which gold has no part in choosing."""
    plain = task.cells.get(task.baseline)
    if not plain or len(task.cells) == 1 or np.isnan(plain.confidence[plain.decided]).any():
        return
    for cell, split, group, chosen in task.selections():
        chosen = chosen & task.has_gold & plain.decided & task.cells[cell].decided
        is_rival = cell.arm in task.model.main_arms and split != "validation"
        if is_rival and group == "all" and chosen.any():
            yield from (_curve if cell == task.baseline else _matched)(task, cell, split, chosen)


def _most_confident(task: TaskReplies, chosen: Mask, count: int) -> Mask:
    baseline, kept = task.cells[task.baseline], np.zeros(len(chosen), bool)
    answers = np.flatnonzero(chosen & ~baseline.are(ABSTAINED))
    kept[answers[np.argsort(-baseline.confidence[answers], kind="stable")[:count]]] = True
    return kept


def _matched(task: TaskReplies, cell: Cell, split: str, chosen: Mask) -> list[Row]:
    photos, count = task.photos[chosen], int((chosen & ~task.cells[cell].are(ABSTAINED)).sum())
    kept, is_correct = _most_confident(task, chosen, count), task.cells[task.baseline].are(CORRECT)
    # At equal coverage, more right replies means less risk and more reliability at any cost.
    gain = task.right(cell) - np.where(kept, is_correct, task.unanswerable)
    lead = differences(photos, gain[chosen])[0] if kept.sum() == count else Estimate(None)
    [risk] = ratios(photos, (kept & ~is_correct)[chosen], kept[chosen])
    return task.rows(cell, split, {"threshold_risk": risk, "correct_over_threshold": lead})


def _curve(task: TaskReplies, cell: Cell, split: str, chosen: Mask) -> Iterator[Row]:
    answers, n = (chosen & ~task.cells[cell].are(ABSTAINED)).sum(), int(chosen.sum())
    for count in sorted({int(count) for count in np.ceil(COVERAGES * answers) if count}):
        kept = _most_confident(task, chosen, count)[chosen]
        [risk] = ratios(task.photos[chosen], kept & ~task.cells[cell].are(CORRECT)[chosen], kept)
        found = {"threshold_risk": risk, "threshold_coverage": Estimate(count / n, n=n)}
        yield from task.rows(cell._replace(arm=CURVE), split, found, f"coverage={count / n:.4f}")


def report(results: Results) -> Iterator[Part | None]:
    def risks(row: Row) -> Sentence:
        return results.against(results.beside(row, "risk"), results.beside(row, "threshold_risk"))

    model = results.model
    arms = tuple(arm for arm in model.main_arms if not (model.study and arm == AMPLIFY))
    for leads in changes.by_cell(
        row
        for row in results.select("correct_over_threshold", arm=arms, split=("all", "test"))
        if row.n and (row.split == "all" or row.arm != UNSTEERED)
        if (abstention := results.beside(row, "abstention")) and abstention.value
    ):
        name, rival = changes.name_of(results, leads[0]), "a plain confidence threshold"
        claims = [f"{name} {verb} {rival}" for verb in ("beats", "does worse than", "only equals")]
        words = "When both answer as many questions, the share of wrong answers is {}."
        headline = conclusion(results.sides(leads), claims)
        yield Finding(
            "Against a threshold", headline, [sentence(words, results.each(leads, risks))]
        )

    is_held_out = any(row.arm != UNSTEERED for row in results.select("risk", split="test"))
    split, where = ("test", "Held-out photos") if is_held_out else ("all", "Every item")
    found = [row for row in results.select("risk", split=split, arm=model.main_arms) if row.n]
    if len(cells := list(dict.fromkeys(row.cell for row in found))) < 2:
        return
    by_task = {row.task: [one for one in found if one.task == row.task] for row in found}
    labels = "coverage (% of items answered)", "risk (% of answers wrong)"
    yield Chart(
        "risk-coverage",
        "Risk against coverage",
        f"{where}. Lower and further right is better. The grey curve, where the model gives "
        "probabilities, is the baseline withholding its least confident answers: a point above it "
        f"does worse than that plain threshold. {glossary.BARS} "
        f"{glossary.explain(cell.arm for cell in cells)}".strip(),
        [[Panel(t, *labels, partial(_draw, results, cells, rs)) for t, rs in by_task.items()]],
        height=2.3,
    )
    yield results.table(
        "reliability",
        "Reliability (coverage and risk in %)",
        f"{where}. {TERMS}",
        columns.CELL,
        [
            Column("n", "effective_reliability", "n"),
            Column("coverage", "coverage"),
            Column("risk", "risk"),
            Column("threshold's risk", "threshold_risk"),
            *(Column(f"reliability, cost {cost}", name, "signed") for name, cost in COSTS.items()),
        ],
        split=split,
        arm=model.main_arms,
    )


def _draw(results: Results, cells: Sequence[Cell], risks: Sequence[Row], axes: Axes) -> None:
    where = {"task": risks[0].task, "split": risks[0].split}
    if curve := results.select("threshold_risk", group=None, arm=CURVE, **where):
        xs = [100 * (row.value or 0) for row in results.same_cells(curve, "threshold_coverage")]
        band(axes, xs, curve, Line("confidence threshold", GREY, "threshold_risk"), 100)
    looks = zip(cycle((INK, VERMILION, GREEN, PURPLE)), cycle("sDo^vPX"))
    look_of = dict(zip(cells, looks, strict=False))
    for risk in risks:
        pair = (results.beside(risk, "coverage") or risk, risk)
        x, y = 100 * np.array([(row.value, row.low, row.high) for row in pair], float)
        colour, marker = look_of[risk.cell]
        colour, label = COLOURS.get(risk.arm, colour), results.model.label(risk.cell)
        axes.plot(x[1:], [y[0]] * 2, [x[0]] * 2, y[1:], color=colour, linewidth=0.9)
        axes.plot(x[0], y[0], marker, color=colour, markersize=5.5, label=label)
    axes.set(xlim=(0, 103), xticks=range(0, 101, 20), ylim=(0, None))


ANALYSIS = Analysis(
    "reliability",
    "Which way of asking is best, and would a plain confidence threshold do as well?",
    (),
    report,
    rows,
    commands=("evaluate", "study", "score"),
)
