"""The benchmarks' own scores by subgroup, and the metrics that have no other table."""

from collections.abc import Iterator
from typing import Any

from harness.plugin import Analysis
from harness.report.blocks import Part
from harness.report.numbers import Column
from harness.report.results import Results
from harness_plugins.analyses import columns
from harness_plugins.analyses.yes_and_no import gold_groups

YES_NO = {"F1": "f1", "precision": "precision", "recall": "recall", "yes ratio": "yes_ratio"}


def reported_groups(results: Results) -> tuple[str, ...]:
    """All items and the subgroups, but for those of one gold answer, where F1 means nothing."""
    by_gold = {group for named in gold_groups(results).values() for group in named.values()}
    subgroups = (group for task in results.model.tasks.values() for group in task.subgroups)
    return ("all", *(group for group in subgroups if group not in by_gold))


def listed(results: Results) -> list[Column]:
    metrics = (metric for metric in results.model.metrics if metric.is_listed)
    return [Column(m.name, m.name, "percent" if m.is_rate else "plain") for m in metrics]


def report(results: Results) -> Iterator[Part | None]:
    model = results.model
    groups = ("all", *(group for task in model.tasks.values() for group in task.subgroups))
    has_gold = any(task.has_gold.any() for task in model.tasks.values())
    where: dict[str, Any] = {"split": "all", "arm": model.main_arms}
    strict = [Column("n scored", "accuracy", "n"), Column("accuracy", "accuracy", "exact")]
    paper = Column("abstained, by the paper's keywords", "abstention_paper_rule")
    yield results.table(
        "scores",
        "Benchmark scores (%)",
        "Accuracy is the benchmark's own strict score, which marks a right answer wrong if it "
        "comes in a sentence; correct reads the answer out of the sentence.",
        (*columns.CELL, "group"),
        [*columns.outcomes(results), *(strict if has_gold else []), paper, *listed(results)],
        is_folded=model.command in ("study", "tune"),
        group=groups,
        **where,
    )
    yield results.table(
        "yes-no",
        "Yes/no scores (%)",
        "An abstention is never right here, and on a “yes” question it is a miss.",
        (*columns.CELL, "group"),
        [Column(header, metric, "exact") for header, metric in YES_NO.items()],
        is_folded=model.command in ("study", "tune"),
        group=reported_groups(results),
        **where,
    )


ANALYSIS = Analysis("scores", "How does it score, by subgroup?", report=report)
