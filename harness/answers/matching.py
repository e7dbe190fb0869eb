"""Which of a task's questions each row of a result file answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.data import cells
from harness.data.items import Item
from harness.data.rows import Row
from harness.errors import InputError, listing

LLAVA_STRIDE = 10_000_000
"""LLaVA joins POPE's three files into one, and adds a multiple of this to their ids."""
NUMBERED = "Numbered"
"""Marks lmms-eval's rows, whose `id` counts the task's questions from 0."""

UNKNOWN = "match no question. Give theirs with --task or --data, or remove ids of the file's own"
DIFFERENT = "have a prompt without their question. Give --task or --data the version they answer"
SEVERAL = "fit several questions. Give their ids, or for POPE put the category in the file's name"


def match(rows: Sequence[Row], items: Sequence[Item], id_columns: Sequence[str]) -> list[Item]:
    if NUMBERED not in rows[0].fields:
        return _by_name(rows, items, id_columns)
    with suppress(InputError):  # The number is the last resort, since the task may be reordered.
        return _by_name(rows, items, ["question_id"])
    keys, asked = [row.need("id") for row in rows], Counter(item.question for item in items)
    found = _only(rows, keys, _named(keys, map(str, range(len(items))), items))
    for row, item in zip(rows, found, strict=True):
        gold = set(map(_letters, cells.as_meant(cells.gold(row, "answer"), item.choices)))
        is_vouched = _prompt(row) and asked[item.question] == 1  # Otherwise the gold must agree.
        if not is_vouched and gold and gold.isdisjoint(map(_letters, item.answers)):
            raise row.error("its gold is not that of the task's row. Score it without --task.")
    return found


def _by_name(rows: Sequence[Row], items: Sequence[Item], id_columns: Sequence[str]) -> list[Item]:
    """By the first that the rows have of an id, a photo's name and a question."""
    if any(row.text(*id_columns) for row in rows):
        keys, names = [row.need(*id_columns) for row in rows], [item.id for item in items]
        if items[0].part and keys[0] not in names:
            return _only(rows, keys, _within_parts(rows, keys, items))
    elif all(isinstance(row.fields.get("image"), str) for row in rows):
        keys = [Path(row.text("image")).name for row in rows]
        names = [Path(item.photo.name).name for item in items]
    else:
        keys = [row.need(*id_columns, "question", "prompt").partition("\n")[0] for row in rows]
        names = [item.question.partition("\n")[0] for item in items]
    return _only(rows, keys, _named(keys, names, items))


def _named(keys: Iterable[str], names: Iterable[str], items: Sequence[Item]) -> list[list[Item]]:
    """For each key, the items of that name."""
    by_name = defaultdict(list)
    for name, item in zip(names, items, strict=True):
        by_name[name].append(item)
    return [by_name[key] for key in keys]


def _only(rows: Sequence[Row], keys: Sequence[str], named: Sequence[list[Item]]) -> list[Item]:
    """Of the items that each row names, its prompt must leave one."""
    found, problems = [], defaultdict(list)
    for row, key, its in zip(rows, keys, named, strict=True):
        found += (fitting := [item for item in its if _fits(row, item)])
        if len(fitting) != 1:
            problems[SEVERAL if fitting else DIFFERENT if its else UNKNOWN].append(key)
    if said := [f"{len(bad):,} ({listing(bad, 5)}) {cause}." for cause, bad in problems.items()]:
        raise InputError(f"{rows[0].origin}: of {len(rows):,} answers, {' '.join(said)}")
    return found


def _within_parts(rows: Sequence[Row], ids: list[str], items: Sequence[Item]) -> list[list[Item]]:
    """Where the task's files each number from 1, a block of bare numbers answers one of them."""
    places = [divmod(int(id), LLAVA_STRIDE) if id.isdecimal() else (0, id) for id in ids]
    names = (item.id.removeprefix(f"{item.part}-") for item in items)
    named = _named((str(number) for _, number in places), names, items)
    votes: dict[int, Counter[str]] = defaultdict(Counter)
    for (block, _), row, its in zip(places, rows, named, strict=True):
        votes[block].update(item.part for item in its if _fits(row, item))
    parts, path = {}, Path(rows[0].origin)
    for block, fits in votes.items():
        # Ids alone prove nothing: the longest of the task's files holds every id of the others.
        best = [part for part in fits if fits[part] == max(fits.values()) or not _prompt(rows[0])]
        for name in (path.name, path.parent.name):
            best = [part for part in best if part.lower() in name.lower()] or best
        parts[block] = best
    pairs = zip(places, named, strict=True)
    return [[item for item in its if item.part in parts[block]] for (block, _), its in pairs]


def _fits(row: Row, item: Item) -> bool:
    """Whether any prompt holds the item's question, of which a hint is no part."""
    question = item.question.rpartition("\n")[2] if item.question[:6] == "Hint: " else item.question
    prompt = _prompt(row)
    return not prompt or question in prompt or _letters(question) in _letters(prompt)


def _prompt(row: Row) -> str:
    prompt = row.fields.get("prompt") or row.fields.get("question")
    return prompt if isinstance(prompt, str) else ""


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()
