"""The columns that several topics' tables share. Each rate is of the `n` to its left."""

from harness.report.numbers import Column
from harness.report.results import Results

CELL = ("task", "condition", "arm")
UNDECIDED = (
    Column("cut off", "cut_off", hides_zeros=True),
    Column("unjudged", "unjudged", hides_zeros=True),
    Column("failed", "failed", hides_zeros=True),
)


def abstentions(are_apart: bool) -> dict[str, str]:
    """By metric, its name. Where some questions are unanswerable, the two kinds stay apart."""
    apart = {
        "needless_abstention": "abstained needlessly",
        "warranted_abstention": "abstained rightly",
    }
    return apart if are_apart else {"abstention": "abstained"}


def outcomes(results: Results) -> list[Column]:
    tasks, has_unanswerable = results.model.tasks.values(), results.model.has_unanswerable
    columns = [Column("n", "abstention", "n")]
    if not (has_unanswerable and all(task.has_gold.all() for task in tasks)):
        columns.append(Column("abstained", "abstention"))
    columns += [Column("invalid", "invalid", hides_zeros=True), *UNDECIDED]
    if any(task.has_gold.any() for task in tasks):
        columns.append(Column("n with gold", "correct", "n"))
        columns += [Column(outcome, outcome) for outcome in ("correct", "incorrect")]
    kinds = zip(("answerable", "unanswerable"), abstentions(True).items(), strict=True)
    for kind, (metric, name) in kinds if has_unanswerable else ():
        columns += [Column(f"n {kind}", metric, "n"), Column(name, metric)]
    return columns


TESTS = "The p-values treat photos as the unit, and carry Holm's correction for testing several."
