"""Gold as people type it: `sofa|couch`, a letter or a choice's text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from harness.data.items import ANSWERABLE, PANEL, UNANSWERABLE

_YES_NO = {"true": "yes", "false": "no"}
YES_NO = _YES_NO | {"y": "yes", "n": "no", "t": "yes", "f": "no", "1": "yes", "0": "no"}
"""What these stand for, if the question is one of yes or no."""


def as_meant(answers: Sequence[str], choices: Sequence[str]) -> tuple[str, ...]:
    """The accepted answers as they were typed, but for a choice, which is its letter."""
    if len(answers) == PANEL:  # A published score needs people's answers as they gave them.
        return tuple(answers)
    if len(answers) == 1 and answers[0] not in choices:
        answers = _listed(answers[0]) or answers
    return tuple(_letter(one, choices) if choices else one for one in map(_keyword, answers))


def _listed(cell: str) -> list[str]:
    """From `sofa|couch` or `[sofa, couch]`. A formula such as `|x|` or `[a, b]` is one answer."""
    if in_brackets := re.fullmatch(r"\[([^\W\d]{2}[^\[\]]*,[^\[\]]*)\]", cell):
        parts = in_brackets[1].split(",")
    else:
        parts = [] if cell.startswith("|") else re.split(r"(?<!\\)\|(?![^(]*\))", cell)
    return [text for part in parts if (text := part.replace("\\|", "|").strip(" ‘’“”"))]


def _keyword(answer: str) -> str:
    word = answer.casefold().rstrip(".")
    return word if word in (ANSWERABLE, UNANSWERABLE) else answer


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
    if re.fullmatch(r"\d+\.0", word) and word not in texts:  # as pandas writes a column with gaps
        return word.removesuffix(".0")
    if word.isdecimal() or word == UNANSWERABLE:
        return answer
    meanings = [_YES_NO.get(text, text) for text in texts]
    if word in texts:
        return letters[texts.index(word)]
    meant = YES_NO.get(word, word)
    return letters[meanings.index(meant)] if meant in meanings else answer
