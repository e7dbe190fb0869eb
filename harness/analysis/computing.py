"""A model's rows: every metric on every cell, the paired changes, and each analysis's own."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from harness.analysis.model import ScoredModel
from harness.analysis.pairs import holm_rows, paired_rows
from harness.analysis.rows import Row
from harness.analysis.statistics import ratios
from harness.analysis.task import TaskReplies
from harness.errors import InputError
from harness.plugin import Analysis

Made = TypeVar("Made")
log = logging.getLogger(__name__)


def rows_of(model: ScoredModel, analyses: Sequence[Analysis]) -> list[Row]:
    rates: list[Row] = []
    others: list[Row] = []
    # The products are many and small: on a busy machine, threads only wait for each other.
    with threadpool_limits(1, "blas"):
        for task in model.tasks.values():
            rates += _metric_rows(task)
            others += paired_rows(task)
            others += [row for one in analyses for row in attempt(model, one, one.rows, task)]
    others += list(holm_rows(others))
    for name in sorted({row.metric for row in rates} & {row.metric for row in others}):
        raise InputError(
            f"The metric {name!r} has the name of a result that an analysis gives. Rename the "
            "metric; the replies are stored, and `harness report` will use them."
        )
    return rates + others


def attempt(
    model: ScoredModel, analysis: Analysis, part: Callable[..., Iterable[Made]], *given: object
) -> list[Made]:
    """What a part of an analysis gives, or nothing once the analysis has failed on this model.

    Its later parts would take the missing rows for a lack of data.
    """
    if (name := f"the analysis {analysis.name}") in model.failures:
        return []
    try:
        return list(part(*given))
    except Exception as error:
        log.warning("Skipping %s, which failed: %r", name, error)
        model.failures[name] = error
        return []


def _metric_rows(task: TaskReplies) -> Iterator[Row]:
    names, is_rate = [m.name for m in task.metrics], [m.is_rate for m in task.metrics]
    for cell, split, group, chosen in task.selections() if names else ():
        replies = task.cells[cell]
        terms = replies.numerators[chosen], replies.denominators[chosen]
        found = ratios(task.photos[chosen], *terms, is_rate)
        yield from task.rows(cell, split, dict(zip(names, found, strict=True)), group)
