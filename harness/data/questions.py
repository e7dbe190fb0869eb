"""From a table's rows to items: for a user's file, a Hub data set and a result file alike."""

import logging
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os.path import isfile
from pathlib import Path
from string import ascii_uppercase

from harness.data import cells
from harness.data.cells import YES_NO, as_meant
from harness.data.items import NO_PHOTO, Item, Photo, Source
from harness.data.messages import Conversation, Message, from_openai, single_turn
from harness.data.rows import MODEL, PHOTO_IDS, USUAL, Columns, Row, Unclear
from harness.data.tables import columns_of
from harness.errors import InputError

MOST_GROUPS = 50
"""A data set's column with more values than this describes single questions, not groups."""
VERDICTS = ("hit", "log", "res", "score", "correct", "if_right", "pred_indexs")
ABOUT_THE_REPLY = (*USUAL["reply"], *MODEL, *VERDICTS, "condition", "prompt")
_NUMBERED_PHOTO = re.compile(r"(?:image|img|photo|picture)(?:_path)?_?\d+(?:_path)?")
_PHOTO_PATH = re.compile(r"://|\.(?:jpe?g|png|webp|hei[cf]|avif|tiff?|gif|bmp)\b", re.IGNORECASE)
_CONVERSATION = re.compile(
    r"(?:\w+_)?(?:history|messages|conversations?|dialog(?:ue)?s?)|(?:previous|prior)_?turns"
    r"|(?:system|sys|developer)_?(?:prompt|message|msg|instruction)s?"
)
_TURNS = re.compile(r"""\[\s*\{.*["'](role|from)["']: ?["'](user|human|system)["']""", re.DOTALL)

log = logging.getLogger(__name__)


def items_of(
    rows: Sequence[Row], source: Source, published: bool = False, odd: dict[str, str] | None = None
) -> list[Item]:
    """A `published` table was made by a program, and its user cannot be asked to tidy it.

    With `odd`, every row gives an item: a bare one, with the cause in `odd`, if it cannot be read.
    """
    if not rows:
        return []
    table = _Table(rows, source, published)
    items = _letter_positions(list(table.items(odd)), table.origin, table.published)
    if source.args.get("several") == "skip" and odd is None:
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
        photos = [cells.photos(row, self.image) for row in rows]
        self.embeds = any(isinstance(photo, Photo) for row in photos for photo in row)
        self.published = published or self.embeds or self.image == ["image_path"]
        self.question, golds = self._find("question")[:1], self._find("answer")
        self.answer = golds[:2] if golds[:2] == ["answer", "answers"] else golds[:1]
        self.choices = self._find("choices")[:1] or cells.lettered_columns(self.present)
        if source.needs_photos:
            self._refuse_what_would_be_lost()
        self.entries = list(zip(self._ids(), rows, photos, strict=True))
        self.by_id = {entry[0]: entry for entry in self.entries}

    def items(self, odd: dict[str, str] | None) -> Iterator[Item]:
        groups = self._group_columns()
        spellings: dict[tuple[str, str], str] = {}
        for id, row, photos in self.entries:
            # Values that differ only in case or spaces are one group, as it was first spelt.
            mine = {
                name: spellings.setdefault((name, label.casefold()), label)
                for name in groups
                if (label := _label(row, name))
            }
            try:
                choices = cells.choices(row, self.choices)
                answers = as_meant(self._gold(row), choices)
                turns = self._conversation(id, row, self._photos(id, row, photos))
                yield Item.of_conversation(id, turns, answers=answers, groups=mine, choices=choices)
            except InputError as error:
                problem = str(error).removeprefix(str(row.error("")))
                if odd is None:
                    raise row.error(problem) from None
                odd[id] = f"{row.place}: {problem}"
                yield Item(id, NO_PHOTO, "", groups=mine)

    def _gold(self, row: Row) -> tuple[str, ...]:
        gold = cells.gold(row, next((name for name in self.answer if name in row.fields), ""))
        return () if gold == ("hidden",) and _label(row, "split") == "test" else gold  # BLINK's

    def _find(self, role: str) -> list[str]:
        return self.columns.find(role, self.present, self.published)

    def _image_columns(self) -> list[str]:
        """Some data sets have a photo's path in one column, and the photo in another."""
        found = self.columns.find("image", self.present)
        embedded = [name for name in found if isinstance(self.rows[0].fields.get(name), Photo)]
        if "image" in self.columns.named:
            return found
        numbered = filter(self._holds_photos, filter(_NUMBERED_PHOTO.fullmatch, self.present))
        return list(dict.fromkeys([*[*embedded, *found][:1], *numbered]))

    def _holds_photos(self, name: str) -> bool:
        """`image_2` may be a group. `Path.is_file` would raise for a long text."""
        return any(
            isinstance(one, Photo) or _PHOTO_PATH.search(str(one)) or isfile(self.folder / str(one))  # noqa: PTH113
            for row in self.rows
            for one in cells.photos(row, [name])
        )

    def _ids(self) -> list[str]:
        names = self._find("id")
        if self.published and "id" not in self.columns.named:  # where an id may be the photo's
            count = len(self.rows)
            names = [n for n in names if len({_label(row, n) for row in self.rows} - {""}) == count]
        if any(row.text(*names) for row in self.rows):
            return [row.need(*names) for row in self.rows]
        return [str(number) for number in range(1, len(self.rows) + 1)]

    def _conversation(self, id: str, row: Row, photos: Sequence[Photo]) -> Conversation:
        system, photo = row.text(*self.system), partial(self._photo, id, row)
        opening = [Message("system", (system,))] if system not in cells.EMPTY else []
        if self.messages and row.value(self.messages[0]):
            if self.source.needs_photos and (photos or self._filled(row, self.history)):
                raise row.error(f"{self.messages[0]!r} is all of a conversation. Move the rest in.")
            return *opening, *from_openai(cells.parsed(row, self.messages[0]), photo)
        question = row.need(*self.question or self.messages).replace("\N{NO-BREAK SPACE}", " ")
        if self.published:
            hint, question = row.text("hint"), question.replace("<image>", "").strip()
            question = question if hint in cells.EMPTY else f"Hint: {hint}\n{question}"
        if not self._filled(row, self.history):
            return *opening, *single_turn(question, *photos)
        last = {"role": "user", "content": question}
        turns = from_openai([*cells.as_list(cells.parsed(row, self.history[0])), last], photo)
        if any(turn.images for turn in turns):  # Then the row's photos are new in its question.
            return *opening, *turns[:-1], *single_turn(question, *photos)
        at = next(at for at, turn in enumerate(turns) if turn.role == "user")
        shown = Message("user", (*photos, *turns[at].parts))
        return *opening, *turns[:at], shown, *turns[at + 1 :]

    def _photos(self, id: str, row: Row, found: Sequence[object]) -> list[Photo]:
        # VLMEvalKit stores a photo once. Its other rows give that row's index.
        if self.embeds and found and isinstance(found[0], str):
            id, row, found = self.by_id.get(found[0], (id, row, found))
        if not (found or self.source.needs_photos) and (name := _photo_id(row)):
            return [Photo(name, bytes)]
        return [self._photo(id, row, one) for one in found]

    def _photo(self, id: str, row: Row, found: object) -> Photo:
        found = (isinstance(found, str) and cells.embedded(found)) or found
        if isinstance(found, Photo):
            return Photo(f"{Path(self.origin).stem}/{_photo_id(row) or f'#{id}'}", found.source)
        if not isinstance(found, str):
            raise row.error("the image is no photo. Give its path.")
        if "://" in found and self.source.needs_photos:
            raise row.error("the image is a URL. Download it and give its path.")
        name = posixpath.normpath(found.replace("\\", "/"))
        return Photo(name, self.folder / posixpath.expanduser(name))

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
            self.columns.check(self.origin, self.present, "image")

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
    lettered = {item.id: tuple(letters[gold] for gold in item.answers) for item in asked}
    return [replace(item, answers=lettered.get(item.id, item.answers)) for item in items]
