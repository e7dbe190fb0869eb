"""A user's own questions, in any table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.data.questions import items_of, read_rows
from harness.errors import InputError
from harness.plugin import Grade, Item, Source
from harness.scoring.sentences import gives
from harness.scoring.words import words
from harness_tasks.official import checked

COLUMN_ARGS = ("id", "image", "question", "answer", "choices", "several")
ARGS = ("sheet", *COLUMN_ARGS)


def opens(given: str, source: Source) -> tuple[str, Source] | None:
    path = Path(given).expanduser()
    if path.is_file():
        return path.stem, replace(source, data=path)
    return None


def load(source: Source) -> Sequence[Item]:
    path = source.data
    if path is None or path.is_dir():
        raise InputError("The task 'file' needs a file. Give its path to --task.")
    needed = ["image", "question"] if source.needs_photos else ["question"]
    return checked(items_of(read_rows(path, source, *needed), source), path)


def grade(reply: str, answers: Sequence[str]) -> Grade:
    said = words(reply)
    exact = bool(said) and any(said == words(answer) for answer in answers)
    return Grade(float(exact), exact or gives(reply, answers))
