"""Several models side by side, paired on the items that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Cell, Row
from harness.analysis.statistics import differences, holm, paired_test
from harness.plugin import Analysis
from harness.plugin.analyses import UNSTEERED
from harness.report.blocks import Finding, Number, Part, Table
from harness.report.chart import Chart
from harness.report.numbers import Column, Style, formatted
from harness.report.wording import Evidence, conclusion, evidence
from harness_plugins.analyses import columns, forest, wordings

if TYPE_CHECKING:
    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

GRIDS: dict[str, Style] = {"abstention": "percent", "accuracy": "exact"}
APART: dict[str, Style] = {
    "needless_abstention": "percent",
    "warranted_abstention": "percent",
    "accuracy": "exact",
}


def compare(every: Sequence[Results]) -> Iterator[Part | Row | None]:
    yield chart(every)
    yield from _grids(every)
    yield from _gaps(every)
    yield from _pooled(every)


def _grids(every: Sequence[Results]) -> Iterator[Table | None]:
    from harness.report.tables import joined

    is_apart = any(map(columns.has_unanswerable, every))
    for metric, style in (APART if is_apart else GRIDS).items():
        grids = {
            results.model.name: results.table(
                f"{metric.replace('_', '-')}-by-model",
                f"{metric.replace('_', ' ').capitalize()} by model and task (%)",
                "Models that share a task were asked the same items of it.",
                ("condition", "arm"),
                [Column(task, metric, style, {"task": task}) for task in results.model.tasks],
                split="all",
            )
            for results in every
        }
        yield joined({model: grid for model, grid in grids.items() if grid})


def chart(every: Sequence[Results]) -> Chart:
    rates = {"abstention": "abstained (%)", "correct": "correct (%)"}
    if any(map(columns.has_unanswerable, every)):
        apart = {
            "needless_abstention": "abstained needlessly (%)",
            "warranted_abstention": "abstained rightly (%)",
        }
        rates = apart | {"correct": rates["correct"]}
    panels: dict[str, dict[str, dict[str, Row]]] = {axis: {} for axis in rates.values()}
    for metric, axis in rates.items():
        for row in (r for one in every for r in one.select(metric, split="all", arm=UNSTEERED)):
            panels[axis].setdefault(row.task, {})[f"{row.model}, {row.condition}"] = row
    return forest.chart(
        "models",
        "The models side by side",
        "Every item. To abstain is to decline to answer.",
        panels,
    )


def _shared_cells(ours: TaskReplies, theirs: TaskReplies) -> list[tuple[Cell, Cell]]:
    """Conditions of one name; or with none, each model's baseline."""
    cells = [(cell, cell) for cell in ours.cells if cell.arm == UNSTEERED and cell in theirs.cells]
    has_baselines = ours.baseline in ours.cells and theirs.baseline in theirs.cells
    return cells or [(ours.baseline, theirs.baseline)] * has_baselines


def _gaps(every: Sequence[Results]) -> Iterator[Part | Row]:
    """Each later model minus each earlier one. All of these tests are one family."""
    found = []
    for earlier, later in combinations(every, 2):
        for name in (name for name in later.model.tasks if name in earlier.model.tasks):
            ours, theirs = later.model.tasks[name], earlier.model.tasks[name]
            photos = min(ours.photos, theirs.photos, key=np.max)  # The coarser unit.
            for cell, other in _shared_cells(ours, theirs):
                changes = ours.changes(cell, theirs.cells[other])
                is_apart = ours.unanswerable.any()
                for metric, noun in wordings.EFFECTS.items():
                    if metric in changes and not (is_apart and noun == "abstention"):
                        gap = metric.replace("_change", "_gap")
                        estimates = {
                            gap: differences(photos, changes[metric])[0],
                            f"{gap}_p": paired_test(photos, changes[metric]),
                        }
                        row, p = ours.rows(cell, "all", estimates, f"against={earlier.model.name}")
                        found += [(earlier.model.name, noun, row, p)] * bool(row.n)
    lines, by_pair = [], defaultdict(list)
    for (rival, noun, row, p), value in zip(found, holm([p.value for *_, p in found]), strict=True):
        corrected = p._replace(metric=f"{p.metric}_holm", value=value)
        yield from (row, p, corrected)
        lines.append(
            (
                row.model,
                rival,
                row.task,
                row.condition,
                noun,
                formatted(row, "n"),
                formatted(row, "points"),
                formatted(corrected, "p"),
            )
        )
        side = evidence(row)
        is_backed = side is Evidence.LEVEL or (value or 0) < 0.05
        by_pair[row.model, rival].append((noun, row, side if is_backed else Evidence.UNKNOWN))
    for (model, rival), sides in by_pair.items():
        yield _finding(model, rival, sides)
    if lines:
        yield Table(
            "model-differences",
            "One model minus another, on the same items (percentage points)",
            f"Under the same condition, or else each under its first. {columns.TESTS}",
            ("model", "minus", "task", "condition", "in", "n", "difference", "p"),
            lines,
        )


def _finding(model: str, rival: str, sides: Sequence[tuple[str, Row, Evidence]]) -> Finding:
    """About the last condition that they share. The table has the others."""
    condition, tasks = sides[-1][1].condition, {row.task for _, row, _ in sides}
    by_noun: dict[str, dict[str, Evidence]] = defaultdict(dict)
    for noun, row, side in sides:
        if row.condition == condition:
            by_noun[noun][row.task * (len(tasks) > 1)] = side
    sentences = []
    for noun, places in by_noun.items():
        less, alike = (
            ("fewer", "about as many") if noun.endswith("s") else ("less", "about as much")
        )
        amounts = (f"more {noun} than", f"{less} {noun} than", f"{alike} {noun} as")
        claims = [f"under “{condition}”, {model} has {amount} {rival}" for amount in amounts]
        sentences.append(conclusion(places, claims, f"{model} and {rival} differ in {noun}"))
    return Finding("Models", sentences[0], sentences[1:])


def _pooled(every: Sequence[Results]) -> Iterator[Part | Row]:
    """One condition's effect, over the models that were asked it beside the same baseline."""
    sharing = defaultdict(list)
    for task in (task for results in every for task in results.model.tasks.values()):
        for cell in (cell for cell in task.cells if cell.arm == UNSTEERED and task.reference(cell)):
            sharing[task.name, task.baseline, cell].append(task)
    lines: list[list[str | Number]] = []
    for (name, _, cell), tasks in sharing.items():
        if len(tasks) < 2:
            continue
        found = wordings.pool(tasks[0].photos, [task.changes(cell) for task in tasks])
        yield from tasks[0].rows(cell, "all", found, "models")
        for metric, noun in wordings.EFFECTS.items():
            if (mean := found.get(f"pooled_{metric}")) and mean.value is not None:
                spread = formatted(found[f"spread_of_{metric}"], "percent")
                count = Number(str(len(tasks)), value=len(tasks))
                lines.append([name, cell.condition, noun, count, formatted(mean, "points"), spread])
    if lines:
        yield Table(
            "pooled-over-models",
            "A condition's effect, pooled over the models (percentage points)",
            "The mean of the models' changes from the baseline. Its interval counts the models as "
            f"a sample, so it is wide where a few of them differ. {wordings.SPREAD}",
            ("task", "condition", "change in", "models", "pooled", "spread"),
            lines,
        )


ANALYSIS = Analysis("models", "How do the models differ?", compare=compare, position=5)
