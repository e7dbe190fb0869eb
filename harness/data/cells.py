"""What one row says of a question's photo, gold and choices."""

import ast
import base64
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from harness.data.items import ANSWERABLE, PANEL, UNANSWERABLE, Photo
from harness.data.rows import Row

EMPTY = ("", "nan")
"""Data sets that went through pandas spell an empty cell the second way."""

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ENTRY = rf"{_QUOTED}|-?\d+(?:\.\d+)?(?![\d.])"
_LIST = re.compile(rf"\[\s*(?:(?:{_ENTRY})[\s,]*)*\]")
_NUMBERS = re.compile(r"\[[-\d.\s]+,[-\d.,\s]+\]")
_BASE64 = re.compile(r"data:image/[\w+.-]+;base64,|(?=/9j/|iVBOR|UklGR|R0lGOD|SUkq|TU0A)")
_NEXT_PATH = re.compile(r"(?<=\.(?:jpg|png))\s*[,;|\n]\s*|(?<=\.jpeg)\s*[,;|\n]\s*", re.IGNORECASE)
_YES_NO = {"true": "yes", "false": "no"}
YES_NO = _YES_NO | {"y": "yes", "n": "no", "t": "yes", "f": "no", "1": "yes", "0": "no"}
"""What these stand for, if the question is one of yes or no."""


def as_list(value: Any) -> list[Any]:
    """A cell's values. Python, JSON and NumPy each write a list as text in their own way."""
    if isinstance(value, list):
        return value
    if isinstance(value, str) and _LIST.fullmatch(value.strip()):
        return [_unquoted(entry) for entry in re.findall(_ENTRY, value)]
    return [] if value is None or value == "" else [value]


def _unquoted(entry: str) -> str:
    if entry[0] not in "'\"":
        return entry
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            return str(ast.literal_eval(entry))
    except (SyntaxError, ValueError):
        return entry[1:-1]


def gold(row: Row, column: str) -> tuple[str, ...]:
    given = row.value(column)
    if isinstance(given, str) and _NUMBERS.fullmatch(given.strip()):  # an interval, or a box
        return (given.strip(),)
    answers = []
    # VQA's ten answers are objects, which `datasets` may turn into an object of lists.
    for value in as_list(given.get("answer", given) if isinstance(given, dict) else given):
        value = value.get("answer", value) if isinstance(value, dict) else value
        if isinstance(value, bool):
            answers.append("yes" if value else "no")
        elif not isinstance(value, str | None):
            raise row.error("an answer is not text. Give one string or a list of strings.")
        else:
            answers.append((value or "").strip())
    # One of ten people who left it blank still counts as one of the ten.
    return tuple(answers if len(answers) == PANEL and any(answers) else filter(None, answers))


def lettered_columns(present: Sequence[str]) -> list[str]:
    """`A`, `B` and so on, also as `option_a` or `choice_a`, as far as they go."""
    for prefix in ("", "option_", "choice_"):
        names = [prefix + letter for letter in ascii_lowercase]
        count = next((at for at, name in enumerate(names) if name not in present), len(names))
        if count > 1:
            return names[:count]
    return []


def choices(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    """From one column that lists them, or from a column each."""
    if len(columns) == 1:
        given = row.value(columns[0])
        if isinstance(given, str):  # One of MMMU-Pro's lists lies in another.
            given = re.sub(r"^\[(\[.*\])\]$", r"\1", given)
        values = as_list(given.get("text", [*given.values()]) if isinstance(given, dict) else given)
        if values == [given] and isinstance(given, str):
            values = re.split(r"[|\n]", given)
        if len(values) == 1 or not all(isinstance(value, str | bool | None) for value in values):
            raise row.error(f"{columns[0]!r} is not a list of choices. Put | between them.")
        texts = ["" if value is None else str(value).strip() for value in values]
    else:
        texts = [row.text(column) for column in columns]
    while texts and texts[-1] in EMPTY:  # A gap stays, so that later letters keep their meaning.
        texts.pop()
    if len(texts) > len(ascii_uppercase):
        raise row.error("more choices than there are letters. Keep at most 26.")
    pairs = zip(ascii_uppercase, texts, strict=False)
    bare = [re.fullmatch(rf"\(?{letter}[.):]\s+(.+)", text, re.DOTALL) for letter, text in pairs]
    return tuple(found[1] for found in bare if found) if all(bare) else tuple(texts)


def photos(row: Row, columns: Sequence[str]) -> list[Any]:
    """Each photo of the row: its path, the photo itself, or what stands in their place."""
    found: list[Any] = []
    for value in (value for column in columns for value in as_list(row.fields.get(column))):
        if not isinstance(value, str):
            found.append(value)
        elif inline := embedded(value):
            found.append(inline)
        else:
            found += _NEXT_PATH.split(value.replace("\0", "").strip())
    return list(filter(None, found))


def embedded(text: str) -> Photo | None:
    """The photo that a text holds in base64, with or without `data:` before it."""
    start = _BASE64.match(text) if len(text) > 64 else None
    return Photo("", partial(_decoded, text, start.end())) if start else None


def parsed(row: Row, column: str) -> Any:
    """A cell's lists and objects. A table holds them as JSON, or as pandas prints them."""
    if not isinstance(value := row.value(column), str):
        return value
    with suppress(ValueError):
        return json.loads(value, strict=False)
    try:
        return ast.literal_eval(value.strip())
    except (SyntaxError, ValueError, TypeError):
        raise row.error(f"{column!r} is not JSON. Write a list of messages in it.") from None


def _decoded(text: str, start: int) -> bytes:
    try:
        return base64.b64decode(text[start:])
    except ValueError as error:
        raise OSError(f"its base64 is cut short: {error}") from None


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
