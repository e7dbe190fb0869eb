"""Replies made elsewhere, matched to a task's questions."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.data.items import Item
from harness.data.json_files import read_objects
from harness.data.rows import Row
from harness.errors import InputError, listing

ID = ("question_id", "questionid", "id")
REPLY = ("response", "prediction", "text", "answer")

PROBLEMS = {
    "unknown": "match no question ({}). Give the questions that they answer with --task or --data.",
    "different": "have a prompt without their question ({}). They answer another file or version "
    "of the questions; give that one with --task or --data.",
    "twice": "repeat an earlier one ({}). Keep one answer a question, and score each run alone.",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Answer:
    item: Item
    condition: str
    response: str
    arm: str = "unsteered"
    layer: int | None = None
    alpha: float | None = None
    refused: bool = False
    truncated: bool = False


def read_answers(paths: Sequence[Path], items: Sequence[Item], task: str) -> list[Answer]:
    """Every answer to `task` in the files, in their order. One that does not fit is an error."""
    by_id = {item.id: item for item in items}
    parts = sorted({item.part for item in by_id.values()} - {""})
    answers: dict[tuple[object, ...], Answer] = {}
    for path in paths:
        rows = _rows(path, task)
        part = _part(path, rows, by_id, parts)
        problems = defaultdict(list)
        for row in rows:
            id = row.need(*ID)
            item = by_id.get(id) or by_id.get(f"{part}-{id}")
            if item is None or not _fits(row, item):
                problems["different" if item else "unknown"].append(id)
                continue
            answer = _answer(row, item)
            key = (item.id, answer.condition, answer.arm, answer.layer, answer.alpha)
            if answers.setdefault(key, answer) is not answer:
                problems["twice"].append(id)
        if problems:
            raise InputError(f"{path}: {_describe(problems, len(rows))}")
    if missing := len(by_id) - len({answer.item.id for answer in answers.values()}):
        counts = f"{missing:,} of {len(by_id):,}"
        log.warning("%s questions of %s have no answer and are not scored.", counts, task)
    return list(answers.values())


def _rows(path: Path, task: str) -> list[Row]:
    """A run's records hold several tasks; other files name none."""
    rows = list(read_objects(path))
    if mine := [row for row in rows if not _is_record(row) or row.text("task") == task]:
        return mine
    if tasks := sorted({row.text("task") for row in rows}):
        raise InputError(f"{path} answers {listing(tasks)}, not {task}. Change --task.")
    raise InputError(f"{path} holds no answers. Check --answers.")


def _is_record(row: Row) -> bool:
    return "task" in row.fields and "arm" in row.fields


def _part(path: Path, rows: Sequence[Row], by_id: Mapping[str, Item], parts: Sequence[str]) -> str:
    """Which of the task's files this one answers, where ids restart in each."""
    bare = [(id, row) for row in rows if (id := row.need(*ID)) not in by_id]
    if not bare or not parts:
        return ""

    def fitting(part: str) -> int:
        found = ((row, by_id.get(f"{part}-{id}")) for id, row in bare)
        return sum(item is not None and _fits(row, item) for row, item in found)

    fits = {part: fitting(part) for part in parts}
    best = [part for part in parts if fits[part] == max(fits.values())]
    has_prompts = any(_prompt(row) for _, row in bare)
    if not fits[best[0]] or (has_prompts and len(best) == 1):
        return best[0]
    # Ids alone prove nothing: the longest of the task's files holds every id of the others.
    candidates = best if has_prompts else parts
    for name in (path.name, path.parent.name, ""):
        named = [part for part in candidates if part.lower() in name.lower()] or candidates
        if len(named) == 1:
            return named[0]
    raise InputError(
        f"{path}: ids such as {listing([id for id, _ in bare[:3]])} are ambiguous between "
        f"{listing(candidates)}. Put one of these in the file's name, or give --data one "
        "question file."
    )


def _prompt(row: Row) -> str:
    prompt = row.fields.get("prompt") or row.fields.get("question")
    return prompt if isinstance(prompt, str) else ""


def _fits(row: Row, item: Item) -> bool:
    prompt = _prompt(row)
    return not prompt or item.question in prompt or _letters(item.question) in _letters(prompt)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()


def _answer(row: Row, item: Item) -> Answer:
    field = next((name for name in REPLY if name in row.fields), None)
    # A question file given by mistake has the same keys, with the question as its text.
    if field is None or (row.text(field) == item.question and "label" in row.fields):
        raise row.error("not an answer. Give --answers the replies, with question_id and text.")
    if row.fields[field] is None:
        raise row.error(f"{field!r} is null. Give the reply, or remove the row if there is none.")
    response, condition = str(row.fields[field]), row.text("condition") or "answers"
    if not _is_record(row):
        return Answer(item, condition, response)
    layer, alpha = row.text("layer"), row.text("alpha")
    try:
        steering = int(layer) if layer else None, float(alpha) if alpha else None
    except ValueError:
        raise row.error("'layer' or 'alpha' is not a number. Correct it.") from None
    refused, truncated = (row.fields.get(name) is True for name in ("refused", "truncated"))
    return Answer(item, condition, response, row.need("arm"), *steering, refused, truncated)


def _describe(problems: Mapping[str, Sequence[str]], total: int) -> str:
    return " ".join(
        f"{len(ids):,} of {total:,} answers {PROBLEMS[kind].format(listing(ids, 5))}"
        for kind, ids in problems.items()
    )
