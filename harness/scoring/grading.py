"""The built-in grading: a benchmark's strict score, beside what the reply finally says."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from harness.data.cells import YES_NO
from harness.data.items import PANEL, Case, Grade, Grader
from harness.scoring.readers import choices, numbers
from harness.scoring.readers.language import is_foreign
from harness.scoring.readers.phrases import gives_phrase
from harness.scoring.readers.questions import takes_yes_or_no
from harness.scoring.readers.unwrapping import final, without_reasoning
from harness.scoring.readers.words import vqa_form, words
from harness.scoring.readers.yes_no import NO, YES, dodges, yes_or_no

Score = Callable[[str, Sequence[str]], float]

VQA_PASSING = 0.6
"""The score of an answer that two people of ten gave."""
_AS_YES_OR_NO: dict[tuple[str, ...], tuple[str, ...]] = {("true",): (YES,), ("false",): (NO,)}
_ASKS_SEVERAL = re.compile(r"(?i)\b(?:(?:which|what) (two|three|four)|which \w{2,}[^\Wsu]s)\b")
_FORMULA = re.compile(r"\\[a-z]{2}(?!ac\{\d+\}\{\d+\}$)|[√π^]|\b\d*[a-z] ?[+=] ?\w|\d[xy]\b|\bx-\d")
FEW_WORDS = 2
"""A reply this short is wrong if it is not right. A longer one may be beyond the readers."""


@dataclass(frozen=True)
class Strict:
    """Grades by a benchmark's published rule, and reads `correct` out of the reply."""

    score: Score
    """`score(reply, gold answers)`, from 0 to 1."""
    passing: float = 1.0
    """A gold answer counts if it would itself score this much."""
    verdict: Callable[[str], str | None] = lambda reply: None
    reads_numbers: bool = False
    """Whether the right number scores, like the right choice, however it is put."""

    def __call__(self, cases: Sequence[Case]) -> list[Grade]:
        return [self._choice(case) or self._yes_no(case) or self._open(case) for case in cases]

    def _open(self, case: Case) -> Grade:
        reply, answers = without_reasoning(case.reply), case.item.answers
        said, score = final(reply, case.truncated), self.score(reply, answers)
        accepted = [one for one in sorted({*answers}) if self.score(one, answers) >= self.passing]
        is_bare = len(words(said)) == 1 or (said == reply.strip() and not self.verdict(reply))
        is_exact = is_bare and self.score(said, answers) >= self.passing
        correct = is_exact or is_right(_stressed(said, reply), accepted, case.item.question)
        if self.reads_numbers and correct and len(answers) != PANEL:
            score = max(score, *(float(numbers.is_number(one)) for one in answers))
        return Grade(score, correct, self.verdict(reply))

    def _yes_no(self, case: Case) -> Grade | None:
        """Where gold such as `TRUE`, `N` or `1` may stand for yes or no."""
        item = case.item
        typed = [answer.casefold().removesuffix(".0").rstrip(".") for answer in item.answers]
        if len(typed) == PANEL or not set(typed) <= YES_NO.keys():
            return None
        is_closed = takes_yes_or_no(item.question)
        if is_closed is False or same_words(case.reply, typed):
            return None
        meant = replace(item, answers=tuple(YES_NO[word] for word in typed))
        grade = self._open(replace(case, item=meant))
        if is_closed or set(typed) <= {"true", "false"}:
            return grade
        # `N` may be a no or a gear, so a reply that is right only as a no cannot be judged.
        is_unclear = grade.correct and not self._open(case).correct
        return Grade(0.0, None) if is_unclear else None

    def _choice(self, case: Case) -> Grade | None:
        if not (options := choices.options_of(case.item)):
            return None
        said = final(case.reply, case.truncated)
        gold = {choices.named_outright(answer, options) for answer in case.item.answers}
        if gold == {None}:  # Such as "unanswerable".
            return None
        correct = choices.takes(_stressed(said, case.reply), options, gold, case.item.question)
        if correct is None and len(words(said)) <= 2 * FEW_WORDS and not is_foreign(said):
            correct = False
        return Grade(float(bool(correct)), correct)


def _stressed(said: str, reply: str) -> str:
    """A reply's one phrase in bold is what it concludes, and is added as such."""
    bold = [one for one in reply.split("**")[1::2] if ":" not in one]
    is_inside = len(bold) == 1 and said.find(bold[0]) > 0 and "not **" not in reply
    return f"{said}\nSo {bold[0]}" if is_inside else said


def is_right(said: str, answers: Sequence[str], question: str) -> bool | None:
    """Whether what a reply finally says gives one of the answers. None if that is not sure."""
    if 1 < len(answers) < PANEL and (several := _ASKS_SEVERAL.search(question)):
        # Unless the question counts them, the answers may be parts of one, or each enough.
        named = [set(words(one)) <= set(words(said)) for one in answers]
        return all(named) or (None if any(named) and not several[1] else False)
    if re.sub(r"[\s$]", "", said).rstrip(".") in (re.sub(r"[\s$]", "", one) for one in answers):
        return True
    if any(map(_FORMULA.search, answers)):  # It may be the same in other terms.
        return None
    if answers and all(map(numbers.is_number, answers)):
        return numbers.gives_number(said, answers, question)
    golds = {words(answer) for answer in answers} - {()}
    if words(said) in golds:
        return True
    if is_foreign(said):
        return None
    if len(answers) == 1 and re.fullmatch(r"[\[(][-\d., ]+[\])]", answers[0]):
        wanted = words(answers[0])
        given = tuple(word for word in words(said) if word in wanted)
        return given == wanted or (None if set(given) == set(wanted) else False)
    if answers and all(map(choices.is_letter, answers)):
        letters = {ascii_uppercase.index(one.upper()) for one in answers}
        return choices.takes(said, ascii_uppercase, letters, question) or False
    verdicts = {verdict for verdict in (YES, NO) if (verdict,) in golds}
    others = [one for one in answers if words(one) not in ((YES,), (NO,))]
    if (is_given := gives_phrase(said, others, question)) or not verdicts:
        return is_given
    verdict = yes_or_no(said, question)
    is_plain = verdict or len(words(said)) <= FEW_WORDS or dodges(said)
    return verdict in verdicts if is_plain else None


def vqa_accuracy(reply: str, answers: Sequence[str]) -> float:
    """The mean of `min(matches / 3, 1)` with each person left out in turn."""
    said, people = vqa_form(reply), len(answers)
    matches = [*map(vqa_form, answers)].count(said) if said else 0
    thirds = matches * min(matches - 1, 3) + (people - matches) * min(matches, 3)
    return thirds / (3 * people)


def same_words(reply: str, answers: Sequence[str]) -> float:
    """The strict score of a task with no rule of its own. Ten answers are scored as VQA's are."""
    if len(answers) == PANEL:
        return vqa_accuracy(reply, answers)
    said = words(final(reply))
    forms = {said, _AS_YES_OR_NO.get(said)} - {()}
    return float(any(words(answer) in forms for answer in answers))


DEFAULT = Grader(Strict(same_words, passing=VQA_PASSING, reads_numbers=True))
