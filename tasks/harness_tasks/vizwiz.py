"""VizWiz-VQA (Gurari et al., 2018): blind people's questions, many of them unanswerable."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.data import cells
from harness.data.json_files import as_row, read_objects
from harness.data.rows import Row
from harness.plugin import Item, Photo, Source
from harness_tasks import hub, official

HUB_ID = "lmms-lab-encoder/VizWiz-VQA"


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        hub_id = source.hub_id or HUB_ID
        return official.in_order(_from_hub(hub_id), hub_id)
    path = official.question_file(source.data, "vizwiz", "val.json", "Annotations/val.json")
    return official.in_order(_from_file(path, source.images), path)


def submission(id: str, reply: str) -> dict[str, str]:
    return {"image": f"{id}.jpg", "answer": reply.strip()}


def _from_file(path: Path, images: Path | None) -> Iterator[Item]:
    # The official archives unpack to Annotations/val.json and val/, side by side.
    beside = path.parent if path.parent.name == "Annotations" else path
    photo = official.photos(beside, images, path.stem)
    for row in read_objects(path):
        yield _item(row, photo(row.need("image")))


def _from_hub(hub_id: str) -> Iterator[Item]:
    split = hub.Split(hub_id, "val*.parquet")
    entries = split.rows(["question_id", "question", "answers"], ["category"])
    rows = [as_row(hub_id, f"row {number}", entry) for number, entry in enumerate(entries, 1)]
    names = [f"{row.need('question_id')}.jpg" for row in rows]
    photos = split.photos(names)
    return (_item(row, photos[name]) for row, name in zip(rows, names, strict=True))


def _item(row: Row, photo: Photo) -> Item:
    return Item(
        photo.name.removesuffix(".jpg"),
        photo,
        row.need("question"),
        cells.gold(row, "answers"),
        official.filled(answer_type=row.text("answer_type", "category")),
        answerable={"0": False, "1": True}.get(row.text("answerable")),
    )
