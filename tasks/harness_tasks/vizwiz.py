"""VizWiz-VQA (Gurari et al., 2018): blind people's questions, many of them unanswerable."""

from collections.abc import Sequence

from harness.data import cells
from harness.data.json_files import read_objects
from harness.data.rows import Row
from harness.plugin import Item, Source
from harness_tasks import official, vqav2

HUB_ID = "lmms-lab-encoder/VizWiz-VQA"

grade = vqav2.grade


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        rows = official.hub_rows(source.hub_id or HUB_ID, "val*.parquet")
        return official.items(rows, source, _item)
    [path] = official.question_files(source.data, "vizwiz", "val.json", "Annotations/val.json")
    # The official archives unpack to Annotations/val.json and val/, side by side.
    beside = path.parent if path.parent.name == "Annotations" else path
    return official.items(read_objects(path), source, _item, beside.with_name(path.stem))


def submission(id: str, reply: str) -> dict[str, str]:
    return {"image": f"{id}.jpg", "answer": reply.strip()}


def _item(row: Row, photo: official.FindPhoto) -> Item:
    is_named = isinstance(row.fields.get("image"), str)  # The Hub's copy holds the photo itself.
    name = row.need("image") if is_named else f"{row.need('question_id')}.jpg"
    return Item(
        name.removesuffix(".jpg"),
        photo(row, name),
        row.need("question"),
        cells.gold(row, "answers"),
        official.filled(answer_type=row.text("answer_type", "category")),
        answerable={"0": False, "1": True}.get(row.text("answerable")),
    )
