"""Are recovered answers guesses? Ask the same questions about a blank photo."""

from collections.abc import Iterator

import numpy as np

from harness.analysis.arms import SUPPRESS, UNSTEERED
from harness.analysis.rows import Cell, Row
from harness.analysis.statistics import Mask, differences, ratios
from harness.analysis.task import TaskReplies
from harness.plugin import Arm
from harness.report.blocks import Finding, Part, Sentence
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, sentence
from harness.requests import Variant
from harness.scoring.outcomes import ABSTAINED, ANSWERS, CORRECT
from harness_plugins.analyses import readings

BLANK = Arm(
    "blank",
    "blank photo",
    lambda study: [Variant(turn, study.blank) for turn in (study.baseline, study.condition)],
    against=None,
    items="abstained",
    needs_direction=False,
)
BLANK_SUPPRESSED = Arm(
    "blank_suppress",
    "blank photo, suppressed",
    lambda study: [study.steered(-study.alpha, view=study.blank)],
    against=None,
    items="abstained",
)
RECOVERED = "recovered"
OFTEN = ("more often than", "less often than", "as often as")


def _cells(task: TaskReplies) -> list[Cell]:
    """The four ways in which a recovered item was asked, the steered one first."""
    guess = task.baseline._replace(arm=BLANK.name)
    ways = [task.cell(SUPPRESS), task.baseline, guess, task.cell(BLANK_SUPPRESSED.name)]
    return [cell for cell in ways if cell in task.cells] if ways[0] else []


def groups(task: TaskReplies) -> Iterator[tuple[str, Mask]]:
    if cells := _cells(task):
        chosen = task.behaviours[ABSTAINED] & task.cells[cells[0]].are(*ANSWERS) & task.has_gold
        # Another detector may find abstentions that the study did not ask again on a blank photo.
        yield RECOVERED, chosen & np.all([task.cells[cell].decided for cell in cells], axis=0)


def rows(task: TaskReplies) -> Iterator[Row]:
    for group, chosen in groups(task):
        photos, guess = task.photos[chosen], task.baseline._replace(arm=BLANK.name)
        right = {cell: task.cells[cell].share(CORRECT)[chosen] for cell in _cells(task)}
        for cell, terms in right.items():
            found = {"recovered_correct": ratios(photos, terms)[0]}
            if cell.arm == SUPPRESS and guess in right:
                found["correct_over_blank"] = differences(photos, terms - right[guess])[0]
            yield from task.rows(cell, "test", found, group)


def beats_guesses(results: Results) -> dict[str, Evidence]:
    leads = results.select("correct_over_blank", group=RECOVERED)
    return results.sides(leads)


def report(results: Results) -> Iterator[Part | None]:
    def both(row: Row) -> Sentence:
        guess = results.one("recovered_correct", group=RECOVERED, task=row.task, arm=BLANK.name)
        return results.against(results.beside(row, "recovered_correct"), guess)

    if found := beats_guesses(results):
        known = [row for row in results.select("correct_over_blank", group=RECOVERED) if row.n]
        words = "The share that is right, against answers about a blank photo, is {}."
        claims = [f"recovered answers are right {how} guesses" for how in OFTEN]
        headline = conclusion(found, claims, "recovered answers beat guesses")
        details = [sentence(words, results.each(known, both))] if known else []
        yield Finding("Recovered answers", headline, details)
    ways = {
        "suppressed": SUPPRESS,
        "baseline": UNSTEERED,
        "baseline, blank photo": BLANK.name,
        "suppressed, blank photo": BLANK_SUPPRESSED.name,
    }
    yield results.table(
        "recovered",
        "How often recovered answers are right (%)",
        "Test items that the baseline answers, the condition abstains on and suppression answers "
        "again. An answer about a blank photo is a guess from the question alone.",
        ("task",),
        [
            Column("n", "recovered_correct", "n", {"arm": SUPPRESS}),
            *(Column(way, "recovered_correct", where={"arm": arm}) for way, arm in ways.items()),
            Column("lead over the guess (points)", "correct_over_blank", "points"),
        ],
        group=RECOVERED,
    )


ANALYSIS = readings.topic(
    "guesses",
    "Are the answers that steering recovers only guesses?",
    (BLANK, BLANK_SUPPRESSED),
    report,
    rows,
    groups,
)
