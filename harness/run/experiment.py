"""Takes each model through a protocol, from an empty folder to its report."""

import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from harness.data.sample import Sample
from harness.errors import HarnessError, InputError, UnfinishedError, listing
from harness.options import SCORING, Options
from harness.plugin import Condition, Model, Scorer
from harness.plugin.registry import Registry
from harness.report import publish
from harness.report.result import Result
from harness.run import description, judge, loading, ranks
from harness.run.protocol import Context, Protocol
from harness.run.ranks import Ranks
from harness.run.runner import Runner
from harness.scoring.verdicts import Scoring, always_run, check_edits, check_labels
from harness.store import files, records
from harness.store.folder import JOINED, claimed, mark_joined
from harness.store.manifest import MANIFEST, Manifest
from harness.store.resuming import stored_manifest
from harness.store.run import Run
from harness.store.work import Work

SHARED_SETTINGS = ("limit", "seed", "placement", "max_new_tokens", "engine")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    protocol: Protocol
    sample: Sample
    conditions: Sequence[Condition]
    options: Options
    registry: Registry
    command: str

    @cached_property
    def overrides(self) -> list[Scorer]:
        return judge.overrides(self.options, self.registry)

    def run(self, models: Sequence[Model]) -> Result:
        """Among several ranks, only the first gets a result with rows."""
        self._refuse_early(models)
        output = Path(self.options.output or self._default_folder(models)).expanduser()
        is_joined = len(models) > 1
        folders = [output / files.slug(model.name) if is_joined else output for model in models]
        failures = []
        with ranks.joined() as group, _claimed(output, JOINED if is_joined else MANIFEST, group):
            if is_joined and group.leads:
                mark_joined(output, folders)
            for model, folder in zip(models, folders, strict=True):
                with _claimed(folder, MANIFEST, group) if is_joined else nullcontext():
                    failures += self._run_one(model, folder, group)
                    if is_joined:
                        self._publish([folder], folder, group)
                        gc.collect()  # The last model's memory, before the next one measures it.
            if group.leads:
                check_labels(self.overrides, [Run.open(folder) for folder in folders])
            result = self._publish(folders, output, group)
        if failures:
            raise UnfinishedError(
                f"{len(failures):,} of the requests failed, and are reported as `failed`: "
                f"{listing(failures, 3)}. Run the same command again to retry them.",
                result,
            )
        return result

    def _refuse_early(self, models: Sequence[Model]) -> None:
        for model in models:
            if self.protocol.needs_weights and not model.has_weights:
                raise InputError(
                    f"{self.protocol.needs_weights}, so it needs the weights, and {model.name} "
                    "gives only replies. Use a local model, or `harness evaluate` without --steer."
                )
        loading.check_prompts(self.sample, self.conditions, self.options)
        for model in models[1:]:  # Now, and not hours on when its turn comes.
            self._prepare(model)

    def _run_one(self, model: Model, folder: Path, group: Ranks) -> list[str]:
        """Gives the requests that failed, each with its reason."""
        manifest, free = self._describe(model), self.protocol.free
        stored = stored_manifest(folder, manifest, self.sample, free)
        if group.leads:
            check_edits(folder, stored, self.registry)
        scoring = self._scoring(model)  # Now, so that a bad file of labels costs no wait.
        log.info("Running %s into %s: %s.", model.name, folder, self.sample)
        loaded = self._prepare(model)()
        identity = {**manifest.model, **description.as_json(loaded.responder.describe())}
        manifest = replace(manifest, model=identity, engine=loaded.engine)
        if model.has_weights:
            self.protocol.check(identity["layers"], identity["fingerprint"])

        # Sizes are chosen once, by the first rank: units, and on a GPU rounding, follow from them.
        if group.leads and not stored_manifest(folder, manifest, self.sample, free):
            manifest.write(folder)
        group.barrier()
        sizes = Manifest.read(folder).engine
        loaded.keep_to(sizes["token_budget"])
        runner = Runner(
            loaded.responder,
            self.options,
            Work(folder),
            group,
            sizes["photo_tokens"],
            sizes["unit_size"],
        )
        with closing(runner.bar):
            context = Context(runner, self.sample, self.conditions, manifest, scoring)
            products = self.protocol.run(context)
        if not group.leads:
            return []
        failures = _failures(products.replies)
        manifest = replace(manifest, engine=sizes, study=products.study, states=products.states)
        replies = scoring.judged(self.sample.items, products.replies, folder)
        records.finish(folder, manifest, self.sample, replies, products.files)
        return failures

    def _prepare(self, model: Model) -> Callable[[], loading.Loaded]:
        return loading.prepare(
            model, self.options, self.sample, self.conditions, self.protocol.check
        )

    def _scoring(self, model: Model) -> Scoring:
        tasks = {named.name: named.task for named in self.sample.tasks}
        detector = self.registry.detectors[self.options.detector]
        return Scoring(detector, tasks, self.overrides, always_run(self.registry), model.name)

    def _describe(self, model: Model) -> Manifest:
        options = self.options
        args = {k: v for k, v in options.model_args.items() if k not in model.pacing_args}
        settings = {name: getattr(options, name) for name in SHARED_SETTINGS + SCORING}
        return description.describe(
            self.protocol.kind,
            self.command,
            {"name": model.name, "args": args},
            self.sample,
            {condition.name: condition.text for condition in self.conditions},
            settings | self.protocol.settings(),
            [model, *self.protocol.plugins()],
        )

    def _default_folder(self, models: Sequence[Model]) -> Path:
        first, *others = map(self._describe, models)
        first = replace(first, model={**first.model, "name": "+".join(m.name for m in models)})
        details = self.options.dtype, [other.code for other in others]
        return description.default_folder(first, self.protocol.free, *details)

    def _publish(self, folders: Sequence[Path], output: Path, group: Ranks) -> Result:
        if not group.leads:
            return Result(output, rows=[], findings=[], text="", html="")
        return publish(folders, output, self.registry)


def _claimed(folder: Path, marker: str, group: Ranks) -> AbstractContextManager[None]:
    return claimed(folder, marker) if group.leads else nullcontext()


def _failures(replies: pd.DataFrame) -> list[str]:
    failed = replies.loc[replies["failure"].notna(), ["task", "id", "condition", "failure"]]
    if len(failed) == len(replies):
        raise HarnessError(f"Every request failed ({failed['failure'].iloc[0]}).")
    return [f"{task} {id} under {name} ({why})" for task, id, name, why in failed.to_numpy()]
