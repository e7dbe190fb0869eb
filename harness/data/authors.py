"""Which result files are one model's, and what to call each model."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.data.batches import Batch
from harness.data.reply_files import Answer
from harness.errors import InputError


@dataclass(frozen=True)
class Author:
    name: str
    batches: Sequence[Batch]
    is_named: bool
    """Whether the name is the model's own. A file's name says nothing about another file."""


def by_author(batches: Sequence[Batch]) -> list[Author]:
    """Files join when they name one model or lie in one folder, unless they overlap."""
    labels = {batch.task for batch in batches}
    labels |= {text for b in batches for a in b.answers for text in (a.item.part, a.condition)}
    words = "|".join(map(re.escape, sorted(labels - {""}, key=len, reverse=True)))

    def bare(path: Path) -> str:
        """Without the words that tell one model's files apart, such as POPE's `random`."""
        return re.sub(words, "", str(path), flags=re.IGNORECASE)

    def folder(batch: Batch) -> str:
        return bare(batch.path.absolute().parent)

    groups = _split(batches, lambda batch: batch.model or ("", folder(batch)))
    for key in (folder, lambda batch: bare(batch.path), lambda batch: batch.path.resolve()):
        groups = [part for g in groups for part in (_split(g, key) if _overlap(g) else [g])]
    if repeated := next(filter(_overlap, groups), None):
        raise InputError(f"--answers names {repeated[0].path} twice.")
    return [_completed(_author(group, groups), batches) for group in groups]


def _split(batches: Sequence[Batch], key: Callable[[Batch], Hashable]) -> list[list[Batch]]:
    groups = defaultdict(list)
    for batch in batches:
        groups[key(batch)].append(batch)
    return list(groups.values())


def _overlap(batches: Sequence[Batch]) -> bool:
    asked = [(batch.task, a.item.id, a.setting) for batch in batches for a in batch.answers]
    return len(set(asked)) < len(asked)


def _author(group: Sequence[Batch], groups: Sequence[Sequence[Batch]]) -> Author:
    """Under the shortest description that no namesake shares."""
    name = _plain_name(group)
    namesakes = [other for other in groups if _plain_name(other) == name]
    if len(namesakes) == 1:
        return Author(name, group, bool(group[0].model))
    details = [
        [other[0].path.absolute().parent.name for other in namesakes],
        [other[0].path.stem for other in namesakes],
        [str(other[0].path) for other in namesakes],
    ]
    detail = next(d for d in details if len(set(d)) == len(d))[namesakes.index(group)]
    return Author(f"{name} ({detail})" if group[0].model else detail, group, is_named=False)


def _completed(author: Author, everyone: Sequence[Batch]) -> Author:
    """Models are paired on the same questions, so one that only others answered is `failed`."""
    gaps = []
    for task, batch in {batch.task: batch for batch in author.batches}.items():
        own = [answer for b in author.batches if b.task == task for answer in b.answers]
        items = {a.item.id: a.item for b in everyone if b.task == task for a in b.answers}
        answered, settings = {a.item.id for a in own}, {a.setting: a for a in own}
        missing = [
            Answer(item, a.condition, "", a.arm, a.layer, a.alpha, failure="not in its file")
            for id, item in items.items()
            if id not in answered
            for a in settings.values()
        ]
        gaps += [replace(batch, answers=missing)] if missing else []
    return replace(author, batches=[*author.batches, *gaps])


def _plain_name(group: Sequence[Batch]) -> str:
    stems = {batch.path.stem for batch in group}
    return group[0].model or (stems.pop() if len(stems) == 1 else "answers")
