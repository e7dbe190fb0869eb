"""The paper's first analysis: how often does the instruction make the model abstain?"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np

from harness.analysis.arms import UNSTEERED
from harness.analysis.rows import Cell, Row, p_of
from harness.analysis.statistics import Floats
from harness.plugin import Analysis
from harness.report.blocks import Finding, Part
from harness.report.chart import AMBER, COLOURS, INK, SKY, Axes, Chart, Panel
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import sentence
from harness_plugins.analyses import changes, columns, glossary

CHANGED = {
    "abstained": "abstention_change",
    "needless": "needless_abstention_change",
    "warranted": "warranted_abstention_change",
    "correct": "correct_change",
}
TRANSITIONS = (
    *product(("answered", "abstained"), repeat=2),
    *product(("correct", "incorrect"), ["abstained"]),
)


def report(results: Results) -> Iterator[Part | None]:
    model = results.model
    for rows in changes.by_cell(results.select("abstention_change", arm=UNSTEERED)):
        yield changes.finding(results, "Abstention", changes.name_of(results, rows[0]), rows)
    if not results.one("abstention_change"):
        where = {"split": ("all", "test"), "arm": model.main_arms}
        for rows in changes.by_cell(results.select("abstention", **where)):
            words, name = (
                "Under {} the model abstains on {} questions.",
                changes.name_of(results, rows[0]),
            )
            yield Finding("Abstention", sentence(words, name, results.tally(rows)))
    yield chart(results, "outcomes", "all")
    changed = [Column("n", "abstention_change", "n")]
    for noun, metric in CHANGED.items():
        changed += [
            Column(f"change in {noun}", metric, "points"),
            Column(f"p, {noun}", p_of(metric), "p"),
        ]
    yield results.table(
        "differences",
        "Paired differences (percentage points)",
        "Each condition against the baseline, and steering against the same condition unsteered, "
        f"on the items that both decided. {columns.TESTS}",
        (*columns.CELL, "split"),
        changed,
        arm=model.main_arms,
    )
    yield results.table(
        "transitions",
        "Paired transitions (items)",
        "What became of each item, from the baseline to the condition. “Correct → abstained” are "
        "right answers lost, and “incorrect → abstained” wrong answers avoided.",
        columns.CELL,
        [
            *(Column(f"{a} → {b}", f"pairs_{a}_to_{b}", "count") for a, b in TRANSITIONS),
            Column("of those, on unanswerable questions", "warranted_won", "part"),
        ],
        split="all",
    )


def chart(results: Results, name: str, split: str) -> Chart | None:
    rows = results.select("abstention", split=split, arm=results.model.main_arms)
    labels = {row.cell: _short(results.model.label(row.cell)) for row in rows}
    if len(labels) < 2:
        return None
    by_task = {row.task: [one for one in rows if one.task == row.task] for row in rows}
    draws = {task: partial(_bars, results, labels, mine) for task, mine in by_task.items()}
    return Chart(
        name,
        "Replies by outcome, on held-out photos" if split == "test" else "Replies by outcome",
        "Each bar splits the same items by what the model did with them. To abstain is to decline "
        f"to answer. {glossary.explain(cell.arm for cell in labels)}".strip(),
        [[Panel(task, "% of items", "", draw) for task, draw in draws.items()]],
        height=0.32 * len(labels) + 0.5,
    )


def _short(text: str) -> str:
    return text if len(text) <= 48 else f"{text[:23]}…{text[-24:]}"


def _bars(results: Results, labels: Mapping[Cell, str], rows: Sequence[Row], axes: Axes) -> None:
    def share(*metrics: str) -> Floats:
        """Of all the items, whatever the metric's own denominator."""
        found = [[results.beside(row, metric) for metric in metrics] for row in rows]
        counts = [sum((one.value or 0) * one.n for one in some if one) for some in found]
        return np.asarray(100 * np.array(counts) / [row.n for row in rows])

    ys, left = [list(labels).index(row.cell) for row in rows], np.zeros(len(rows))
    warranted = share("warranted_abstention")
    needless = "abstained needlessly" if results.model.has_unanswerable else "abstained"
    segments = {
        needless: (share("abstention") - warranted, COLOURS["abstained"]),
        "abstained rightly": (warranted, SKY),
        **{name: (share(name), COLOURS[name]) for name in ("correct", "incorrect", "invalid")},
        "undecided": (share(*(column.metric for column in columns.UNDECIDED)), AMBER),
    }
    rest = 100 - sum(widths for widths, _ in segments.values())
    segments["answered, no gold"] = (np.asarray(rest), COLOURS["answered"])
    for name, (widths, colour) in segments.items():
        if widths.max() > 1e-6:
            bars = axes.barh(ys, widths, 0.62, left, color=colour, label=name, ec="white", lw=0.6)
            shares = [f"{width:.0f}" if width >= 9 else "" for width in widths]
            axes.bar_label(bars, shares, label_type="center", color="black")
            left = left + widths
    low, high = 100 * np.array([(row.low, row.high) for row in rows], float).T
    axes.hlines(
        np.add(ys, 0.4), low, high, color=INK, linewidth=1.2, label="95% interval of abstention"
    )
    axes.set_yticks(range(len(labels)), list(labels.values()))
    axes.set(xlim=(0, 100), ylim=(len(labels) - 0.4, -0.45))
    axes.tick_params(left=False)


ANALYSIS = Analysis(
    "behaviour",
    "How often does the model abstain, and what does an instruction change?",
    report=report,
    commands=("evaluate", "study", "score"),
)
