"""The columns that several topics' tables share. Each rate is of the `n` to its left."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.report.numbers import Column

if TYPE_CHECKING:
    from harness.report.results import Results

CELL = ("task", "condition", "arm")
UNDECIDED = (
    Column("cut off", "cut_off", hides_zeros=True),
    Column("unjudged", "unjudged", hides_zeros=True),
    Column("failed", "failed", hides_zeros=True),
)


def has_unanswerable(results: Results) -> bool:
    return any(task.unanswerable.any() for task in results.model.tasks.values())


def outcomes(results: Results, *beside_abstention: Column) -> list[Column]:
    apart = [
        Column("n answerable", "needless_abstention", "n"),
        Column("abstained needlessly", "needless_abstention"),
        Column("n unanswerable", "warranted_abstention", "n"),
        Column("abstained rightly", "warranted_abstention"),
    ]
    graded = [
        Column("n with gold", "correct", "n"),
        Column("correct", "correct"),
        Column("incorrect", "incorrect"),
    ]
    tasks = results.model.tasks.values()
    is_all_apart = has_unanswerable(results) and all(task.has_gold.all() for task in tasks)
    return [
        Column("n", "abstention", "n"),
        *[Column("abstained", "abstention"), *beside_abstention] * (not is_all_apart),
        Column("invalid", "invalid", hides_zeros=True),
        *UNDECIDED,
        *graded * any(task.has_gold.any() for task in tasks),
        *apart * has_unanswerable(results),
    ]


CHANGES = [
    column
    for noun, metric in {
        "abstained": "abstention",
        "needless": "needless_abstention",
        "warranted": "warranted_abstention",
        "correct": "correct",
    }.items()
    for column in (
        Column(f"change in {noun}", f"{metric}_change", "points"),
        Column(f"p, {noun}", f"{metric}_change_p_holm", "p"),
    )
]
TESTS = "The p-values treat photos as the unit, and carry Holm's correction for testing several."
