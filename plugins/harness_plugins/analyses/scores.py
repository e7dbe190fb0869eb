"""The benchmarks' own scores by subgroup, and the metrics that have no other table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from harness.plugin import Analysis
from harness.report.blocks import Part
from harness.report.numbers import Column
from harness_plugins.analyses import columns
from harness_plugins.analyses.yes_and_no import gold_groups

if TYPE_CHECKING:
    from harness.report.results import Results

YES_NO = {"F1": "f1", "precision": "precision", "recall": "recall", "yes ratio": "yes_ratio"}


def report(results: Results) -> Iterator[Part | None]:
    model = results.model
    groups = ("all", *(group for task in model.tasks.values() for group in task.subgroups))
    has_gold = any(task.has_gold.any() for task in model.tasks.values())
    where: dict[str, Any] = {"split": "all", "arm": model.main_arms}
    if has_gold or groups[1:]:
        yield results.table(
            "scores",
            "Benchmark scores (%)",
            "Accuracy is the benchmark's own strict score, which marks a right answer wrong if it "
            "comes in a sentence; correct reads the answer out of the sentence.",
            (*columns.CELL, "group"),
            columns.outcomes(results)
            + [Column("n scored", "accuracy", "n"), Column("accuracy", "accuracy", "exact")]
            * has_gold,
            is_folded=model.study is not None,
            group=groups,
            **where,
        )
    by_gold = {group for named in gold_groups(results).values() for group in named.values()}
    yield results.table(
        "yes-no",
        "Yes/no scores (%)",
        "An abstention is never right here, and on a “yes” question it is a miss.",
        (*columns.CELL, "group"),
        [Column(header, metric, "exact") for header, metric in YES_NO.items()],
        is_folded=model.study is not None,
        group=tuple(group for group in groups if group not in by_gold),
        **where,
    )
    listed = [metric for metric in model.metrics if metric.is_listed]
    yield results.table(
        "metrics",
        "Other metrics (rates in %)",
        " ".join(f"{metric.name}: {metric.summary.rstrip('.')}." for metric in listed),
        columns.CELL,
        [Column(m.name, m.name, "percent" if m.is_rate else "plain") for m in listed],
        **where,
    )


ANALYSIS = Analysis("scores", "How does it score, by subgroup?", report=report, position=70)
