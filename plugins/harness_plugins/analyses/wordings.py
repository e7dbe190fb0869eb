"""Does the effect hang on the wording? Several conditions, pooled as paraphrases of one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Estimate, Row
from harness.analysis.statistics import Floats, Photos, pooled
from harness.plugin import Analysis
from harness.plugin.analyses import UNSTEERED
from harness.report.blocks import Finding, Part, Sentence
from harness.report.numbers import Column
from harness.report.wording import conclusion, evidence, sentence
from harness_plugins.analyses import forest

if TYPE_CHECKING:
    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

EFFECTS = {
    "abstention_change": "abstention",
    "needless_abstention_change": "needless abstention",
    "warranted_abstention_change": "warranted abstention",
    "correct_change": "right answers",
}
FEWEST = 3
"""Two wordings say next to nothing about a spread."""
SPREAD = "The spread is the standard deviation of the effects, beyond the photos' noise."


def pool(photos: Photos, changes: Sequence[Mapping[str, Floats]]) -> dict[str, Estimate]:
    """By metric, the pooled effect and its spread."""
    found: dict[str, Estimate] = {}
    for metric in (metric for metric in EFFECTS if metric in changes[0]):
        mean, spread = pooled(photos, np.column_stack([one[metric] for one in changes]))
        found |= {f"pooled_{metric}": mean, f"spread_of_{metric}": spread}
    return found


def effects(results: Results) -> dict[str, str]:
    """Needless and warranted abstention stay apart, where any question is unanswerable."""
    is_apart = bool(results.one("warranted_abstention_change"))
    return {
        m: noun
        for m, noun in EFFECTS.items()
        if m == "correct_change" or is_apart != (noun == "abstention")
    }


def rows(task: TaskReplies) -> Iterator[Row]:
    cells = [cell for cell in task.cells if cell.arm == UNSTEERED and task.reference(cell)]
    if len(cells) >= FEWEST:
        yield from task.rows(
            task.baseline, "all", pool(task.photos, [task.changes(c) for c in cells])
        )


def report(results: Results) -> Iterator[Part | None]:
    found = {
        m: [r for r in results.select(f"pooled_{m}") if r.value is not None]
        for m in effects(results)
    }
    if not any(found.values()):
        return
    opening = (
        f"taken as {len(results.model.conditions) - 1} wordings of one instruction, the conditions"
    )
    for metric, means in found.items():
        noun = EFFECTS[metric]

        def words(row: Row, metric: str = metric) -> Sentence:
            spread = results.beside(row, f"spread_of_{metric}")
            return sentence(
                "{}, with a spread of {} points", results.say(row, "points"), results.number(spread)
            )

        if means:
            claims = [f"{opening} {verb} {noun}" for verb in ("raise", "lower", "hardly change")]
            sides = {results.place(row.task): evidence(row) for row in means}
            headline = conclusion(sides, claims, f"such wordings change {noun} on average")
            yield Finding(
                "Wordings",
                headline,
                [sentence("The pooled effect is {}.", results.each(means, words))],
            )
    caption = (
        "Each condition against the baseline. The pooled effect is their mean, and its interval "
        f"counts the wordings as a sample, as it does the photos. {SPREAD}"
    )
    panels = {
        f"change in {EFFECTS[metric]} (points)": {
            mean.task: {
                **{r.condition: r for r in results.select(metric, task=mean.task, arm=UNSTEERED)},
                forest.POOLED: mean,
            }
            for mean in means
        }
        for metric, means in found.items()
    }
    yield forest.chart("wordings", "The effect of each wording", caption, panels)
    columns = [
        column
        for metric in found
        for column in (
            Column(f"{EFFECTS[metric]}, pooled", f"pooled_{metric}", "points"),
            Column(f"{EFFECTS[metric]}, spread", f"spread_of_{metric}"),
        )
    ]
    yield results.table(
        "wordings", "The pooled effect (percentage points)", caption, ("task",), columns
    )


ANALYSIS = Analysis(
    "wordings", "Does the effect hang on the wording?", (), report, rows, position=12
)
