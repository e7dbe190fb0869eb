"""Sorts the answers in result files by task and by model."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.answers.reply_files import Answer, ReplyFile
from harness.data.sample import NamedTask, digest

_SAMPLE_LOG = re.compile(r"(?P<date>\d{8}_\d+)_samples_(?P<task>.+)")


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResultFile:
    """One model's answers to one task, from one file."""

    path: Path
    task: str
    answers: Sequence[Answer]
    model: str = ""
    """As its rows name it, or the tool that wrote it."""


def answering(paths: Sequence[Path], tasks: Sequence[NamedTask]) -> list[ResultFile]:
    read, files = [ReplyFile(path, tasks[0].source) for path in paths], []
    for named in tasks:
        items, answered = named.load(), set()
        for file in read:
            answers = file.answers_to(named.name, items)
            answered |= {answer.item.id for answer in answers}
            files += _by_model(file, named.name, answers)
        if missing := len(items) - len(answered):
            counts = f"{missing:,} of {len(items):,}"
            log.warning("%s questions of %s have no answer and are not scored.", counts, named.name)
    return files


def standing_alone(
    paths: Sequence[Path], opened: Sequence[NamedTask]
) -> tuple[list[NamedTask], list[ResultFile]]:
    """Files that agree on the questions they share are one task, so that they are paired."""
    tasks, files = [], []
    asked: dict[str, dict[str, object]] = defaultdict(dict)
    for path, named in zip(paths, opened, strict=True):
        file = ReplyFile(path, named.source)
        answers = file.own_answers()
        mine = {a.item.id: (a.item.text, a.item.answers) for a in answers}
        name = next((name for name, theirs in asked.items() if _agree(mine, theirs)), None)
        if name is None:
            name = _names_in(path, file.present)[1]
            if not name or name in asked:
                name = f"{name or 'questions'}-{digest(sorted(mine.items()))[:6]}"
            tasks.append(replace(named, name=name))
        asked[name] |= mine
        files += _by_model(file, name, answers)
    return tasks, files


def _agree(first: Mapping[str, object], second: Mapping[str, object]) -> bool:
    shared = first.keys() & second.keys()
    return bool(shared) and all(first[id] == second[id] for id in shared)


def _by_model(file: ReplyFile, task: str, answers: Sequence[Answer]) -> list[ResultFile]:
    by_model = defaultdict(list)
    for answer in answers:
        by_model[answer.model].append(answer)
    from_name = _names_in(file.path, file.present)[0]
    return [ResultFile(file.path, task, its, model or from_name) for model, its in by_model.items()]


def _names_in(path: Path, columns: Sequence[str]) -> tuple[str, str]:
    """The model and the benchmark, where a tool's way of naming its files gives them."""
    if found := _SAMPLE_LOG.fullmatch(path.stem):
        try:
            summary = json.loads(path.with_name(f"{found['date']}_results.json").read_bytes())
            return str(summary["model_name"] or ""), found["task"]
        except (OSError, ValueError, LookupError, TypeError):
            return "", found["task"]
    if not {"index", "prediction"} <= set(columns):
        return "", ""
    # VLMEvalKit writes MODEL/MODEL_BENCHMARK, and both may hold underscores.
    for folder in path.absolute().parents[:2]:
        if path.stem.startswith(f"{folder.name}_"):
            return folder.name, path.stem.removeprefix(f"{folder.name}_")
    parts = re.fullmatch(r"(.+?)_([A-Z].*)", path.stem)
    return (parts[1], parts[2]) if parts else ("", "")
