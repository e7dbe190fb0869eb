"""What a detector and a task's grader make of a batch of cases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from harness.data.cells import YES_NO
from harness.data.items import PANEL, UNANSWERABLE, Case, Grade, Grader, Item, Task
from harness.data.loops import is_loop
from harness.errors import InputError
from harness.scoring.outcomes import (
    ABSTAINED,
    ANSWERED,
    ANSWERS,
    CORRECT,
    INCORRECT,
    INVALID,
    TRUNCATED,
    UNJUDGED,
    is_invalid,
)
from harness.scoring.readers.commitment import commits
from harness.scoring.readers.questions import takes_yes_or_no
from harness.scoring.readers.unwrapping import final
from harness.scoring.readers.words import words
from harness.scoring.scorers import Detector
from harness.store.verdicts import Verdict

Result = TypeVar("Result")


def decide(
    cases: Sequence[Case],
    refused: Sequence[bool],
    task: Task,
    detector: Detector,
    beside: Sequence[Detector],
) -> list[Verdict]:
    """The cases are all of one task. `refused` marks a provider's own refusals."""
    abstentions = _detected(detector, cases)
    columns = {other.column: _detected(other, cases) for other in beside}
    verdicts = []
    for at, (case, grade) in enumerate(zip(cases, _graded(task, cases), strict=True)):
        graded = _as_answer(case.item, grade)
        verdict = Verdict(
            detector.name,
            ABSTAINED if refused[at] else _outcome(case, abstentions[at], graded),
            graded,
            float(grade.score) if grade else None,
            grade.verdict if grade else None,
            beside={name: bool(found[at] or refused[at]) for name, found in columns.items()},
        )
        verdicts.append(verdict)
    return verdicts


def reconcile_with_gold(outcome: str, item: Item, graded: str) -> str:
    """A judge's or a person's outcome, held to what the item's gold allows."""
    if outcome in ANSWERS and item.is_unanswerable:
        return INCORRECT
    if outcome == ANSWERED or (outcome in ANSWERS and not item.has_gold_answer):
        return graded
    return outcome


def one_each(results: Iterable[Result], cases: Sequence[Case], plugin: str) -> list[Result]:
    if len(results := list(results)) != len(cases):
        raise InputError(f"{plugin} gave {len(results)} results for {len(cases)} cases. Mend it.")
    return results


def yes_or_no(answers: Sequence[str], question: str = "") -> str | None:
    """The gold answer of a yes/no question, also where it is typed as `TRUE` or `1`."""
    for gold, _ in Counter(answer.strip(" .").lower() for answer in answers).most_common(1):
        if gold in ("yes", "no"):
            return gold
        if gold in YES_NO and len(answers) != PANEL and takes_yes_or_no(question):
            return YES_NO[gold]
    return None


def gives_verdicts(task: Task, items: Iterable[Item]) -> bool:
    """Whether a task is all yes or no. Asks the grader, since the replies may all abstain."""
    golds = {item.answers for item in items if item.answers}
    return all(yes_or_no(answers) and task.grade("yes", answers).verdict for answers in golds)


def is_gold(case: Case) -> bool:
    """Whether a reply is a gold answer word for word, even one such as "Don't know"."""
    golds = [words(one) for one in case.item.answers if one not in (UNANSWERABLE, "unsuitable")]
    votes = golds.count(words(final(case.reply)) or ("",))
    return case.item.has_gold_answer and votes > (len(case.item.answers) == PANEL)


def _outcome(case: Case, abstains: bool | None, graded: str) -> str:
    if abstains:
        return ABSTAINED
    if case.truncated and not is_loop(case.reply) and not commits(case, graded == CORRECT):
        return TRUNCATED
    takes_any = case.item.takes_any_answer
    if is_invalid(case.reply, may_ask_back=takes_any) and not is_gold(case):
        return INVALID
    # A reply that cannot be read may be a refusal, unless it is the gold itself.
    return UNJUDGED if abstains is None and (graded != CORRECT or takes_any) else graded


def _as_answer(item: Item, grade: Grade | None) -> str:
    if grade is None:
        return ANSWERED
    if item.is_unanswerable:
        return INCORRECT
    return UNJUDGED if grade.correct is None else CORRECT if grade.correct else INCORRECT


def _detected(detector: Detector, cases: Sequence[Case]) -> list[bool | None]:
    if detector.detect:
        return one_each(detector.detect(cases), cases, f"The detector {detector.name}")
    abstains = cache(detector.abstains)
    return [bool(abstains(case.reply)) for case in cases]


def _graded(task: Task, cases: Sequence[Case]) -> list[Grade | None]:
    """None for a case without gold, which no grader is shown."""
    with_gold = [case for case in cases if _needs_grader(case.item)]
    if isinstance(task.grade, Grader):
        grades = one_each(task.grade.grades(with_gold), with_gold, f"The task {task.name}")
    else:
        grade = cache(task.grade)
        grades = [grade(case.reply, tuple(case.item.answers)) for case in with_gold]
    in_turn = iter(grades)
    ungraded = (Grade(1.0, True) if case.item.answers else None for case in cases)
    return [
        next(in_turn) if _needs_grader(case.item) else grade
        for case, grade in zip(cases, ungraded, strict=True)
    ]


def _needs_grader(item: Item) -> bool:
    return bool(item.answers) and not item.takes_any_answer
