"""Makes a run's folder of replies that were made elsewhere."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from harness.data.reply_files import read_answers
from harness.data.sample import Entry, NamedTask, Sample, digest
from harness.options import SCORING, Options
from harness.plugin.registry import Registry
from harness.report import publish
from harness.report.result import Result
from harness.run import description, judge
from harness.scoring.verdicts import Scoring, always_run, check_labels
from harness.store import records
from harness.store.folder import claimed
from harness.store.resuming import stored_manifest
from harness.store.run import REPLY_COLUMNS, Run

GIVEN = ("condition", "arm", "layer", "alpha", "response", "truncated", "refused")


def score_files(
    paths: Sequence[Path],
    tasks: Sequence[NamedTask],
    options: Options,
    registry: Registry,
    command: str,
) -> Result:
    answers = [(t.name, answer) for t in tasks for answer in read_answers(paths, t.load(), t.name)]
    items = {(task, answer.item.id): answer.item for task, answer in answers}
    entries = [Entry(task, item, item.photo.name) for (task, _), item in items.items()]
    sample = Sample(tasks, entries, thumbnails={})
    replies = pd.DataFrame(
        [(task, a.item.id, *(getattr(a, name) for name in GIVEN)) for task, a in answers],
        columns=["task", "id", *GIVEN],
    )
    replies = replies.reindex(columns=REPLY_COLUMNS.names).astype({"layer": "Int16"})

    name = paths[0].stem if len(paths) == 1 else "answers"
    contents = digest(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    settings = {key: getattr(options, key) for key in (*SCORING, "seed")} | {"answers": contents}
    prompts = dict.fromkeys(replies["condition"], "")
    model = {"name": name, "args": {}}
    manifest = description.describe("score", command, model, sample, prompts, settings)
    folder = Path(options.output or description.default_folder(manifest, SCORING)).expanduser()

    detector, overrides = (
        registry.detectors.use(options.detector),
        judge.overrides(options, registry),
    )
    graders = {task.name: task.task for task in tasks}
    scoring = Scoring(detector, graders, overrides, always_run(registry), name)
    with claimed(folder):
        if not stored_manifest(folder, manifest, sample, SCORING):
            manifest.write(folder)
        judged = scoring.judged(items, replies.assign(file="records"), folder)
        records.finish(folder, manifest, sample, judged, {})
        check_labels(overrides, [Run.open(folder)])
        return publish([folder], folder, registry)
