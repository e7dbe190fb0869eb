"""What to trust when wrong answers have a price (Whitehead et al., arXiv:2204.13631)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Estimate, Row
from harness.analysis.statistics import differences
from harness.plugin import Analysis
from harness.plugin.analyses import UNSTEERED
from harness.report.blocks import Finding, Number, Part, Sentence, Table
from harness.report.numbers import Column
from harness.report.wording import conclusion, evidence, sentence
from harness.scoring.outcomes import INCORRECT, INVALID
from harness_plugins.analyses import changes, columns
from harness_plugins.analyses.sweeps import ALPHA_SWEEP
from harness_plugins.metrics import COSTS

if TYPE_CHECKING:
    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

RELIABILITY = next(iter(COSTS))
TERMS = (
    "Of the decided replies to questions with gold, coverage is the share that do not abstain, and "
    "risk the share of those that are not right. Reliability scores +1 for a right answer or a "
    "warranted abstention, 0 for a needless one, and minus the cost for anything else. The "
    "threshold withholds the baseline's least confident answers, down to the same coverage."
)
COLUMNS = [
    Column("n", RELIABILITY, "n"),
    Column("coverage", "coverage"),
    Column("risk", "risk"),
    Column("threshold's risk", "threshold_risk"),
    *(Column(f"reliability, cost {cost}", name, "signed") for name, cost in COSTS.items()),
]


def rows(task: TaskReplies) -> Iterator[Row]:
    """The best cell's paired lead over the runner-up, on the items that all of them decided."""
    cells = [c for c in task.cells if c.arm in task.model.main_arms and "all" in task.splits(c)]
    if len(cells) < 2:
        return
    gains = np.array([task.right(c) - task.cells[c].share(INCORRECT, INVALID) for c in cells])
    if (chosen := np.isfinite(gains).all(0)).any():
        best, second = np.argsort(-gains[:, chosen].sum(1), kind="stable")[:2]
        # Halved, since `differences` takes changes from -1 to 1.
        (half,) = differences(task.photos[chosen], (gains[best] - gains[second])[chosen] / 2)
        lead = Estimate._make([*(x and 2 * x for x in half[:3]), half.n])
        yield from task.rows(cells[best], "all", {"reliability_lead": lead})


def _findings(results: Results) -> Iterator[Finding]:
    def best_at_ten(row: Row) -> str:
        rivals = results.select("effective_reliability_10", task=row.task, split="all")
        return changes.name_of(results, max((r for r in rivals if r.n), key=lambda r: r.value or 0))

    def lead(row: Row) -> Sentence:
        other = best_at_ten(row)
        but = f", but {other} leads at a cost of 10" * (other != changes.name_of(results, row))
        return sentence("{}{}", results.say(row, "signed"), but)

    for leads in changes.by_cell(results.select("reliability_lead")):
        name = changes.name_of(results, leads[0])
        sides = {results.place(row.task): evidence(row) for row in leads}
        tie = f"{name} and the runner-up are equally reliable"
        claim = f"{name} is the most reliable"
        headline = conclusion(sides, (claim, tie, tie), claim)
        words = "With +1 for a right reply and −1 for a wrong one, it leads the runner-up by {}."
        yield Finding("Best condition", headline, [sentence(words, results.each(leads, lead))])


def _ranked(table: Table) -> Table:
    """Each task's lines, best first."""
    at = table.headers.index(COLUMNS[4].header)
    tasks = list(dict.fromkeys(line[0] for line in table.lines))

    def place(line: Sentence) -> tuple[int, float]:
        merit = entry.value if isinstance(entry := line[at], Number) else None
        return tasks.index(line[0]), np.inf if merit is None else -merit

    return replace(table, lines=sorted(table.lines, key=place))


def report(results: Results) -> Iterator[Part | None]:
    if not (results.model.study or results.model.is_tuned):
        yield from _findings(results)
    arms, unit = results.model.main_arms, "(coverage and risk in %)"
    ranking = results.table(
        "ranking",
        f"Conditions ranked by effective reliability {unit}",
        f"Best first, at a cost of 1. {TERMS}",
        columns.CELL,
        COLUMNS,
        task=tuple(row.task for row in results.select("reliability_lead")),
        split="all",
        arm=arms,
    )
    yield ranking and _ranked(ranking)
    if any(row.arm != UNSTEERED and row.n for row in results.select(RELIABILITY, split="test")):
        title = f"Reliability on held-out photos {unit}"
        yield results.table(
            "reliability", title, TERMS, columns.CELL, COLUMNS, split="test", arm=arms
        )
        title, by = f"Reliability by steering strength, on test photos {unit}", ("task", "alpha")
        yield results.table(
            "alpha-reliability", title, TERMS, by, COLUMNS, True, arm=ALPHA_SWEEP.name
        )


ANALYSIS = Analysis(
    "reliability",
    "Which way of asking is best, once a wrong answer has a price?",
    report=report,
    rows=rows,
    position=62,
)
