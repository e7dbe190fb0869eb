"""GQA (Hudson and Manning, 2019): compositional questions with one short answer."""

import string
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.data.json_files import read_objects
from harness.data.rows import Row
from harness.plugin import Grader, Item, Source
from harness.scoring.grading import Strict
from harness_tasks import official

HUB_ID = "lmms-lab-encoder/GQA"

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        return official.items(_from_hub(source.hub_id or HUB_ID), source, _item)
    [path] = official.question_files(source.data, "gqa", "testdev_balanced_questions.json")
    return official.items(read_objects(path), source, _item, path.with_name("images"))


def exact_match(reply: str, answers: Sequence[str]) -> float:
    said = _normalise(reply)
    return float(bool(said) and any(said == _normalise(answer) for answer in answers))


grade = Grader(Strict(exact_match))


def submission(id: str, reply: str) -> dict[str, str]:
    # The official scorer compares the text as it is with lower-case gold.
    return {"questionId": id, "prediction": reply.strip().rstrip(".").lower()}


def _normalise(text: str) -> str:
    return text.lower().translate(_NO_PUNCTUATION).strip()


def _from_hub(hub_id: str) -> Iterator[Row]:
    images = official.hub_rows(hub_id, "testdev_balanced_images/*.parquet")
    photos = {row.need("id"): row.fields["image"] for row in images}
    for row in official.hub_rows(hub_id, "testdev_balanced_instructions/*.parquet", "imageId"):
        if (name := row.need("imageid")) not in photos:
            raise row.error(f"{hub_id} lacks the photo {name}. {official.FIX}")
        yield replace(row, fields={**row.fields, "image": photos[name]})


def _item(row: Row, photo: official.FindPhoto) -> Item:
    shown, types = photo(row, f"{row.need('imageid')}.jpg"), row.fields.get("types")
    groups = official.filled(structural=isinstance(types, dict) and types.get("structural"))
    gold = row.text("answer")
    return Item(row.need("id"), shown, row.need("question"), (gold,) if gold else (), groups)
