"""Makes runs of replies that were made elsewhere: one for each model, and a report of them all."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.answers.grouping import answering, by_model, standing_alone
from harness.answers.result_files import Answer
from harness.data.items import Item
from harness.data.measures import own_measure
from harness.data.sample import Entry, NamedTask, Sample, digest
from harness.errors import InputError, listing
from harness.options import SCORING, Options
from harness.plugin.registry import Registry
from harness.report.result import Result
from harness.run import description, lookup
from harness.run.finishing import Finisher
from harness.run.lookup import TaskLike, several
from harness.run.protocol import Draft
from harness.store.files import slug
from harness.store.folder import stored_manifest
from harness.store.manifest import Manifest
from harness.store.run import RECORD_COLUMNS, reply_columns

ROTATIONS = 1_000_000
"""VLMEvalKit asks a question again with its choices turned, under an index this much higher."""
NO_PHOTOS = (
    "The file does not say which questions share a photo, so each is resampled alone. If many do, "
    "the intervals are too narrow: give --task the questions with their photos' names."
)


def score(answers: object, task: TaskLike | Sequence[TaskLike] | None, options: Options) -> Result:
    """Without a task, the files hold their own questions and gold."""
    registry, paths = Registry(), [Path(path).expanduser() for path in several(answers)]
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise InputError(f"There is no file {listing(missing)}. Check --answers.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("--answers names a file twice.")
    finisher = Finisher(options, registry)
    found = lookup.tasks_to_score(task, paths, options, registry)
    tasks, read = (found, answering(paths, found)) if task else standing_alone(paths, found)
    models, named = by_model(read), {"task": task or None, "answers": answers}
    samples = {name: _sample(its, tasks) for name, its in models.items()}
    finisher.labels.check_items(item for sample in samples.values() for item in sample.items)
    manifests = [_describe(name, models[name], samples[name], options, named) for name in models]
    others = (manifest.settings["answers"] for manifest in manifests[1:])
    default = description.default_folder(manifests[0], SCORING, *others)
    output = Path(options.output or default).expanduser()
    folders = [output / f"{n}-{slug(name)[:80]}" for n, name in enumerate(models, 1)]
    folders = folders if folders[1:] else [output]

    def drafts() -> Iterator[Draft]:
        for name, manifest, folder in zip(models, manifests, folders, strict=True):
            if not stored_manifest(folder, manifest, samples[name], SCORING):
                manifest.write(folder)
            scoring = finisher.scoring(folder, samples[name], name)
            yield Draft(manifest, samples[name], scoring, _table(models[name]), {})

    with finisher.claiming(output, folders):
        return finisher.finish(drafts(), output)


def _describe(
    name: str, answers: Sequence[Answer], sample: Sample, options: Options, named: dict[str, object]
) -> Manifest:
    about, paths = {"name": name, "args": {}}, list(dict.fromkeys(a.path for a in answers))
    if name != answers[0].model:  # Then `report` takes another folder's namesake for another model.
        about |= {"pretrained": paths[0].parent.name, "place": digest([str(paths[0].resolve())])}
    settings = {key: getattr(options, key) for key in (*SCORING, "seed")}
    settings["answers"] = digest(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    given, prompts = named | options.changed(), {answer.cell.condition: "" for answer in answers}
    return description.describe("score", given, about, sample, prompts, settings)


def _table(answers: Sequence[Answer]) -> pd.DataFrame:
    rows = [
        {"task": a.task, "id": a.item.id, **a.cell._asdict(), **reply_columns(a.reply)}
        for a in answers
    ]
    table = pd.DataFrame(rows, columns=RECORD_COLUMNS.names)
    return table.astype({"layer": "Int16"}).assign(file="records")


def _sample(answers: Sequence[Answer], tasks: Sequence[NamedTask]) -> Sample:
    answered, entries = [], []
    for named in tasks:
        if items := {a.item.id: a.item for a in answers if a.task == named.name}:
            answered.append(replace(named, task=replace(named.task, caveat=_caveat(named, items))))
            entries += [Entry(named.name, item, _unit(named, item)) for item in items.values()]
    return Sample(answered, entries, thumbnails={})


def _caveat(named: NamedTask, items: dict[str, Item]) -> str:
    numbers = {int(id) for id, item in items.items() if item.choices and id.isdecimal()}
    is_rotated = any(number + ROTATIONS in numbers for number in numbers)
    measure = named.task.caveat or own_measure("circular" if is_rotated else named.name)
    has_photos = all(item.photo.name for item in items.values())
    return measure if has_photos else f"{measure} {NO_PHOTOS}".strip()


def _unit(named: NamedTask, item: Item) -> str:
    """What is resampled: the photo, or where that is unknown the question."""
    if not item.photo.name:
        number = int(item.id) % ROTATIONS if item.id.isdecimal() and item.choices else item.id
        return f"{named.name} {digest([number, item.question])}"
    if named.task.opens and callable(item.photo.source) and (data := item.photo.read()):
        return hashlib.sha256(data).hexdigest()[:16]  # A table embeds a copy in each row.
    return item.photo.name
