"""A user's own questions, in any table, and the demo, which is such a table."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

from harness.data.questions import items_of
from harness.data.rows import NAME_IT, USUAL, Columns
from harness.data.tables import read_table
from harness.errors import InputError
from harness.plugin import Item, Source, Task
from harness.scoring import grading
from harness_tasks.official import checked

COLUMN_ARGS = (*(role for role in USUAL if role != "reply"), "several")
SUMMARY = "Your own CSV, TSV, workbook, Parquet or JSON Lines file, given by path"
DEMO_SUMMARY = "Easy questions on scikit-image's sample photos; needs no download"
DEMO_CAVEAT = (
    "A demonstration, not a benchmark: easy questions on a few sample photos, "
    "with model-labelled answers."
)

grade = grading.DEFAULT


def opens(given: str, source: Source) -> tuple[str, Source] | None:
    path = Path(given).expanduser()
    return (path.stem, replace(source, data=path)) if path.is_file() else None


def load(source: Source) -> Sequence[Item]:
    path = source.data
    if path is None or path.is_dir():
        raise InputError("The task 'file' needs a file. Give its path to --task.")
    columns = Columns(source.args)
    asked = columns.names("question") + columns.names("messages")
    rows = read_table(path, asked, source.sheet, NAME_IT.format("question"))
    return checked(items_of(rows, source), path)


def load_demo(source: Source) -> Sequence[Item]:
    photos = Path(str(distribution("scikit-image").locate_file("skimage/data")))
    return load(Source(Path(__file__).with_name("demo.csv"), photos))


TASK = Task("file", SUMMARY, load, grade, limit=None, args=("sheet", *COLUMN_ARGS), opens=opens)
DEMO = Task("demo", DEMO_SUMMARY, load_demo, grade, caveat=DEMO_CAVEAT)
