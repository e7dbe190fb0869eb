"""A user's own questions, in any table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.data.columns import USUAL
from harness.data.questions import items_of, read_rows
from harness.errors import InputError
from harness.plugin import Item, Source
from harness.scoring import grading
from harness_tasks.official import checked

COLUMN_ARGS = (*(role for role in USUAL if role != "reply"), "several")
ARGS = ("sheet", *COLUMN_ARGS)

grade = grading.DEFAULT


def opens(given: str, source: Source) -> tuple[str, Source] | None:
    path = Path(given).expanduser()
    if path.is_file():
        return path.stem, replace(source, data=path)
    return None


def load(source: Source) -> Sequence[Item]:
    path = source.data
    if path is None or path.is_dir():
        raise InputError("The task 'file' needs a file. Give its path to --task.")
    return checked(items_of(read_rows(path, source), source), path)
