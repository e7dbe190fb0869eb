"""Makes runs of replies that were made elsewhere: one for each model, and a report of them all."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.data import authors
from harness.data.authors import Author
from harness.data.batches import answering, standing_alone
from harness.data.items import Item
from harness.data.sample import Entry, NamedTask, Sample, digest
from harness.errors import InputError, listing
from harness.options import SCORING, Options
from harness.plugin import Scorer
from harness.plugin.registry import Registry
from harness.report import publish
from harness.report.result import Result
from harness.run import description, judge, lookup
from harness.run.finishing import Draft, checked
from harness.run.lookup import TaskLike
from harness.scoring.verdicts import Scoring, always_run, check_edits, labels_in
from harness.store.files import slug
from harness.store.folder import JOINED, claimed, mark_joined
from harness.store.manifest import Manifest
from harness.store.resuming import stored_manifest
from harness.store.run import REPLY_COLUMNS

GIVEN = ("condition", "arm", "layer", "alpha", "response", "truncated", "refused", "failure")
ROTATIONS = 1_000_000
"""VLMEvalKit asks a question again with its choices turned, under an index this much higher."""
NO_PHOTOS = (
    "The file does not say which questions share a photo, so each is resampled alone. If many do, "
    "the intervals are too narrow: give --task the questions with their photos' names."
)


class Planned(NamedTuple):
    author: Author
    sample: Sample
    manifest: Manifest


@dataclass(frozen=True)
class Import:
    options: Options
    registry: Registry
    command: str

    @cached_property
    def overrides(self) -> list[Scorer]:
        return judge.overrides(self.options, self.registry)

    def run(self, paths: Sequence[Path], given: TaskLike | Sequence[TaskLike] | None) -> Result:
        """Without tasks, the files hold their own questions and gold."""
        if missing := [str(path) for path in paths if not path.is_file()]:
            raise InputError(f"There is no file {listing(missing)}. Check --answers.")
        found = lookup.tasks_to_score(given, paths, self.options, self.registry)
        tasks, batches = (found, answering(paths, found)) if given else standing_alone(paths, found)
        models = authors.by_author(batches)
        runs = [self._describe(model, _sample(model, tasks)) for model in models]
        default = description.default_folder(runs[0].manifest, SCORING, *map(_contents, models[1:]))
        output = Path(self.options.output or default).expanduser()
        labels = labels_in(self.overrides)
        labels.check_items(item for run in runs for item in run.sample.items)
        folders = [output / f"{n}-{slug(model.name)[:80]}" for n, model in enumerate(models, 1)]
        with ExitStack() as claims:
            if len(runs) == 1:
                folders = [output]
            else:
                claims.enter_context(claimed(output, JOINED))
                mark_joined(output, folders)
            for folder in folders:
                claims.enter_context(claimed(folder))
            for draft in checked(map(self._draft, runs, folders), labels):
                draft.store()
            return publish(folders, output, self.registry)

    def _describe(self, author: Author, sample: Sample) -> Planned:
        model = {"name": author.name, "args": {}}
        if not author.is_named:  # Then `report` takes another folder's namesake for another model.
            path = author.batches[0].path.resolve()
            model |= {"pretrained": path.parent.name, "place": digest([str(path)])}
        settings = {key: getattr(self.options, key) for key in (*SCORING, "seed")}
        settings["answers"] = _contents(author)
        prompts = {a.condition: "" for batch in author.batches for a in batch.answers}
        manifest = description.describe("score", self.command, model, sample, prompts, settings)
        return Planned(author, sample, manifest)

    def _draft(self, run: Planned, folder: Path) -> Draft:
        author, sample, manifest = run
        rows = [
            (batch.task, answer.item.id, *(getattr(answer, name) for name in GIVEN))
            for batch in author.batches
            for answer in batch.answers
        ]
        replies = pd.DataFrame(rows, columns=["task", "id", *GIVEN])
        replies = replies.reindex(columns=REPLY_COLUMNS.names).astype({"layer": "Int16"})
        detector = self.registry.detectors.use(self.options.detector)
        graders = {named.name: named.task for named in sample.tasks}
        scoring = Scoring(detector, graders, self.overrides, always_run(self.registry), author.name)
        stored = stored_manifest(folder, manifest, sample, SCORING)
        check_edits(folder, stored, self.registry)
        if not stored:
            manifest.write(folder)
        return Draft(folder, manifest, sample, scoring, replies.assign(file="records"))


def _sample(author: Author, tasks: Sequence[NamedTask]) -> Sample:
    items = {(b.task, a.item.id): a.item for b in author.batches for a in b.answers}
    by_name = {named.name: named for named in tasks}
    entries = [Entry(task, item, _unit(by_name[task], item)) for (task, _), item in items.items()]
    unsure = {entry.task for entry in entries if not entry.item.photo.name}
    answered = [
        replace(named, task=replace(named.task, caveat=NO_PHOTOS))
        if named.name in unsure
        else named
        for named in tasks
        if any(batch.task == named.name for batch in author.batches)
    ]
    return Sample(answered, entries, thumbnails={})


def _unit(named: NamedTask, item: Item) -> str:
    """What is resampled: the photo, or where that is unknown the question."""
    if not item.photo.name:
        number = int(item.id) % ROTATIONS if item.id.isdecimal() and item.choices else item.id
        return f"{named.name} {digest([number, item.question])}"
    if named.task.opens and callable(item.photo.source):  # A table embeds a copy in each row.
        return hashlib.sha256(item.photo.read()).hexdigest()[:16]
    return item.photo.name


def _contents(author: Author) -> str:
    return digest(hashlib.sha256(batch.path.read_bytes()).hexdigest() for batch in author.batches)
