"""Makes a run's folder of replies that were made elsewhere."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from harness.data.conditions import Condition
from harness.data.reply_files import read_answers
from harness.data.sample import Entry, NamedTask, Sample, digest
from harness.options import Options
from harness.plugin.registry import Registry
from harness.report import publish
from harness.report.result import Result
from harness.run import records
from harness.run.plan import Arm, Variant
from harness.store import files, manifest
from harness.store import folder as store


def score_files(
    paths: Sequence[Path],
    tasks: Sequence[NamedTask],
    options: Options,
    registry: Registry,
    command: str,
) -> Result:
    detector = registry.detectors.use(options.detector)
    lines = [line for task in tasks for line in _lines(paths, task)]
    entries = {(entry.task, entry.item.id): entry for entry, _, _ in lines}
    sample = Sample(tasks, list(entries.values()), thumbnails={})
    names = dict.fromkeys(arm.variant.condition for _, arm, _ in lines)
    contents = digest(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    settings = {"detector": detector.name, "seed": options.seed, "answers": contents}

    run = manifest.start("score", command, sample, [Condition(n, "") for n in names], settings)
    name = paths[0].stem if len(paths) == 1 else "answers"
    run["model"] = {"name": name, "args": {}}
    folder = Path(options.output or manifest.default_folder(run, name)).expanduser()
    with store.claimed(folder):
        store.stored_manifest(folder, run)
        files.write_json(folder / store.MANIFEST, run)
        records.write(folder, sample, lines, detector)
        files.write_json(folder / store.MANIFEST, run | {"finished": True})
        return publish([folder], folder, registry)


def _lines(paths: Sequence[Path], task: NamedTask) -> list[records.Line]:
    return [
        (
            Entry(task.name, answer.item, answer.item.photo.name),
            Arm(answer.arm, Variant(answer.condition), "records", answer.layer, answer.alpha),
            {name: getattr(answer, name, None) for name in records.RAW},
        )
        for answer in read_answers(paths, task.load(), task.name)
    ]
