"""The default grader."""

from collections.abc import Sequence

from harness.plugin import Case, Grade, Grader
from harness.scoring.sentences import gives
from harness.scoring.words import words


def _grade(case: Case) -> Grade:
    said = words(case.reply)
    exact = bool(said) and any(said == words(answer) for answer in case.item.answers)
    return Grade(float(exact), exact or gives(case.reply, case.item.answers))


def _grades(cases: Sequence[Case]) -> list[Grade]:
    return [_grade(case) for case in cases]


DEFAULT = Grader(_grades)
