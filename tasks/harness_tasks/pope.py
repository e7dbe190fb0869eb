"""POPE (Li et al., 2023): yes/no questions on whether an object is in a photo."""

from collections.abc import Sequence
from pathlib import Path

from harness.data.json_files import read_objects
from harness.data.rows import Row
from harness.plugin import Grader, Item, Source
from harness.scoring.grading import Strict
from harness.scoring.readers.unwrapping import unwrapped
from harness.scoring.readers.words import sentences
from harness.scoring.readers.yes_no import yes_or_no
from harness_tasks import official

HUB_ID = "lmms-lab-encoder/POPE"
CATEGORIES = ("adversarial", "popular", "random")


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        rows = official.hub_rows(source.hub_id or HUB_ID, "test*.parquet")
        return official.items(rows, source, _item)
    files = official.question_files(source.data, "pope", "coco_pope_*.json", "*_pope_*.json")
    rows = (row for file in files for row in read_objects(file))
    return official.items(rows, source, _item, files[0].with_name("val2014"))


def verdict(reply: str) -> str | None:
    """As in the official scorer, the first sentence decides."""
    return yes_or_no(next(iter(sentences(unwrapped(reply))), ""))


grade = Grader(Strict(lambda reply, answers: float(verdict(reply) in answers), verdict=verdict))


def _item(row: Row, photo: official.FindPhoto) -> Item:
    """The Hub's copy has other names for the columns."""
    stem, label = Path(row.origin).stem, row.need("label", "answer").lower()
    if label not in ("yes", "no"):
        raise row.error(f"the label is {label!r}. POPE's labels are yes and no.")
    part = row.text("category") or next((c for c in CATEGORIES if c in stem.lower()), stem)
    id, name = f"{part}-{row.need('question_id')}", row.need("image_source", "image")
    shown = photo(row, name if "." in name else f"{name}.jpg")
    groups = {"category": part, "label": label}
    return Item(id, shown, row.need("text", "question"), (label,), groups, part)
