"""Writes a run's replies as the files that users and the report read."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jsonlines

from harness.data.sample import Entry, Sample
from harness.plugin import Detector
from harness.run import shelf
from harness.run.plan import Arm
from harness.scoring.outcomes import judge
from harness.store import files
from harness.store.run import REPLY_FILES

if TYPE_CHECKING:
    from harness.run.runner import Finished

RAW = ("response", "confidence", "truncated", "refused")
Line = tuple[Entry, Arm, Mapping[str, Any]]


def lines_of(stages: Sequence["Finished"]) -> Iterator[Line]:
    for finished in stages:
        for entry, rows in finished:
            for arm in finished.stage.arms(entry):
                yield entry, arm, rows[shelf.key(entry, arm.variant)]


def write(folder: Path, sample: Sample, lines: Iterable[Line], detector: Detector) -> None:
    files.write_lines(folder / "items.jsonl", (entry.as_row() for entry in sample.entries))
    if sample.thumbnails:
        thumbnails = ({"photo": name, "webp": webp} for name, webp in sample.thumbnails.items())
        files.write_lines(folder / "thumbnails.jsonl", thumbnails)

    tasks = {named.name: named.task for named in sample.tasks}
    writers: dict[str, Any] = {}
    submissions: dict[str, list[Any]] = defaultdict(list)
    with ExitStack() as stack:
        for entry, arm, row in lines:
            item, task, condition = entry.item, tasks[entry.task], arm.variant.condition
            line: dict[str, Any] = {"task": entry.task, "id": item.id, "condition": condition}
            line |= {"arm": arm.name, "layer": arm.layer, "alpha": arm.alpha, "draw": arm.draw}
            line |= {name: row[name] for name in RAW}
            if arm.file == "records":
                judged = judge(row["response"], item.answers, task, detector, row["refused"])
                line |= {"image": item.photo.name, "question": item.question, "split": entry.split}
                line |= {"outcome": judged.outcome, "score": judged.score}
                if task.submission:
                    entries = submissions[f"{entry.task}-{condition}-{arm.name}"]
                    entries.append(task.submission(item.id, row["response"]))
            if (name := f"{arm.file}.jsonl") not in writers:
                path = stack.enter_context(files.replacing(folder / name))
                writers[name] = stack.enter_context(jsonlines.open(path, "w"))
            writers[name].write(line)
    for name in set(REPLY_FILES) - writers.keys():
        (folder / name).unlink(missing_ok=True)
    for name, entries in submissions.items():
        path = folder / "submissions" / f"{files.slug(name)}.json"
        files.write_text(path, json.dumps(entries))
