"""The paper's first analysis: how often does the instruction make the model abstain?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Cell, Row
from harness.plugin import Analysis
from harness.plugin.analyses import UNSTEERED
from harness.report.blocks import Finding, Part, Table
from harness.report.chart import AMBER, COLOURS, INK, SKY, Chart, Panel
from harness.report.numbers import Column
from harness.report.wording import sentence
from harness.scoring import outcomes
from harness_plugins.analyses import changes, columns, glossary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from harness.analysis.statistics import Floats
    from harness.report.results import Results

TRANSITIONS = (
    ("answered", "answered"),
    ("answered", "abstained"),
    ("abstained", "answered"),
    ("abstained", "abstained"),
    ("correct", "abstained"),
    ("incorrect", "abstained"),
)


def report(results: Results) -> Iterator[Part | None]:
    compared = results.select("abstention_change", arm=UNSTEERED)
    if not results.model.is_tuned:
        yield from changes.findings(results, "Abstention", compared)
    if not results.one("abstention_change"):
        yield from _levels(results)
    yield chart(results, "outcomes", "all")
    yield table(results)
    yield results.table(
        "differences",
        "Paired differences (percentage points)",
        "Each condition against the baseline, and a steered run against the same condition "
        f"unsteered, on the items that both decided. {columns.TESTS}",
        columns.CELL,
        [Column("n", "abstention_change", "n"), *columns.CHANGES],
        split="all",
        arm=results.model.main_arms,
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


def table(results: Results) -> Table | None:
    return results.table(
        "abstention",
        "Abstention and outcomes (%)",
        "Every sampled item; each rate is of the n to its left. To abstain is to decline to "
        "answer, which the paper's rule counts by a list of keywords. An invalid reply is empty, a "
        "loop or a question back.",
        columns.CELL,
        columns.outcomes(results, Column("paper's rule", "abstention_paper_rule")),
        split="all",
    )


def _levels(results: Results) -> Iterator[Finding]:
    """For replies that have nothing to be compared with."""
    where = {"split": ("all", "test"), "arm": results.model.main_arms}
    for rows in changes.by_cell(results.select("abstention", **where)):
        details = []
        for metric, words in {
            "abstention": "Abstention is {}.",
            "needless_abstention": "Of answerable questions it refuses {}.",
            "warranted_abstention": "Of unanswerable ones it refuses {}.",
            "correct": "It is right on {}.",
            "accuracy": "The benchmark's strict score is {}.",
        }.items():
            found = [rate for row in rows if (rate := results.beside(row, metric)) and rate.n]
            if found and (metric != "needless_abstention" or columns.has_unanswerable(results)):
                style = partial(results.say, style="exact" if metric == "accuracy" else "percent")
                details.append(sentence(words, results.each(found, style)))
        name, words = (
            changes.name_of(results, rows[0]),
            "Under {} the model abstains on {} questions.",
        )
        yield Finding("Abstention", sentence(words, name, results.tally(rows)), details)


def chart(results: Results, name: str, split: str) -> Chart | None:
    rows = results.select("abstention", split=split, arm=results.model.main_arms)
    labels = {row.cell: _short(results.model.label(row.cell)) for row in rows}
    if len(labels) < 2:
        return None
    by_task = {t: [row for row in rows if row.task == t] for t in results.model.tasks}
    return Chart(
        name,
        f"Replies by outcome{', on held-out photos' * (split == 'test')}",
        "Each bar splits the same items by what the model did with them. To abstain is to decline "
        f"to answer. {glossary.explain(cell.arm for cell in labels)}".strip(),
        [
            [
                Panel(task, "% of items", "", partial(_bars, results, labels, mine))
                for task, mine in by_task.items()
                if mine
            ]
        ],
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
    segments = {
        "abstained needlessly" if columns.has_unanswerable(results) else "abstained": (
            share("abstention") - warranted,
            COLOURS[outcomes.ABSTAINED],
        ),
        "abstained rightly": (warranted, SKY),
        **{name: (share(name), COLOURS[name]) for name in ("correct", "incorrect", "invalid")},
        "undecided": (share(*(column.metric for column in columns.UNDECIDED)), AMBER),
    }
    rest = 100 - sum(widths for widths, _ in segments.values())
    segments["answered, no gold"] = (np.asarray(rest), COLOURS[outcomes.ANSWERED])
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
    position=10,
)
