"""Makes runs of replies that were made elsewhere: one for each model, and a report of them all."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.answers.model_files import ModelFiles, by_model
from harness.answers.tasks import answering, standing_alone
from harness.data.items import Item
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
    finisher = Finisher(options, registry)
    found = lookup.tasks_to_score(task, paths, options, registry)
    tasks, files = (found, answering(paths, found)) if task else standing_alone(paths, found)
    models, named = by_model(files), {"task": task or None, "answers": answers}
    samples = [_sample(model, tasks) for model in models]
    finisher.labels.check_items(item for sample in samples for item in sample.items)
    manifests = [_describe(*pair, options, named) for pair in zip(models, samples, strict=True)]
    default = description.default_folder(manifests[0], SCORING, *map(_contents, models[1:]))
    output = Path(options.output or default).expanduser()
    folders = [output / f"{n}-{slug(model.name)[:80]}" for n, model in enumerate(models, 1)]
    folders = folders if models[1:] else [output]

    def drafts() -> Iterator[Draft]:
        for model, sample, manifest, folder in zip(
            models, samples, manifests, folders, strict=True
        ):
            if not stored_manifest(folder, manifest, sample, SCORING):
                manifest.write(folder)
            scoring = finisher.scoring(folder, sample, model.name)
            yield Draft(manifest, sample, scoring, _table(model), {})

    with finisher.claiming(output, folders):
        return finisher.finish(drafts(), output)


def _describe(
    model: ModelFiles, sample: Sample, options: Options, named: dict[str, object]
) -> Manifest:
    about = {"name": model.name, "args": {}}
    if not model.is_named:  # Then `report` takes another folder's namesake for another model.
        path = model.files[0].path.resolve()
        about |= {"pretrained": path.parent.name, "place": digest([str(path)])}
    settings = {key: getattr(options, key) for key in (*SCORING, "seed")}
    settings["answers"] = _contents(model)
    prompts = {answer.cell.condition: "" for file in model.files for answer in file.answers}
    return description.describe(
        "score", named | options.changed(), about, sample, prompts, settings
    )


def _table(model: ModelFiles) -> pd.DataFrame:
    rows = [
        {"task": file.task, "id": item.id, **cell._asdict(), **reply_columns(reply)}
        for file in model.files
        for item, cell, reply, _ in file.answers
    ]
    table = pd.DataFrame(rows, columns=RECORD_COLUMNS.names)
    return table.astype({"layer": "Int16"}).assign(file="records")


def _sample(model: ModelFiles, tasks: Sequence[NamedTask]) -> Sample:
    items = {(file.task, a.item.id): a.item for file in model.files for a in file.answers}
    by_name = {named.name: named for named in tasks}
    entries = [Entry(task, item, _unit(by_name[task], item)) for (task, _), item in items.items()]
    for name in {entry.task for entry in entries if not entry.item.photo.name}:
        by_name[name] = replace(by_name[name], task=replace(by_name[name].task, caveat=NO_PHOTOS))
    answered = [by_name[name] for name in by_name if any(f.task == name for f in model.files)]
    return Sample(answered, entries, thumbnails={})


def _unit(named: NamedTask, item: Item) -> str:
    """What is resampled: the photo, or where that is unknown the question."""
    if not item.photo.name:
        number = int(item.id) % ROTATIONS if item.id.isdecimal() and item.choices else item.id
        return f"{named.name} {digest([number, item.question])}"
    if named.task.opens and callable(item.photo.source) and (data := item.photo.read()):
        return hashlib.sha256(data).hexdigest()[:16]  # A table embeds a copy in each row.
    return item.photo.name


def _contents(model: ModelFiles) -> str:
    return digest(hashlib.sha256(file.path.read_bytes()).hexdigest() for file in model.files)
