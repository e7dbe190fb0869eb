"""VQA-v2 (Goyal et al., 2017): open questions, each answered by ten people."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.data.json_files import read_json
from harness.errors import InputError, listing
from harness.plugin import Grader, Item, Photo, Source
from harness.scoring.grading import VQA_PASSING, Strict, vqa_accuracy
from harness.scoring.readers.words import vqa_form
from harness_tasks import hub, official

HUB_ID = "lmms-lab-encoder/VQAv2"

log = logging.getLogger(__name__)


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        hub_id = source.hub_id or HUB_ID
        return official.in_order(_from_hub(hub_id), hub_id)
    path = official.question_file(
        source.data, "vqav2", "v2_OpenEnded_mscoco_val2014_questions.json", "v2_*_questions.json"
    )
    try:
        return official.in_order(_from_file(path, source.images), path)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} or its annotations are not in VQA-v2's format ({problem}). "
            "Give --data the official question file."
        ) from None


grade = Grader(Strict(vqa_accuracy, passing=VQA_PASSING))


def submission(id: str, reply: str) -> dict[str, int | str]:
    # The official scorer does not normalise a reply when all ten people agree.
    return {"question_id": int(id), "answer": vqa_form(reply)}


def _from_file(path: Path, images: Path | None) -> Iterator[Item]:
    content = read_json(path)
    questions = content["questions"]
    split = content.get("data_subtype", "val2014").replace("-dev", "")
    photo = official.photos(path, images, split)
    gold = _annotations(path, split)
    if gold and (
        bare := [str(q["question_id"]) for q in questions if q["question_id"] not in gold]
    ):
        raise InputError(
            f"The annotations beside {path} lack questions {listing(bare)}. Use a matching pair."
        )
    for question in questions:
        name = _photo_name(question["image_id"], split)
        yield _item(question, photo(name), gold.get(question["question_id"], {}))


def _annotations(questions: Path, split: str) -> dict[str, Any]:
    twin = questions.name.replace("OpenEnded_", "").replace("questions", "annotations")
    usual = f"v2_mscoco_{split}_annotations.json"
    for path in (questions.with_name(twin), questions.with_name(usual)):
        if path != questions and path.exists():
            # Two million small objects would take most of a gigabyte.
            content = read_json(path, lambda o: sys.intern(o["answer"]) if "answer" in o else o)
            return {entry["question_id"]: entry for entry in content["annotations"]}
    if not split.startswith("test"):
        log.warning("No %s beside %s, so there are no gold answers.", usual, questions)
    return {}


def _from_hub(hub_id: str) -> Iterator[Item]:
    split = hub.Split(hub_id, "validation*.parquet")
    photos = split.photos([_photo_name(row["image_id"]) for row in split.rows(["image_id"])])
    for row in split.rows(["question_id", "image_id", "question", "answers"], ["answer_type"]):
        row["answers"] = [sys.intern(given["answer"]) for given in row["answers"] or ()]
        yield _item(row, photos[_photo_name(row["image_id"])], row)


def _photo_name(image_id: int | str, split: str = "val2014") -> str:
    return f"COCO_{split}_{int(image_id):012d}.jpg"


def _item(question: Mapping[str, Any], photo: Photo, gold: Mapping[str, Any]) -> Item:
    return Item(
        str(question["question_id"]),
        photo,
        question["question"].strip(),
        tuple(gold.get("answers", ())),
        official.filled(answer_type=gold.get("answer_type")),
    )
