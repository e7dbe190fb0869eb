"""A user's own questions, in a CSV, TSV or JSON Lines file."""

import logging
import posixpath
from collections.abc import Sequence
from pathlib import Path

from harness.data.tables import Row, read_table
from harness.errors import InputError
from harness.plugin import Grade, Item, Photo, Source
from harness.scoring.sentences import gives
from harness.scoring.words import words
from harness_tasks.official import checked

NEEDED = ("image", "question")
ID, ANSWER = ("id", "question_id"), ("answer", "answers")

log = logging.getLogger(__name__)


def load(source: Source) -> Sequence[Item]:
    path = source.data
    if path is None or path.is_dir():
        raise InputError("The task 'file' needs a file. Give its path to --task.")
    rows = read_table(path, NEEDED)
    has_ids = any(row.text(*ID) for row in rows)
    spellings: dict[tuple[str, str], str] = {}
    items = [
        Item(
            row.need(*ID) if has_ids else str(number),
            _photo(row, source.images or path.parent),
            row.need("question").replace("\N{NO-BREAK SPACE}", " "),
            _answers(row),
            _groups(row, spellings),
        )
        for number, row in enumerate(rows, 1)
    ]
    if not any(item.answers for item in checked(items, path)):
        log.warning("%s has no gold in a column named 'answer', so no reply is marked right.", path)
    return items


def grade(reply: str, answers: Sequence[str]) -> Grade:
    said = words(reply)
    exact = bool(said) and any(said == words(answer) for answer in answers)
    return Grade(float(exact), exact or gives(reply, answers))


def _photo(row: Row, folder: Path) -> Photo:
    written = row.need("image")
    if "://" in written:
        raise row.error("the image is a URL. Download it and give its path.")
    name = posixpath.normpath(written.replace("\\", "/"))
    return Photo(name, folder / posixpath.expanduser(name))


def _answers(row: Row) -> tuple[str, ...]:
    given = next((row.fields[name] for name in ANSWER if name in row.fields), None)
    answers = []
    for value in given if isinstance(given, list) else [given]:
        if isinstance(value, list | dict):
            raise row.error("an answer is not text. Give one string or a list of strings.")
        if isinstance(value, bool):
            answers.append("yes" if value else "no")
        elif value and value.strip():
            answers.append(value.strip())
    return tuple(answers)


def _groups(row: Row, spellings: dict[tuple[str, str], str]) -> dict[str, str]:
    """Values that differ only in case or spaces are one group, as it was first spelt."""
    values = {
        name: " ".join(row.text(name).split())
        for name, value in row.fields.items()
        if name not in NEEDED + ID + ANSWER and isinstance(value, str | bool)
    }
    return {
        name: spellings.setdefault((name, value.casefold()), value)
        for name, value in values.items()
        if value
    }
