"""POPE (Li et al., 2023): yes/no questions on whether an object is in a photo."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.data.json_files import read_objects
from harness.plugin import Grader, Item, Photo, Source
from harness.scoring.grading import Strict
from harness.scoring.readers.unwrapping import unwrapped
from harness.scoring.readers.words import sentences
from harness.scoring.readers.yes_no import yes_or_no
from harness_tasks import hub, official

HUB_ID = "lmms-lab-encoder/POPE"
CATEGORIES = ("adversarial", "popular", "random")


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        hub_id = source.hub_id or HUB_ID
        return official.in_order(_from_hub(hub_id), hub_id)
    files = official.question_files(source.data, "pope", "coco_pope_*.json", "*_pope_*.json")
    items = (item for file in files for item in _from_file(file, source.images))
    return official.in_order(items, source.data)


def verdict(reply: str) -> str | None:
    """As in the official scorer, the first sentence decides."""
    return yes_or_no(next(iter(sentences(unwrapped(reply))), ""))


grade = Grader(Strict(lambda reply, answers: float(verdict(reply) in answers), verdict=verdict))


def _from_file(path: Path, images: Path | None) -> Iterator[Item]:
    photo = official.photos(path, images, "val2014")
    category = next((name for name in CATEGORIES if name in path.stem.lower()), path.stem)
    for row in read_objects(path):
        number, label = row.need("question_id"), row.need("label").lower()
        if label not in ("yes", "no"):
            raise row.error(f"the label is {label!r}. POPE's labels are yes and no.")
        yield _item(category, number, photo(row.need("image")), row.need("text"), label)


def _from_hub(hub_id: str) -> Iterator[Item]:
    split = hub.Split(hub_id, "test*.parquet")
    rows = list(split.rows(["question_id", "question", "answer", "image_source", "category"]))
    names = [row["image_source"].removesuffix(".jpg") + ".jpg" for row in rows]
    photos = split.photos(names)
    for row, name in zip(rows, names, strict=True):
        label = row["answer"].lower()
        yield _item(row["category"], row["question_id"], photos[name], row["question"], label)


def _item(category: str, number: str, photo: Photo, question: str, label: str) -> Item:
    groups = {"category": category, "label": label}
    return Item(f"{category}-{number}", photo, question.strip(), (label,), groups, part=category)
