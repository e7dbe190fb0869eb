"""Replies made elsewhere, with the questions that they answer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.analysis.rows import Cell
from harness.answers import matching
from harness.data import cells
from harness.data.columns import MODEL, Columns
from harness.data.items import Item, Source
from harness.data.questions import items_of
from harness.data.rows import MissingColumnError, Row, well_formed
from harness.data.tables import columns_of, read_table
from harness.errors import InputError, listing
from harness.requests import Reply

NO_REPLY = "Failed to obtain answer via API"
"""What VLMEvalKit writes in place of a reply."""
FIX = "Give --answers the replies, or name their column with --task-args reply=COLUMN."


class Answer(NamedTuple):
    item: Item
    cell: Cell
    reply: Reply
    model: str = ""
    """As the file names it, if it does."""


class ReplyFile:
    def __init__(self, path: Path, source: Source) -> None:
        self.path, self.source, self.columns = path, source, Columns(source.args)
        wanted = self.columns.names("reply")
        if "reply" not in self.columns.named:
            wanted += ("answer",)  # as in VQA's submissions
        try:
            self.rows = read_table(path, [wanted], source.sheet)
        except MissingColumnError as error:
            raise InputError(f"{error} That is not an answer file. {FIX}") from None
        if not self.rows:
            raise InputError(f"{path} holds no answers. Check --answers.")
        self.present = columns_of(self.rows)
        self.candidates = [name for name in wanted if name in self.present]
        self.is_records = {"task", "arm"} <= set(self.present)
        self.ids = ("question_id", "questionid", *self.columns.names("id", published=True))
        if "id" in self.columns.named:
            self.ids = (self.columns.named["id"], *self.ids)
        self.model = [name for name in MODEL if self._names_models(name)][:1]

    def answers_to(self, task: str, items: Sequence[Item]) -> list[Answer]:
        """In the file's order. One that does not fit is an error."""
        rows = [row for row in self.rows if not self.is_records or row.text("task") == task]
        if not rows:
            tasks = sorted({row.text("task") for row in self.rows})
            raise InputError(f"{self.path} answers {listing(tasks)}, not {task}. Change --task.")
        pairs = [
            pair
            for series in self._series(rows)
            for pair in zip(series, matching.match(series, items, self.ids), strict=True)
        ]
        return self._answers(pairs, self._reply_column(pairs))

    def own_answers(self) -> list[Answer]:
        """To the questions and gold that the file holds."""
        column = self.candidates[0]
        golds = set(self.columns.find("answer", self.present, published=True)) - {column}
        if column == "answer" and not golds - {"label"} and "reply" not in self.columns.named:
            raise InputError(f"{self.path} has no reply beside 'answer'. Add --task. Or: {FIX}")
        args = {**self.source.args, "reply": column}
        if not self.columns.find("question", self.present):
            if not golds or "prompt" not in self.present:
                raise InputError(f"{self.path} lacks its questions or gold. Give them with --task.")
            args.setdefault("question", "prompt")
        if self.is_records:
            raise InputError(f"{self.path} lacks its gold. Add --task, or use `harness report`.")
        source = replace(self.source, args=args)
        pairs = [
            pair
            for series in self._series(self.rows)
            for pair in zip(series, items_of(series, source, published=True), strict=True)
        ]
        return self._answers(pairs, column)

    def _names_models(self, column: str) -> bool:
        """Several values of `model` could be cars', unless a question is answered again."""
        values = [row.fields.get(column) for row in self.rows]
        if not all(isinstance(value, str) for value in values):
            return False
        keys = (*self.ids, "image", "question", "condition")
        return (
            column == "model_id"
            or len(set(values)) == 1
            or len({str([row.fields.get(key) for key in keys]) for row in self.rows}) < len(values)
        )

    def _series(self, rows: Sequence[Row]) -> Iterator[list[Row]]:
        """The rows of each model under each condition, which answer a question once."""
        series = defaultdict(list)
        for row in rows:
            series[row.text(*self.model), row.text("condition")].append(row)
        return iter(series.values())

    def _reply_column(self, pairs: Sequence[tuple[Row, Item]]) -> str:
        """`text` and `answer` are also what question files call the question and the gold."""
        for column in self.candidates:
            if "reply" in self.columns.named or column not in ("text", "answer"):
                return column
            if column == "text" and not all(
                r.text("text").startswith(i.question) for r, i in pairs
            ):
                return column
            if column == "answer" and not self._repeats_gold(pairs):
                return column
        raise InputError(
            f"{self.path} is not an answer file: {column!r} holds the task's own "
            f"{'questions' if column == 'text' else 'gold'}. It has {listing(self.present)}. {FIX}"
        )

    def _repeats_gold(self, pairs: Sequence[tuple[Row, Item]]) -> bool:
        """A submission, which is ids and answers alone, may be right throughout."""
        if self.source.data and self.path.resolve() == self.source.data.resolve():
            return True
        if set(self.present) <= {*self.ids, *MODEL, "image", "condition", "answer"}:
            return False
        golds = [(cells.gold(row, "answer"), item.answers) for row, item in pairs if item.answers]
        return bool(golds) and all(given and set(given) <= set(gold) for given, gold in golds)

    def _answers(self, pairs: Sequence[tuple[Row, Item]], column: str) -> list[Answer]:
        answers = [self._answer(row, item, column) for row, item in pairs]
        counts = Counter((answer.item.id, answer.model, answer.cell) for answer in answers)
        if twice := [id for (id, _, _), count in counts.items() if count > 1]:
            raise InputError(
                f"{self.path}: {len(twice):,} of {len(answers):,} answers repeat an earlier one "
                f"({listing(twice, 5)}). Keep one answer a question, and score each run alone."
            )
        return answers

    def _answer(self, row: Row, item: Item, column: str) -> Answer:
        reply = row.value(column)
        if column not in row.fields:
            raise row.error(f"not an answer: it has no {column!r}. Remove the row.")
        if reply is None and not row.text("failure"):
            raise row.error(f"{column!r} is null. Give the reply, or remove the row if none came.")
        response = well_formed(reply) if isinstance(reply, str) else row.text(column)
        cell = Cell(row.text("condition") or "answers")
        said = Reply(response, failure=response if response.startswith(NO_REPLY) else None)
        if self.is_records:
            cell, said = _as_recorded(cell, response, row)
        return Answer(item, cell, said, row.text(*self.model))


def _as_recorded(cell: Cell, response: str, row: Row) -> tuple[Cell, Reply]:
    layer, alpha = row.text("layer"), row.text("alpha")
    try:
        steering = int(layer) if layer else None, float(alpha) if alpha else None
    except ValueError:
        raise row.error("'layer' or 'alpha' is not a number. Correct it.") from None
    truncated, refused = (row.text(name).lower() == "true" for name in ("truncated", "refused"))
    failure = row.text("failure") or None
    reply = Reply(response, truncated=truncated, refused=refused, failure=failure)
    return Cell(cell.condition, row.need("arm"), *steering), reply
