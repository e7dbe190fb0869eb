"""One file of replies that were made elsewhere, whichever tool wrote it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from harness.analysis.rows import Cell
from harness.answers import inspect_logs, lmms_logs, matching
from harness.data import cells
from harness.data.items import Item, Source
from harness.data.questions import items_of
from harness.data.rows import MODEL, NAME_IT, PUBLISHED, Columns, Row, check_column, well_formed
from harness.data.tables import columns_of, read_table
from harness.errors import InputError, listing
from harness.requests import Failure, Reply

NO_REPLY = "Failed to obtain answer"
"""What VLMEvalKit writes in place of a reply."""
FIX = "Give --answers the replies, or name their column with --task-args reply=COLUMN."
NO_QUESTION = "(The file does not hold this question.)"
IDS = ("question_id", "questionid", "id", *PUBLISHED["id"])
SUBMISSION = {*IDS, *MODEL, "image", "condition", "answer"}
"""A file of ids and answers alone may be right throughout."""

T = TypeVar("T")

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    path: Path
    model: str
    """As the user, the file or its tool names it, if any does."""
    task: str
    item: Item
    cell: Cell
    reply: Reply


class ResultFile:
    def __init__(self, path: Path, source: Source) -> None:
        self.path, self.source, self.columns = path, source, Columns(source.args)
        self.rows, model, self.task = _read(path, source)
        if not self.rows:
            raise InputError(f"{path} holds no answers. Check --answers.")
        self.present = columns_of(self.rows)
        check_column(path, self.columns.names("reply"), self.present, FIX)
        self.reply = self.columns.find("reply", self.present)[0]
        if all(isinstance(row.fields.get(self.reply), dict) for row in self.rows):
            raise InputError(f"{path} has no text in {self.reply!r}, but objects. {FIX}")
        self.is_records = {"task", "arm"} <= set(self.present)
        self.model = str(source.args.get("model", model))
        named = [name for name in MODEL if isinstance(self.rows[0].fields.get(name), str)]
        self.model_columns = [] if self.model else named

    def answers_to(self, task: str, items: Sequence[Item]) -> list[Answer]:
        """One that does not fit is an error."""
        rows = [row for row in self.rows if not self.is_records or row.text("task") == task]
        if not rows:
            tasks = sorted({row.text("task") for row in self.rows})
            raise InputError(f"{self.path} answers {listing(tasks)}, not {task}. Change --task.")
        ids, pairs = (self.columns.named.get("id", IDS[0]), *IDS), list[tuple[Row, Item]]()
        for series in self._series(rows):
            pairs += zip(series, matching.match(series, items, ids), strict=True)
        if "reply" not in self.columns.named and self._repeats_task(pairs):
            raise InputError(
                f"{self.path} is not an answer file: {self.reply!r} holds the task's own questions "
                f"or gold. It has {listing(self.present)}. {FIX}"
            )
        return self._answers(task, pairs)

    def own_answers(self) -> list[Answer]:
        """To the questions and gold that the file holds."""
        golds = set(self.columns.find("answer", self.present, published=True)) - {self.reply}
        is_unsure = self.reply in ("text", "answer") and "reply" not in self.columns.named
        if is_unsure and self.reply == "answer" and not golds - {"label"}:
            raise InputError(f"{self.path} has no reply beside 'answer'. Add --task. Or: {FIX}")
        if self.is_records:
            raise InputError(f"{self.path} lacks its gold. Add --task, or use `harness report`.")
        rows, args, pairs = self.rows, {**self.source.args, "reply": self.reply}, []
        if not self.columns.find("question", self.present):
            if not golds or (is_unsure and "prompt" not in self.present):
                raise InputError(f"{self.path} lacks its questions or gold. Give them with --task.")
            if args.setdefault("question", "prompt") not in self.present:
                log.warning("%s has no questions. %s", self.path, NAME_IT.format("question"))
            rows = [replace(row, fields={"prompt": NO_QUESTION, **row.fields}) for row in rows]
        for series in self._series(rows):
            odd: dict[str, str] = {}
            items = items_of(series, replace(self.source, args=args), published=True, odd=odd)
            for row, item in zip(series, items, strict=True):
                failure = {self.reply: Failure(odd[item.id])} if item.id in odd else {}
                pairs.append((replace(row, fields={**row.fields, **failure}), item))
        return self._answers(self.task, pairs)

    def _series(self, rows: Sequence[Row]) -> list[list[Row]]:
        """The rows of each model under each condition, which answer a question once."""
        return grouped(rows, lambda row: (row.text(*self.model_columns), row.text("condition")))

    def _repeats_task(self, pairs: Sequence[tuple[Row, Item]]) -> bool:
        """`text` and `answer` are also what question files call the question and the gold."""
        if self.reply == "text":
            return all(str(row.fields.get("text")).startswith(item.question) for row, item in pairs)
        if self.reply != "answer" or set(self.present) <= SUBMISSION:
            return False
        golds = [(cells.gold(row, "answer"), item.answers) for row, item in pairs if item.answers]
        return bool(golds) and all(given and set(given) <= set(gold) for given, gold in golds)

    def _answers(self, task: str, pairs: Sequence[tuple[Row, Item]]) -> list[Answer]:
        path, answers = self.path.absolute(), []
        for row, item in pairs:
            cell, reply = Cell(row.text("condition") or "answers"), _reply(row, self.reply)
            if self.is_records:
                cell, reply = _as_recorded(cell, reply, row)
            model = self.model or row.text(*self.model_columns)
            answers.append(Answer(path, model, task, item, cell, reply))
        if twice := repeated(answers):
            raise InputError(
                f"{self.path}: {len(twice):,} of {len(answers):,} answers repeat an earlier one "
                f"({listing(twice, 5)}). Keep one answer a question, and score each run alone."
            )
        golds = {answer.item.id: answer.item.answers for answer in answers}
        if other := [a.item.id for a in answers if a.item.answers != golds[a.item.id]]:
            raise InputError(
                f"{self.path}: its models or conditions differ in the gold of {listing(other, 5)}. "
                "Give each question an id, or if all is one model's, add --task-args model=NAME."
            )
        if failed := [f"{a.item.id} ({a.reply.failure[:99]})" for a in answers if a.reply.failure]:
            log.warning("%s: these count as failed: %s.", self.path, listing(failed, 3))
        return answers


def grouped(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return list(groups.values())


def repeated(answers: Iterable[Answer]) -> list[str]:
    """The ids that a model answers twice under one condition."""
    counts = Counter((a.item.id, a.task, a.model, a.cell) for a in answers)
    return [id for (id, *_), count in counts.items() if count > 1]


def _read(path: Path, source: Source) -> tuple[list[Row], str, str]:
    """The rows, the model and the benchmark where their tool names them."""
    if path.suffix.lower() == ".eval":
        return inspect_logs.read(path)
    wanted = (*Columns(source.args).names("reply"), "filtered_resps", "eval")
    rows = read_table(path, wanted, source.sheet, FIX)
    first = rows[0].fields if rows else {}
    if "eval" in first and "plan" in first:
        return inspect_logs.read(path, first)
    if "filtered_resps" in first:
        return lmms_logs.read(path, rows)
    for folder in path.absolute().parents[:2]:  # VLMEvalKit writes MODEL/MODEL_BENCHMARK.
        if path.stem.startswith(f"{folder.name}_") and {"index", "prediction"} <= first.keys():
            return rows, folder.name, path.stem.removeprefix(f"{folder.name}_")
    return rows, "", ""


def _reply(row: Row, column: str) -> Reply:
    match row.fields.get(column):
        case Reply() as reply:
            return reply
        case str(text) | [str(text)]:  # `batch_decode` gives a list of one.
            text = well_formed(text)
            return Failure(text) if text.startswith(NO_REPLY) else Reply(text)
        case bool(value):
            return Reply(str(value))
    return Failure(f"{row.place}: {column!r} holds no text")


def _as_recorded(cell: Cell, reply: Reply, row: Row) -> tuple[Cell, Reply]:
    layer, alpha = row.text("layer"), row.text("alpha")
    try:
        steering = int(layer) if layer else None, float(alpha) if alpha else None
    except ValueError:
        raise row.error("'layer' or 'alpha' is not a number. Correct it.") from None
    truncated, refused = (row.text(name).lower() == "true" for name in ("truncated", "refused"))
    failure = row.text("failure") or reply.failure
    reply = Reply(reply.text, truncated=truncated, refused=refused, failure=failure)
    return Cell(cell.condition, row.need("arm"), *steering), reply
