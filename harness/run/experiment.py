"""Takes each model through a protocol, from an empty folder to its report."""

import gc
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness.data.sample import Sample
from harness.errors import HarnessError, InputError, UnfinishedError, listing
from harness.options import SCORING, Options
from harness.plugin import Condition, Model, Scorer
from harness.plugin.registry import Registry
from harness.report import publish
from harness.report.result import Result
from harness.run import description, judge, loading, ranks
from harness.run.finishing import Draft, checked
from harness.run.protocol import Context, Protocol
from harness.run.ranks import Ranks
from harness.run.runner import Runner, failures_in
from harness.scoring.verdicts import Scoring, always_run, check_edits, labels_in
from harness.store import files
from harness.store.folder import JOINED, claimed, mark_joined
from harness.store.manifest import MANIFEST, Manifest
from harness.store.resuming import stored_manifest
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
        with ranks.joined() as group, ExitStack() as claims:
            if group.leads:
                claims.enter_context(claimed(output, JOINED if is_joined else MANIFEST))
            if group.leads and is_joined:
                mark_joined(output, folders)
                for folder in folders:
                    claims.enter_context(claimed(folder))
            drafts = self._drafts(models, folders, group)
            for draft in checked(drafts, labels_in(self.overrides)):
                failures += failures_in(draft.replies)
                draft.store()
                if is_joined:
                    with suppress(UnfinishedError):  # The joined report fails the same way.
                        publish([draft.folder], draft.folder, self.registry)
            if not group.leads:
                return Result(output, rows=[], findings=[], text="", html="")
            result = publish(folders, output, self.registry)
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
        labels_in(self.overrides).check_items(self.sample.items)
        loading.check_prompts(self.sample, self.conditions, self.options)
        for model in models[1:]:  # Now, and not hours on when its turn comes.
            self._prepare(model)

    def _drafts(
        self, models: Sequence[Model], folders: Sequence[Path], group: Ranks
    ) -> Iterator[Draft]:
        for model, folder in zip(models, folders, strict=True):
            if model is not models[0]:
                gc.collect()  # The last model's memory, before this one measures it.
            if draft := self._run_one(model, folder, group):
                yield draft

    def _run_one(self, model: Model, folder: Path, group: Ranks) -> Draft | None:
        """Only the first rank gets the replies."""
        manifest, free = self._describe(model), self.protocol.free
        stored = stored_manifest(folder, manifest, self.sample, free)
        if group.leads:
            check_edits(folder, stored, self.registry)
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
        scoring = self._scoring(model)
        with closing(runner.bar):
            context = Context(runner, self.sample, self.conditions, manifest, scoring)
            products = self.protocol.run(context)
        if not group.leads:
            return None
        if products.replies["failure"].notna().all():
            raise HarnessError(f"Every request failed ({products.replies['failure'].iloc[0]}).")
        manifest = replace(manifest, engine=sizes, study=products.study, states=products.states)
        return Draft(folder, manifest, self.sample, scoring, products.replies, products.files)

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
