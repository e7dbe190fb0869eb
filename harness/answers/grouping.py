"""Sorts the answers in result files by task and by model."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from os.path import commonpath
from pathlib import Path

from harness.answers.result_files import Answer, ResultFile, grouped, repeated
from harness.data.sample import NamedTask, digest
from harness.errors import InputError, refuse_repeats
from harness.requests import Failure

log = logging.getLogger(__name__)


def answering(paths: Sequence[Path], tasks: Sequence[NamedTask]) -> list[Answer]:
    files, answers = [ResultFile(path, tasks[0].source) for path in paths], []
    for named in tasks:
        items = named.load()
        answers += (its := [a for file in files for a in file.answers_to(named.name, items)])
        if missing := len(items) - len({answer.item.id for answer in its}):
            counts = f"{missing:,} of {len(items):,}"
            log.warning("%s questions of %s have no answer and are not scored.", counts, named.name)
    return answers


def standing_alone(
    paths: Sequence[Path], opened: Sequence[NamedTask]
) -> tuple[list[NamedTask], list[Answer]]:
    """Files that agree on the questions they share are one task, so that they are paired."""
    tasks, answers = [], []
    asked: dict[str, dict[str, object]] = defaultdict(dict)
    for path, named in zip(paths, opened, strict=True):
        its = ResultFile(path, named.source).own_answers()
        mine = {a.item.id: (a.item.text, a.item.answers) for a in its}
        name = next((name for name, theirs in asked.items() if _agree(mine, theirs)), None)
        if name is None:
            if not (name := its[0].task) or name in asked:
                name = f"{name or 'questions'}-{digest(sorted(mine.items()))[:6]}"
            tasks.append(replace(named, name=name))
        asked[name] |= mine
        answers += [answer._replace(task=name) for answer in its]
    return tasks, answers


def _agree(first: Mapping[str, object], second: Mapping[str, object]) -> bool:
    shared = first.keys() & second.keys()
    return bool(shared) and all(first[id] == second[id] for id in shared)


def by_model(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    """Files join if they name one model, or none and lie in one folder, unless they overlap."""
    groups = grouped(answers, lambda answer: answer.model or answer.path.parent)
    for key in (lambda answer: answer.path.parent, lambda answer: answer.path):
        groups = [part for g in groups for part in (grouped(g, key) if repeated(g) else [g])]
    refuse_repeats("model", names := list(_names(groups)))
    models = dict(zip(names, groups, strict=True))
    for (first, ours), (second, theirs) in combinations(models.items(), 2):
        shared = {a.item.id for a in ours} & {a.item.id for a in theirs}
        if ours[0].task == theirs[0].task and not shared:
            raise InputError(
                f"The models {first} and {second} answer none of the same questions. If they are "
                "one, add --task-args model=NAME. Otherwise give each model's files a folder."
            )
    return {name: [*own, *_gaps(own, answers)] for name, own in models.items()}


def _names(groups: Sequence[list[Answer]]) -> Iterator[str]:
    """A model with no name, or with a namesake, is known by its file or its files' folder."""
    places = [Path(commonpath({answer.path for answer in group})) for group in groups]
    top, given = commonpath([place.parent for place in places]), [g[0].model for g in groups]
    for model, place in zip(given, places, strict=True):
        where = str((place.with_suffix("") if place.is_file() else place).relative_to(top))
        yield (model if given.count(model) == 1 else f"{model} ({where})") if model else where


def _gaps(own: Sequence[Answer], everyone: Sequence[Answer]) -> Iterator[Answer]:
    """Models are paired on the same questions, so one that only others answered is `failed`."""
    answered = {(answer.task, answer.item.id) for answer in own}
    missing = {(a.task, a.item.id): a.item for a in everyone if (a.task, a.item.id) not in answered}
    for one in {(answer.task, answer.cell): answer for answer in own}.values():
        items = (item for (task, _), item in missing.items() if task == one.task)
        yield from (one._replace(item=item, reply=Failure("not in its file")) for item in items)
