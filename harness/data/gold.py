"""Gold as people type it: `TRUE`, `Y`, `sofa|couch`, a letter or a choice's text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from harness.data.items import PANEL, UNANSWERABLE

_YES_NO = {"true": "yes", "false": "no"}
_SHORT_YES_NO = {"y": "yes", "n": "no", "t": "yes", "f": "no", "1": "yes", "0": "no"}
_OPEN_QUESTION = re.compile(
    r"(?:^|[.,:?\n] ?|\b(?:me|in|on|at|of|to|for) )(?:what|which|who|whose|where|when|why|how)\b"
    r"|^(?:read|name|count|spell)\b",
    re.IGNORECASE,
)
_POLAR = re.compile(
    r"(?:^|[.,:\n] )(?:is|are|was|were|do|does|did|has|have|can)\b"
    r"|\byes ?(?:or|/) ?no\b|\btrue or\b",
    re.IGNORECASE,
)


def as_meant(answers: Sequence[str], question: str, choices: Sequence[str]) -> tuple[str, ...]:
    """A list of accepted answers, with `yes` and `no` spelt out and each choice as its letter."""
    if len(answers) == PANEL:  # A published score needs people's answers as they gave them.
        return tuple(answers)
    if len(answers) == 1 and answers[0] not in choices:
        answers = _listed(answers[0]) or answers
    if choices:
        return tuple(_letter(answer, choices) for answer in answers)
    return tuple(_spelt_out(answer, question) for answer in answers)


def _listed(cell: str) -> list[str]:
    """From `a|b`, where a backslash keeps a bar, or from `[a, b]` without quotes."""
    in_brackets = re.fullmatch(r"\[([^\W\d][^\[\]]*)\]", cell)
    parts = in_brackets[1].split(",") if in_brackets else re.split(r"(?<!\\)\|", cell)
    return [text for part in parts if (text := part.replace("\\|", "|").strip(" ‘’“”"))]


def _spelt_out(answer: str, question: str) -> str:
    """A "Y" is a yes, unless the question is which letter it is."""
    word = answer.casefold().rstrip(".")
    if word == UNANSWERABLE:
        return word
    if (word not in _YES_NO and word not in _SHORT_YES_NO) or _OPEN_QUESTION.search(question):
        return answer
    if word.isdigit() and not _POLAR.search(question):
        return answer
    return _YES_NO.get(word) or _SHORT_YES_NO[word]


def _letter(answer: str, choices: Sequence[str]) -> str:
    """A number stays, since only the whole file shows whether it is a choice or counts them."""
    letters = ascii_uppercase[: len(choices)]
    texts = [choice.casefold().strip(" .") for choice in choices]
    word = answer.casefold().strip(" .")
    lettered = re.fullmatch(r"(?:option |choice )?\(?([a-z])(?:[.):]\s*(.*))?", word, re.DOTALL)
    if (
        lettered
        and (letter := lettered[1].upper()) in letters
        and not (lettered[2] and word in texts)
    ):
        return letter
    if word.isdecimal() or word == UNANSWERABLE:
        return answer
    meanings = [_YES_NO.get(text, text) for text in texts]
    if word in texts:
        return letters[texts.index(word)]
    meant = (_YES_NO | _SHORT_YES_NO).get(word, word)
    return letters[meanings.index(meant)] if meant in meanings else answer
