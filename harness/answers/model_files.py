"""Which result files are one model's, and what to call each model."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.answers.reply_files import Answer
from harness.answers.tasks import ResultFile
from harness.errors import InputError
from harness.requests import Failure


@dataclass(frozen=True)
class ModelFiles:
    name: str
    files: Sequence[ResultFile]
    is_named: bool
    """Whether the name is the model's own. A file's name says nothing about another file."""


def by_model(files: Sequence[ResultFile]) -> list[ModelFiles]:
    """Files join when they name one model or lie in one folder, unless they overlap."""
    labels = {file.task for file in files}
    labels |= {text for b in files for a in b.answers for text in (a.item.part, a.cell.condition)}
    words = "|".join(map(re.escape, sorted(labels - {""}, key=len, reverse=True)))

    def bare(path: Path) -> str:
        """Without the words that tell one model's files apart, such as POPE's `random`."""
        return re.sub(words, "", str(path), flags=re.IGNORECASE)

    def folder(file: ResultFile) -> str:
        return bare(file.path.absolute().parent)

    groups = _split(files, lambda file: file.model or ("", folder(file)))
    for key in (folder, lambda file: bare(file.path), lambda file: file.path.resolve()):
        groups = [part for g in groups for part in (_split(g, key) if _overlap(g) else [g])]
    if repeated := next(filter(_overlap, groups), None):
        raise InputError(f"--answers names {repeated[0].path} twice.")
    return [_completed(_named(group, groups), files) for group in groups]


def _split(
    files: Sequence[ResultFile], key: Callable[[ResultFile], Hashable]
) -> list[list[ResultFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())


def _overlap(files: Sequence[ResultFile]) -> bool:
    asked = [(file.task, a.item.id, a.cell) for file in files for a in file.answers]
    return len(set(asked)) < len(asked)


def _named(group: Sequence[ResultFile], groups: Sequence[Sequence[ResultFile]]) -> ModelFiles:
    """Under the shortest description that no namesake shares."""
    name = _plain_name(group)
    namesakes = [other for other in groups if _plain_name(other) == name]
    if len(namesakes) == 1:
        return ModelFiles(name, group, bool(group[0].model))
    details = [
        [other[0].path.absolute().parent.name for other in namesakes],
        [other[0].path.stem for other in namesakes],
        [str(other[0].path) for other in namesakes],
    ]
    detail = next(d for d in details if len(set(d)) == len(d))[namesakes.index(group)]
    return ModelFiles(f"{name} ({detail})" if group[0].model else detail, group, is_named=False)


def _completed(model: ModelFiles, everyone: Sequence[ResultFile]) -> ModelFiles:
    """Models are paired on the same questions, so one that only others answered is `failed`."""
    gaps = []
    for task, file in {file.task: file for file in model.files}.items():
        own = [answer for b in model.files if b.task == task for answer in b.answers]
        items = {a.item.id: a.item for b in everyone if b.task == task for a in b.answers}
        answered, cells = {a.item.id for a in own}, dict.fromkeys(a.cell for a in own)
        unanswered = (item for id, item in items.items() if id not in answered)
        missing = [
            Answer(item, cell, Failure("not in its file")) for item in unanswered for cell in cells
        ]
        gaps += [replace(file, answers=missing)] if missing else []
    return replace(model, files=[*model.files, *gaps])


def _plain_name(group: Sequence[ResultFile]) -> str:
    stems = {file.path.stem for file in group}
    return group[0].model or (stems.pop() if len(stems) == 1 else "answers")
