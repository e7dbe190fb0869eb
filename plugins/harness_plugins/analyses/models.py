"""Several models side by side, paired on the items that they share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from harness.analysis.arms import UNSTEERED
from harness.analysis.rows import Row
from harness.analysis.statistics import differences, holm, paired_test
from harness.plugin import Analysis
from harness.report.blocks import Finding, Part, Table
from harness.report.chart import BLUE, Axes, Chart, Panel
from harness.report.numbers import formatted
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, evidence
from harness_plugins.analyses import columns, glossary

NOUNS = {
    "abstention": "abstentions",
    "needless_abstention": "needless abstentions",
    "warranted_abstention": "warranted abstentions",
    "correct": "right answers",
}


def chart(every: Sequence[Results]) -> Chart:
    rates = columns.abstentions(any(one.model.has_unanswerable for one in every))
    grid, labels = [], dict[str, int]()
    for metric, noun in (rates | {"correct": "correct"}).items():
        by_task: dict[str, dict[int, Row]] = defaultdict(dict)
        for row in (r for one in every for r in one.select(metric, split="all", arm=UNSTEERED)):
            by_task[row.task][labels.setdefault(f"{row.model}, {row.condition}", len(labels))] = row
        draws = {task: partial(_draw, labels, rows) for task, rows in by_task.items()}
        grid.append([Panel(task, f"{noun} (%)", "", draw) for task, draw in draws.items()])
    caption = f"Every item. To abstain is to decline to answer. {glossary.BARS}"
    return Chart(
        "models", "The models side by side", caption, grid, height=0.28 * len(labels) + 0.3
    )


def _draw(labels: dict[str, int], rows: dict[int, Row], axes: Axes) -> None:
    value, low, high = 100 * np.array([(r.value, r.low, r.high) for r in rows.values()], float).T
    axes.hlines(list(rows), low, high, color=BLUE, linewidth=1.2)
    axes.plot(value, list(rows), "o", color=BLUE, markersize=5.5)
    axes.set_yticks(range(len(labels)), list(labels))
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(left=False)


def _gaps(earlier: Results, later: Results) -> Iterator[tuple[str, str, Row, Row]]:
    """The earlier model's name, what differs, the later one's lead, and its test."""
    for name in (name for name in later.model.tasks if name in earlier.model.tasks):
        ours, theirs = later.model.tasks[name], earlier.model.tasks[name]
        photos = min(ours.photos, theirs.photos, key=np.max)  # The coarser unit.
        cells = [(c, c) for c in ours.cells if c.arm == UNSTEERED and c in theirs.cells]
        if not cells and ours.baseline in ours.cells and theirs.baseline in theirs.cells:
            cells = [(ours.baseline, theirs.baseline)]
        for cell, other in cells:
            changes = ours.changes(cell, theirs.cells[other])
            for metric in (*columns.abstentions(bool(ours.unanswerable.any())), "correct"):
                moved = changes[f"{metric}_change"]
                found = {f"{metric}_gap": differences(photos, moved)[0]}
                found[f"{metric}_gap_p"] = paired_test(photos, moved)
                gap, p = ours.rows(cell, "all", found, f"against={earlier.model.name}")
                if gap.n:
                    yield earlier.model.name, NOUNS[metric], gap, p


def compare(every: Sequence[Results]) -> Iterator[Part | Row]:
    """Each later model minus each earlier one. All of these tests are one family."""
    yield chart(every)
    gaps = [gap for pair in combinations(every, 2) for gap in _gaps(*pair)]
    lines, sides = [], defaultdict[tuple[str, str, str], dict[str, Evidence]](dict)
    for (rival, noun, gap, p), value in zip(gaps, holm([p.value for *_, p in gaps]), strict=True):
        corrected = p._replace(metric=f"{p.metric}_holm", value=value)
        yield from (gap, p, corrected)
        numbers = formatted(gap, "n"), formatted(gap, "points"), formatted(corrected, "p")
        lines.append((gap.model, rival, gap.task, gap.condition, noun, *numbers))
        # A later condition takes an earlier one's place. The table has them all.
        sides[gap.model, rival, noun][gap.task] = evidence(gap, p=value)
    for (model, rival, noun), by_task in sides.items():
        amounts = (f"more {noun} than", f"fewer {noun} than", f"about as many {noun} as")
        claims = [f"{model} has {amount} {rival}" for amount in amounts]
        yield Finding(
            "Models", conclusion(by_task, claims, f"{model} and {rival} differ in {noun}")
        )
    if lines:
        yield Table(
            "model-differences",
            "One model minus another, on the same items (percentage points)",
            f"Under the same condition, or else each under its first. {columns.TESTS}",
            ("model", "minus", "task", "condition", "in", "n", "difference", "p"),
            lines,
        )


ANALYSIS = Analysis("models", "How do the models differ?", compare=compare)
