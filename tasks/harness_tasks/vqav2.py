"""VQA-v2 (Goyal et al., 2017): open questions, each answered by ten people."""

import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness.data.json_files import read_objects
from harness.data.rows import Row
from harness.plugin import Grader, Item, Source
from harness.scoring.grading import VQA_PASSING, Strict, vqa_accuracy
from harness.scoring.readers.words import vqa_form
from harness_tasks import official

HUB_ID = "lmms-lab-encoder/VQAv2"
QUESTIONS = "v2_OpenEnded_mscoco_val2014_questions.json"

log = logging.getLogger(__name__)


def load(source: Source) -> Sequence[Item]:
    if source.data is None:
        rows = official.hub_rows(source.hub_id or HUB_ID, "validation*.parquet")
        return official.items(rows, source, _item)
    [path] = official.question_files(source.data, "vqav2", QUESTIONS)
    questions = list(read_objects(path))
    gold = _annotations(path, split := next(map(_split, questions), "val2014"))
    return official.items(questions, source, partial(_item, gold=gold), path.with_name(split))


grade = Grader(Strict(vqa_accuracy, passing=VQA_PASSING))


def submission(id: str, reply: str) -> dict[str, int | str]:
    # The official scorer does not normalise a reply when all ten people agree.
    return {"question_id": int(id), "answer": vqa_form(reply)}


def _split(row: Row) -> str:
    return row.text("data_subtype").replace("-dev", "") or "val2014"


def _annotations(questions: Path, split: str) -> dict[str, Row]:
    twin = questions.name.replace("OpenEnded_", "").replace("questions", "annotations")
    usual = f"v2_mscoco_{split}_annotations.json"
    for path in (questions.with_name(twin), questions.with_name(usual)):
        if path != questions and path.exists():
            return {row.need("question_id"): row for row in read_objects(path, hook=_answer)}
    if not split.startswith("test"):
        log.warning("No %s beside %s, so there are no gold answers.", usual, questions)
    return {}


def _answer(entry: Any) -> Any:
    """One person's answer alone, since two million small objects would take most of a gigabyte."""
    answer = entry.get("answer") if isinstance(entry, dict) else None
    return sys.intern(answer) if isinstance(answer, str) else entry


def _item(row: Row, photo: official.FindPhoto, gold: dict[str, Row] | None = None) -> Item:
    """Without `gold`, any answers are in the row itself."""
    id, name = row.need("question_id"), f"COCO_{_split(row)}_{row.need('image_id'):0>12}.jpg"
    if not (annotated := gold.get(id) if gold else row):
        raise row.error(f"the annotations beside it lack question {id}. Use a matching pair.")
    answers = tuple(map(_answer, annotated.fields.get("answers") or ()))
    groups = official.filled(answer_type=annotated.text("answer_type"))
    return Item(id, photo(row, name), row.need("question"), answers, groups)
