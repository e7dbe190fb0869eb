"""From a reply's text to its outcome."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.plugin import Detector, Task
from harness.scoring.loops import is_loop
from harness.scoring.readers.unwrapping import unwrapped

ABSTAINED, INVALID, ANSWERED = "abstained", "invalid", "answered"
CORRECT, INCORRECT = "correct", "incorrect"
TRUNCATED, UNJUDGED, FAILED = "truncated", "unjudged", "failed"
ANSWERS = (CORRECT, INCORRECT, ANSWERED)
UNDECIDED = (TRUNCATED, UNJUDGED, FAILED)
"""These never count as right, wrong or abstained."""
OUTCOMES = (*ANSWERS, ABSTAINED, INVALID, *UNDECIDED)


class Judgement(NamedTuple):
    outcome: str
    score: float | None
    """The benchmark's strict score; None without gold."""
    verdict: str | None = None


def judge(
    reply: str, answers: Sequence[str], task: Task, detector: Detector, refused: bool = False
) -> Judgement:
    """Abstention comes first: it is never right. `refused` is a provider's own refusal."""
    miss = 0.0 if answers else None
    if refused or detector.abstains(reply):
        return Judgement(ABSTAINED, miss)
    if is_invalid(reply):
        return Judgement(INVALID, miss)
    if not answers:
        return Judgement(ANSWERED, None)
    grade = task.grade(reply, answers)
    return Judgement(CORRECT if grade.correct else INCORRECT, grade.score, grade.verdict)


def is_invalid(reply: str) -> bool:
    """Whether a reply is no answer at all: empty, a question back, or a loop."""
    text = unwrapped(reply)
    if not any(character.isalnum() for character in text):
        return True
    if all(sentence.endswith(("?", "\uff1f")) for sentence in re.split(r"(?<=[.!?])\s+|\n+", text)):
        return True
    return is_loop(reply)
