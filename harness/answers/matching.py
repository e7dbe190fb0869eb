"""Which of a task's questions each row of a result file answers."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.data.items import Item
from harness.data.rows import Row
from harness.errors import InputError, listing

LLAVA_STRIDE = 10_000_000
"""LLaVA joins POPE's three files into one, and adds a multiple of this to their ids."""

PROBLEMS = {
    "unknown": "match no question ({}). Give the questions that they answer with --task or --data.",
    "different": "have a prompt without their question ({}). They answer another file or version "
    "of the questions; give that one with --task or --data.",
}

log = logging.getLogger(__name__)


def match(rows: Sequence[Row], items: Sequence[Item], id_columns: Sequence[str]) -> list[Item]:
    """By id; else by the photo's name, or by prompts that follow the questions one for one."""
    try:
        return _by_id(rows, items, id_columns)
    except InputError:
        if found := _by_photo(rows, items, id_columns) or _by_order(rows, items):
            return found
        raise


def asks(prompt: str, item: Item) -> bool:
    """Whether the prompt holds the item's question, of which a hint is no part."""
    question = item.question.rpartition("\n")[2] if item.question[:6] == "Hint: " else item.question
    return question in prompt or _letters(question) in _letters(prompt)


def _by_id(rows: Sequence[Row], items: Sequence[Item], columns: Sequence[str]) -> list[Item]:
    by_id = {item.id: item for item in items}
    parts = sorted({item.part for item in items} - {""})
    ids = [row.need(*columns) for row in rows]
    found = [by_id.get(id) for id in ids]
    # Where the task's files each number from 1, a bare number belongs to one of those files.
    blocks: dict[int, dict[int, str]] = defaultdict(dict)
    for at, id in enumerate(ids):
        if parts and not found[at]:
            block, number = divmod(int(id), LLAVA_STRIDE) if id.isdecimal() else (0, 0)
            blocks[block][at] = str(number) if block else id
    for numbers in blocks.values():
        part = _part([(number, rows[at]) for at, number in numbers.items()], by_id, parts)
        for at, bare in numbers.items():
            found[at] = by_id.get(f"{part}-{ids[at]}") or by_id.get(f"{part}-{bare}")

    problems = defaultdict(list)
    for id, row, item in zip(ids, rows, found, strict=True):
        if item is None or not _fits(row, item):
            problems["different" if item else "unknown"].append(id)
    if problems:
        described = (
            f"{len(bad):,} of {len(rows):,} answers {PROBLEMS[kind].format(listing(bad, 5))}"
            for kind, bad in problems.items()
        )
        raise InputError(f"{rows[0].origin}: {' '.join(described)}")
    return [item for item in found if item]


def _part(bare: Sequence[tuple[str, Row]], by_id: dict[str, Item], parts: Sequence[str]) -> str:
    def fitting(part: str) -> int:
        found = ((row, by_id.get(f"{part}-{id}")) for id, row in bare)
        return sum(item is not None and _fits(row, item) for row, item in found)

    fits = {part: fitting(part) for part in parts}
    best = [part for part in parts if fits[part] == max(fits.values())]
    has_prompts = any(_prompt(row) for _, row in bare)
    if not fits[best[0]] or (has_prompts and len(best) == 1):
        return best[0]
    # Ids alone prove nothing: the longest of the task's files holds every id of the others.
    candidates, path = best if has_prompts else parts, Path(bare[0][1].origin)
    for name in (path.name, path.parent.name, ""):
        named = [part for part in candidates if part.lower() in name.lower()] or candidates
        if len(named) == 1:
            return named[0]
    raise InputError(
        f"{path}: ids such as {listing([id for id, _ in bare[:3]])} are ambiguous between "
        f"{listing(candidates)}. Put one of these in the file's name, or give --data one "
        "question file."
    )


def _by_photo(rows: Sequence[Row], items: Sequence[Item], id_columns: Sequence[str]) -> list[Item]:
    """For rows with no id, such as VizWiz's submissions. Each must leave one question."""
    by_photo = defaultdict(list)
    for item in items:
        by_photo[Path(item.photo.name).name].append(item)
    found = []
    for row in rows:
        photo = row.fields.get("image")
        about = by_photo.get(Path(photo).name, []) if isinstance(photo, str) else []
        fitting = [item for item in about if _fits(row, item)]
        if len(fitting) != 1 or row.text(*id_columns):
            return []
        found += fitting
    return found


def _by_order(rows: Sequence[Row], items: Sequence[Item]) -> list[Item]:
    """For a tool that numbers the questions its own way, and answers whole files of them."""
    files = defaultdict(list)
    for item in items:
        files[item.part].append(item)
    found: list[Item] = []
    while rest := rows[len(found) :]:
        fitting = [part for part, asked in files.items() if _follows(rest, asked)]
        if len(fitting) != 1:
            return []
        found += files.pop(fitting[0])
    log.info("The ids in %s are not the task's, so its prompts matched it up.", rows[0].origin)
    return found


def _follows(rows: Sequence[Row], items: Sequence[Item]) -> bool:
    """The order is evidence only if the questions differ."""
    pairs = zip(rows, items, strict=False)
    commonest = max(Counter(item.question for item in items).values())
    return 2 * commonest <= len(items) <= len(rows) and all(asks(_prompt(r), i) for r, i in pairs)


def _prompt(row: Row) -> str:
    prompt = row.fields.get("prompt") or row.fields.get("question")
    return prompt if isinstance(prompt, str) else ""


def _fits(row: Row, item: Item) -> bool:
    return not (prompt := _prompt(row)) or asks(prompt, item)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()
