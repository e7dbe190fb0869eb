"""From a table's rows to items: for a user's file, a Hub data set and a result file alike."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

from harness.data import cells
from harness.data.columns import MODEL, PHOTO_IDS, USUAL, Columns, with_fix
from harness.data.conversations import refuse_conversations
from harness.data.gold import YES_NO, as_meant
from harness.data.items import NO_PHOTO, Item, Photo, Source
from harness.data.rows import Embedded, MissingColumnError, Row, Unclear
from harness.data.tables import columns_of, read_table
from harness.errors import InputError

MOST_GROUPS = 50
"""A data set's column with more values than this describes single questions, not groups."""
ABOUT_THE_REPLY = (*USUAL["reply"], *MODEL, "condition", "prompt", "hit", "log", "score", "correct")
_NUMBERED_PHOTO = re.compile(r"(?:image|img|photo|picture)(?:_path)?_?\d+(?:_path)?")

log = logging.getLogger(__name__)


def read_rows(path: Path, source: Source, *roles: str) -> list[Row]:
    columns = Columns(source.args)
    try:
        return read_table(path, [columns.names(role) for role in roles], source.sheet)
    except MissingColumnError as error:
        role = next(role for role in roles if columns.names(role)[0] in error.missing)
        raise with_fix(error, role) from None


def items_of(rows: Sequence[Row], source: Source, published: bool = False) -> list[Item]:
    """A `published` table was made by a program, and its user cannot be asked to tidy it."""
    if not rows:
        return []
    table = _Table(rows, source, published)
    if source.needs_photos or not published:  # A result file's conversations have been held.
        refuse_conversations(rows, table.other_columns(), table.question)
    items = _letter_positions(list(table.items()), table.origin, table.published)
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
        needed = ["image", "question"] if source.needs_photos else ["question"]
        self.columns.check(self.origin, self.present, *needed)
        place = Path(self.origin)
        self.folder = source.images or (place if place.is_dir() else place.parent)
        self.image = self._image_columns()
        self.photos = [cells.photos(row, self.image) for row in rows]
        self.embeds = any(isinstance(photo, Embedded) for row in self.photos for photo in row)
        self.published = published or self.embeds or self.image == ["image_path"]
        self.question, golds = self._find("question")[:1], self._find("answer")
        self.answer = golds[:2] if golds[:2] == ["answer", "answers"] else golds[:1]
        self.choices = self._find("choices")[:1] or cells.lettered_columns(self.present)

    def items(self) -> Iterator[Item]:
        ids, groups = self._ids(), self._group_columns()
        spellings: dict[tuple[str, str], str] = {}
        for id, row, photo in zip(ids, self.rows, self._single_photos(ids), strict=True):
            if photo is None:
                continue
            question = row.need(*self.question).replace("\N{NO-BREAK SPACE}", " ")
            if self.published:
                hint, question = row.text("hint"), question.replace("<image>", "").strip()
                question = question if hint in cells.EMPTY else f"Hint: {hint}\n{question}"
            answer = next((name for name in self.answer if name in row.fields), "")
            # Values that differ only in case or spaces are one group, as it was first spelt.
            mine = {
                name: spellings.setdefault((name, label.casefold()), label)
                for name in groups
                if (label := _label(row, name))
            }
            choices = cells.choices(row, self.choices)
            answers = as_meant(cells.gold(row, answer), choices)
            yield Item(id, photo, question, answers, mine, choices=choices)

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

    def _single_photos(self, ids: Sequence[str]) -> list[Photo | None]:
        """None for a question that is left out."""
        several = [row for row, found in zip(self.rows, self.photos, strict=True) if len(found) > 1]
        if several and self.source.needs_photos and self.source.args.get("several") != "skip":
            raise several[0].error(
                f"several photos, as in {len(several):,} of {len(self.rows):,} rows. A question "
                "has one photo here. To leave those rows out, add --task-args several=skip."
            )
        photos = list(map(self._photo, ids, self.rows, self.photos))
        if self.embeds:  # VLMEvalKit stores a photo once. Its other rows give that row's index.
            by_id = dict(zip(ids, photos, strict=True))
            photos = [photo and by_id.get(photo.name, photo) for photo in photos]
        if left_out := photos.count(None):
            counts = f"{left_out:,} of {len(photos):,}"
            log.warning("%s rows of %s have no single photo and are left out.", counts, self.origin)
        return photos

    def _photo(self, id: str, row: Row, found: Sequence[str | Embedded]) -> Photo | None:
        known_as = next(filter(None, (_label(row, name) for name in PHOTO_IDS)), "")
        match found:
            case [Embedded(read)]:
                return Photo(f"{Path(self.origin).stem}/{known_as or f'#{id}'}", read)
            case [str(path)] if "://" in path and self.source.needs_photos:
                raise row.error("the image is a URL. Download it and give its path.")
            case [str(path)]:
                return cells.photo_at(path, self.folder)
            case _ if not self.source.needs_photos:
                return replace(NO_PHOTO, name=known_as)
            case [] if not self.published:
                row.need(*self.image)
        return None

    def other_columns(self) -> list[str]:
        taken = {*self.image, *self.choices, *self.question, *self.answer, *self._find("id")}
        return [name for name in self.present if name not in taken]

    def _group_columns(self) -> list[str]:
        others = self.other_columns()
        if not self.published:
            return others
        most = min(MOST_GROUPS, max(len(self.rows) - 1, 2))
        return [
            name
            for name in others
            if name not in (*PHOTO_IDS, *ABOUT_THE_REPLY, *self.columns.named.values(), "hint")
            and 1 < len({_label(row, name) for row in self.rows} - {""}) <= most
        ]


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
