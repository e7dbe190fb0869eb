"""What the topics of a study share."""

from collections.abc import Iterator, Sequence
from functools import partial

from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Floats, ratios
from harness.analysis.task import TaskReplies
from harness.plugin import Analysis
from harness.report.chart import COLOURS
from harness.report.curves import Line
from harness.report.results import Results
from harness.scoring.outcomes import ABSTAINED, ANSWERED

topic = partial(Analysis, commands=["study"])
GROUPS = (
    "Of the answerable items that the baseline answers, the answered group also answers under "
    "the condition, and the abstained group does not."
)


def last_layer(results: Results) -> int:
    return int(results.model.measures["influence"].shape[-1] - 1)


def by_layer(
    task: TaskReplies, metric: str, cell: Cell, split: str, group: str, found: Sequence[Estimate]
) -> Iterator[Row]:
    for layer, estimate in enumerate(found):
        yield from task.rows(cell._replace(layer=layer), split, {metric: estimate}, group)


def means(task: TaskReplies, metric: str, cell: Cell, split: str, values: Floats) -> Iterator[Row]:
    """Each group's mean of `values [items, layers]`."""
    for group, members in task.behaviours.items():
        if (chosen := members & task.split(split)).any():
            found = ratios(task.photos[chosen], values[chosen], is_rate=False)
            yield from by_layer(task, metric, cell, split, group, found)


def group_lines(metric: str, *conditions: str) -> list[Line]:
    """A line for each group under each condition, the last one solid."""
    return [
        Line(
            f"{group} group, under {name}",
            COLOURS[group],
            metric,
            {"group": group, "condition": name},
            "-" if name == conditions[-1] else "--",
        )
        for group in (ANSWERED, ABSTAINED)
        for name in conditions
    ]
