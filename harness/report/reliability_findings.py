"""Plain sentences about which condition to trust, and whether a threshold would do as well."""

from collections import defaultdict
from collections.abc import Iterator

from harness.analysis.rows import UNSTEERED, Row, Rows
from harness.analysis.sheet import MAIN_ARMS
from harness.analysis.subjects import Subject
from harness.report.findings import by_cell, name_of
from harness.report.numbers import said, side
from harness.report.wording import Finding, series, verdict


def rivals(rows: Rows) -> list[Row]:
    """The reliability of each condition that has a rival on the same model, task and items."""
    fields = defaultdict(list)
    for row in rows.select("effective_reliability", split="all", group="all"):
        fields[row.model, row.task, row.n].append(row)
    return [row for field in fields.values() if len(field) > 1 for row in field if row.n]


def ranking(rows: Rows) -> Iterator[Finding]:
    leaders, details = defaultdict(list), []
    entries = rivals(rows)
    for task in dict.fromkeys(row.task for row in entries):
        best, second, *_ = sorted((r for r in entries if r.task == task), key=_merit, reverse=True)
        is_clear = _bounds(rows, best)[0] > _bounds(rows, second)[1]
        leaders[name_of(best) if is_clear else ""].append(task)
        costly = rows.select(
            "effective_reliability_10", task=task, split="all", group="all", n=best.n
        )
        firsts = [name_of(row) for row in costly if row.value == max(map(_merit, costly))]
        details.append(
            f"On {task}, effective reliability is {said(best, 'signed')} for {name_of(best)} and "
            f"{said(second, 'signed')} for {name_of(second)}; at a cost of 10, first place goes "
            f"to {series(firsts)}."
        )
    sentences = [
        f"On {series(tasks)}, {name} is the most reliable when a wrong answer costs 1."
        if name
        else f"On {series(tasks)}, no condition is clearly the most reliable."
        for name, tasks in leaders.items()
    ]
    if sentences:
        yield Finding("Best condition", " ".join(sentences), details)


def thresholds(rows: Rows, subject: Subject) -> Iterator[Finding]:
    """The instruction on every item, and suppression on those that it was run on."""
    for cell in by_cell(
        rows.select(
            "correct_over_threshold",
            arm=MAIN_ARMS[:2] if subject.study is not None else MAIN_ARMS,
            fair=lambda row: row.n and (row.split == "all" or row.arm != UNSTEERED),
            abstains=lambda row: any(r.value for r in [rows.beside(row, "abstention")] if r),
        )
    ):
        first = cell[0]
        name = name_of(first) if subject.study is None or first.arm == UNSTEERED else "suppression"
        yield Finding(
            "Against a threshold",
            verdict(
                {row.task: side(row) for row in cell},
                f"At equal coverage, {name} beats a plain confidence threshold",
                f"At equal coverage, {name} does worse than a plain confidence threshold",
                f"The data does not show that {name} beats a plain confidence threshold",
            ),
            [
                f"On {row.task} its risk is {said(rows.beside(row, 'risk'))} and the threshold's "
                f"{said(rows.beside(row, 'threshold_risk'))}; its lead in correct answers is "
                f"{said(row, 'points')}."
                for row in cell
            ],
        )


def _bounds(rows: Rows, row: Row) -> tuple[float, float]:
    """Replies that all score alike have no interval, so borrow that of the rate of right ones."""
    if row.low is not None and row.high is not None:
        return row.low, row.high
    right = rows.beside(row, "correct")
    doubt = 2 * ((right.high or 1) - (right.low or 0)) if right else 2
    return _merit(row) - doubt, _merit(row) + doubt


def _merit(row: Row) -> float:
    return float("-inf") if row.value is None else row.value
