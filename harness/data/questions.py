"""From a table's rows to items: for a user's file, a Hub data set and a result file alike."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

from harness.data import cells
from harness.data.cells import YES_NO, as_meant
from harness.data.columns import MODEL, PHOTO_IDS, USUAL, Columns, with_fix
from harness.data.items import Item, Photo, Source
from harness.data.messages import Conversation, Message, from_openai, single_turn
from harness.data.rows import Embedded, MissingColumnError, Row, Unclear
from harness.data.tables import columns_of, read_table
from harness.errors import InputError

MOST_GROUPS = 50
"""A data set's column with more values than this describes single questions, not groups."""
ABOUT_THE_REPLY = (*USUAL["reply"], *MODEL, "condition", "prompt", "hit", "log", "score", "correct")
_NUMBERED_PHOTO = re.compile(r"(?:image|img|photo|picture)(?:_path)?_?\d+(?:_path)?")
_CONVERSATION = re.compile(
    r"(?:\w+_)?(?:history|messages|conversations?|dialog(?:ue)?s?)|(?:previous|prior)_?turns"
    r"|(?:system|sys|developer)_?(?:prompt|message|msg|instruction)s?"
)
_TURNS = re.compile(r"""\[\s*\{.*["'](role|from)["']: ?["'](user|human|system)["']""", re.DOTALL)

log = logging.getLogger(__name__)


def read_rows(path: Path, source: Source) -> list[Row]:
    columns = Columns(source.args)
    try:
        return read_table(
            path, [columns.names("question") + columns.names("messages")], source.sheet
        )
    except MissingColumnError as error:
        raise with_fix(error, "question") from None


def items_of(rows: Sequence[Row], source: Source, published: bool = False) -> list[Item]:
    """A `published` table was made by a program, and its user cannot be asked to tidy it."""
    if not rows:
        return []
    table = _Table(rows, source, published)
    items = _letter_positions(list(table.items()), table.origin, table.published)
    if source.args.get("several") == "skip":
        items = [item for item in items if len(item.photos) == 1]
    if source.needs_photos and (bare := sum(not item.photos for item in items)):
        log.info("%d of %d rows of %s have no photo.", bare, len(items), table.origin)
    if not any(item.answers for item in items):
        log.warning(
            "%s has no gold in a column named 'answer', so no reply is marked right. "
            "Name another with --task-args answer=COLUMN.",
            table.origin,
        )
    return items


class _Table:
    def __init__(self, rows: Sequence[Row], source: Source, published: bool) -> None:
        self.rows, self.source, self.origin = rows, source, rows[0].origin
        self.columns, self.present = Columns(source.args), columns_of(rows)
        self.messages, self.history, self.system = (
            self.columns.find(role, self.present)[:1] for role in ("messages", "history", "system")
        )
        self.columns.check(self.origin, self.present, *([] if self.messages else ["question"]))
        place = Path(self.origin)
        self.folder = source.images or (place if place.is_dir() else place.parent)
        self.image = self._image_columns()
        self.photos = [cells.photos(row, self.image) for row in rows]
        self.embeds = any(isinstance(photo, Embedded) for row in self.photos for photo in row)
        self.published = published or self.embeds or self.image == ["image_path"]
        self.question, golds = self._find("question")[:1], self._find("answer")
        self.answer = golds[:2] if golds[:2] == ["answer", "answers"] else golds[:1]
        self.choices = self._find("choices")[:1] or cells.lettered_columns(self.present)
        if source.needs_photos:
            self._refuse_what_would_be_lost()

    def items(self) -> Iterator[Item]:
        ids, groups = self._ids(), self._group_columns()
        spellings: dict[tuple[str, str], str] = {}
        for id, row, photos in zip(ids, self.rows, self._photos(ids), strict=True):
            answer = next((name for name in self.answer if name in row.fields), "")
            # Values that differ only in case or spaces are one group, as it was first spelt.
            mine = {
                name: spellings.setdefault((name, label.casefold()), label)
                for name in groups
                if (label := _label(row, name))
            }
            choices = cells.choices(row, self.choices)
            answers = as_meant(cells.gold(row, answer), choices)
            messages = self._conversation(id, row, photos)
            yield Item.of_conversation(id, messages, answers=answers, groups=mine, choices=choices)

    def _find(self, role: str) -> list[str]:
        return self.columns.find(role, self.present, self.published)

    def _image_columns(self) -> list[str]:
        """Some data sets have a photo's path in one column, and the photo in another."""
        found = self.columns.find("image", self.present)
        embedded = [name for name in found if isinstance(self.rows[0].fields.get(name), Embedded)]
        if "image" in self.columns.named:
            return found
        numbered = filter(self._holds_photos, filter(_NUMBERED_PHOTO.fullmatch, self.present))
        return list(dict.fromkeys([*[*embedded, *found][:1], *numbered]))

    def _holds_photos(self, name: str) -> bool:
        values = (value for row in self.rows for value in cells.as_list(row.fields.get(name)))
        return any(cells.is_photo(value, self.folder) for value in values)

    def _ids(self) -> list[str]:
        names = self._find("id")
        if self.published and "id" not in self.columns.named:  # where an id may be the photo's
            count = len(self.rows)
            names = [n for n in names if len({row.text(n) for row in self.rows} - {""}) == count]
        if any(row.text(*names) for row in self.rows):
            return [row.need(*names) for row in self.rows]
        return [str(number) for number in range(1, len(self.rows) + 1)]

    def _conversation(self, id: str, row: Row, photos: Sequence[Photo]) -> Conversation:
        system = row.text(*self.system)
        opening = [Message("system", (system,))] if system not in cells.EMPTY else []
        if self.messages and row.value(self.messages[0]):
            if self.source.needs_photos and (photos or self._filled(row, self.history)):
                raise row.error(f"{self.messages[0]!r} is all of a conversation. Move the rest in.")
            return *opening, *self._turns(id, row, cells.parsed(row, self.messages[0]))
        question = row.need(*self.question or self.messages).replace("\N{NO-BREAK SPACE}", " ")
        if self.published:
            hint, question = row.text("hint"), question.replace("<image>", "").strip()
            question = question if hint in cells.EMPTY else f"Hint: {hint}\n{question}"
        if not self._filled(row, self.history):
            return *opening, *single_turn(question, *photos)
        last = {"role": "user", "content": question}
        turns = self._turns(id, row, [*cells.as_list(cells.parsed(row, self.history[0])), last])
        if any(turn.images for turn in turns):  # Then the row's photos are new in its question.
            return *opening, *turns[:-1], *single_turn(question, *photos)
        at = next(at for at, turn in enumerate(turns) if turn.role == "user")
        shown = Message("user", (*photos, *turns[at].parts))
        return *opening, *turns[:at], shown, *turns[at + 1 :]

    def _turns(self, id: str, row: Row, messages: object) -> Conversation:
        def photo(where: str | Embedded) -> Photo:
            return self._photo(id, row, (isinstance(where, str) and cells.embedded(where)) or where)

        try:
            return from_openai(messages, photo)
        except InputError as error:
            raise row.error(str(error).removeprefix(str(row.error("")))) from None

    def _photos(self, ids: Sequence[str]) -> list[list[Photo]]:
        photos = [
            [self._photo(id, row, one) for one in found]
            for id, row, found in zip(ids, self.rows, self.photos, strict=True)
        ]
        if self.embeds:  # VLMEvalKit stores a photo once. Its other rows give that row's index.
            by_id = dict(zip(ids, photos, strict=True))
            photos = [by_id.get(found[0].name, found) if found else [] for found in photos]
        if self.source.needs_photos:
            return photos
        named = ([Photo(name, bytes)] if (name := _photo_id(row)) else [] for row in self.rows)
        return [found or by_name for found, by_name in zip(photos, named, strict=True)]

    def _photo(self, id: str, row: Row, found: str | Embedded) -> Photo:
        if isinstance(found, Embedded):
            return Photo(f"{Path(self.origin).stem}/{_photo_id(row) or f'#{id}'}", found.read)
        if "://" in found and self.source.needs_photos:
            raise row.error("the image is a URL. Download it and give its path.")
        return cells.photo_at(found, self.folder)

    def _filled(self, row: Row, names: Sequence[str]) -> bool:
        return any(row.fields.get(name) not in (None, [], "[]", *cells.EMPTY) for name in names)

    def _refuse_what_would_be_lost(self) -> None:
        """Photos or turns in a column that is not read as such would never reach the model."""
        for name in self._other_columns():
            is_named = _CONVERSATION.fullmatch(name)
            for row in self.rows:
                value = row.fields.get(name)
                if (is_named or _TURNS.match(str(value))) and self._says_more(row, name):
                    raise row.error(
                        f"{name!r} seems to hold part of a conversation. Name it with --task-args "
                        f"messages={name}, history={name} or system={name}, or rename it."
                    )
        if not (self.image or self.messages):
            raise with_fix(MissingColumnError(self.origin, ["image"], self.present), "image")

    def _says_more(self, row: Row, name: str) -> bool:
        """Whether the column is more than the question and its answer again, as LLaVA has them."""
        turns = cells.as_list(row.fields.get(name))
        if 0 < len(turns) <= 2 and isinstance(turns[0], dict) and row.text(*self.question):
            return row.text(*self.question) not in str(turns[0])
        return self._filled(row, [name])

    def _other_columns(self) -> list[str]:
        said = (*self.messages, *self.history, *self.system, *self.question, *self.choices)
        taken = {*self.image, *said, *self.answer, *self._find("id")}
        return [name for name in self.present if name not in taken]

    def _group_columns(self) -> list[str]:
        others = self._other_columns()
        if not self.published:
            return others
        most = min(MOST_GROUPS, max(len(self.rows) - 1, 2))
        return [
            name
            for name in others
            if name not in (*PHOTO_IDS, *ABOUT_THE_REPLY, *self.columns.named.values(), "hint")
            and 1 < len({_label(row, name) for row in self.rows} - {""}) <= most
        ]


def _photo_id(row: Row) -> str:
    return next(filter(None, (_label(row, name) for name in PHOTO_IDS)), "")


def _label(row: Row, name: str) -> str:
    value = row.fields.get(name)
    if isinstance(value, Unclear):
        return value.label
    return " ".join(row.text(name).split()) if isinstance(value, str | bool) else ""


def _letter_positions(items: list[Item], origin: object, published: bool) -> list[Item]:
    """Gold that counts the choices, as many data sets' does, becomes a letter."""
    asked = [item for item in items if item.choices and not item.is_unanswerable]
    golds = [(gold, item.choices) for item in asked for gold in item.answers]
    if not all(gold.isdecimal() for gold, _ in golds) or all(g in texts for g, texts in golds):
        return items
    starts = [s for s in (0, 1) if all(s <= int(g) < s + len(texts) for g, texts in golds)]
    if not starts:
        raise InputError(f"{origin}: the gold is numbers that fit no choice. Give their letters.")
    are_texts = 2 * sum(gold in texts for gold, texts in golds) > len(golds)
    are_yes_no = all(g in YES_NO and t[0].casefold() in ("yes", "true") for g, t in golds)
    if not published and (len(starts) > 1 or are_texts or are_yes_no):
        raise InputError(f"{origin}: the gold is numbers that fit two ways. Give their letters.")
    if len(starts) > 1:
        log.warning("%s: the gold is read as counting the choices from 0, so 1 is B.", origin)
    letters = {gold: ascii_uppercase[int(gold) - starts[0]] for gold, _ in golds}
    lettered = {
        item.id: replace(item, answers=tuple(letters[gold] for gold in item.answers))
        for item in asked
    }
    return [lettered.get(item.id, item) for item in items]
