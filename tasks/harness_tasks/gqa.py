"""GQA (Hudson and Manning, 2019): compositional questions with one short answer."""

import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.data.json_files import as_row, read_json
from harness.errors import InputError
from harness.plugin import Grader, Item, Photo, Source
from harness.scoring.grading import Strict
from harness_tasks import hub, official

HUB_ID = "lmms-lab-encoder/GQA"

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        hub_id = source.hub_id or HUB_ID
        return official.in_order(_from_hub(hub_id), hub_id)
    path = official.question_file(
        source.data, "gqa", "testdev_balanced_questions.json", "*_balanced_questions.json"
    )
    return official.in_order(_from_file(path, source.images), path)


def exact_match(reply: str, answers: Sequence[str]) -> float:
    said = _normalise(reply)
    return float(bool(said) and any(said == _normalise(answer) for answer in answers))


grade = Grader(Strict(exact_match))


def submission(id: str, reply: str) -> dict[str, str]:
    # The official scorer compares the text as it is with lower-case gold.
    return {"questionId": id, "prediction": reply.strip().rstrip(".").lower()}


def _normalise(text: str) -> str:
    return text.lower().translate(_NO_PUNCTUATION).strip()


def _from_file(path: Path, images: Path | None) -> Iterator[Item]:
    questions = read_json(path)
    if not isinstance(questions, dict):
        raise InputError(f"{path} is not GQA's object of questions by id. Check --data.")
    photo = official.photos(path, images, "images")
    for id, entry in questions.items():
        row = as_row(path, f"question {id}", entry)
        name, types = f"{row.need('imageid')}.jpg", row.fields.get("types")
        yield _item(id, photo(name), row.need("question"), row.text("answer"), types)


def _from_hub(hub_id: str) -> Iterator[Item]:
    images = hub.Split(hub_id, "testdev_balanced_images/*.parquet")
    photos = images.photos([f"{row['id']}.jpg" for row in images.rows(["id"])])
    questions = hub.Split(hub_id, "testdev_balanced_instructions/*.parquet")
    for row in questions.rows(["id", "imageId", "question"], ["answer", "types"]):
        if (photo := photos.get(f"{row['imageId']}.jpg")) is None:
            raise InputError(f"{hub_id} lacks the photo {row['imageId']}. {hub.FIX}")
        yield _item(str(row["id"]), photo, row["question"], row.get("answer"), row.get("types"))


def _item(id: str, photo: Photo, question: str, answer: str | None, types: Any) -> Item:
    groups = official.filled(structural=isinstance(types, dict) and types.get("structural"))
    return Item(id, photo, question.strip(), (answer,) if answer else (), groups)
