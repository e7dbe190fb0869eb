"""Takes each model through a protocol, from an empty folder to its report."""

import gc
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.data.sample import Sample
from harness.errors import HarnessError, InputError, UnfinishedError, listing
from harness.options import SCORING, Options
from harness.plugin import Condition, Model, ModelOptions
from harness.plugin.registry import Registry
from harness.report.result import Result
from harness.run import description, preflight, ranks
from harness.run.finishing import Finisher
from harness.run.protocol import Context, Draft, Protocol
from harness.run.ranks import Ranks
from harness.run.runner import Runner, failures_in
from harness.store import files
from harness.store.folder import stored_manifest
from harness.store.manifest import Manifest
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
    named: Mapping[str, object]
    """What the command was given besides `options`."""
    failures: list[str] = field(default_factory=list)

    def run(self, models: Sequence[Model]) -> Result:
        """Among several ranks, only the first gets a result with rows."""
        finisher = Finisher(self.options, self.registry)
        finisher.labels.check_items(self.sample.items)
        preflight.check_prompts(self.sample, self.conditions, self.options)
        for model in models:
            if self.protocol.needs_weights and not model.has_weights:
                raise InputError(
                    f"{self.protocol.needs_weights}, so it needs the weights, and {model.name} "
                    "gives only replies. Use a local model, or `harness evaluate` without --steer."
                )
        for model in models[1:]:  # Now, and not hours on when its turn comes.
            self._open(model)

        output = Path(self.options.output or self._default_folder(models)).expanduser()
        folders = [output / files.slug(model.name) for model in models] if models[1:] else [output]
        with (
            ranks.joined() as group,
            finisher.claiming(output, folders) if group.leads else nullcontext(),
        ):
            drafts = self._drafts(dict(zip(folders, models, strict=True)), finisher, group)
            if not group.leads:
                list(drafts)
                return Result(output, rows=[], findings=[], text="", html="")
            result = finisher.finish(drafts, output)
        if self.failures:
            raise UnfinishedError(
                f"{len(self.failures):,} of the requests failed, and are reported as `failed`: "
                f"{listing(self.failures, 3)}. Run the same command again to retry them.",
                result,
            )
        return result

    def _drafts(self, models: dict[Path, Model], by: Finisher, group: Ranks) -> Iterator[Draft]:
        for number, (folder, model) in enumerate(models.items()):
            if number:
                gc.collect()  # The last model's memory, before this one measures it.
            draft = self._ask(model, folder, by, group)
            if draft.replies["failure"].notna().all():
                raise HarnessError(f"Every request failed ({draft.replies['failure'].iloc[0]}).")
            self.failures.extend(failures_in(draft.replies))
            yield draft

    def _ask(self, model: Model, folder: Path, finisher: Finisher, group: Ranks) -> Draft:
        manifest, resumable = self._describe(model), self.protocol.resumable_settings
        stored_manifest(folder, manifest, self.sample, resumable)
        log.info("Running %s into %s: %s.", model.name, folder, self.sample)
        opened = self._open(model)
        identity = {**manifest.model, **description.as_json(opened.responder.describe())}
        manifest = replace(manifest, model=identity, engine=opened.sizes())
        if opened.engine:
            self.protocol.check(opened.engine.adapter.config, identity["fingerprint"])

        # Sizes are chosen once, by the first rank: units, and on a GPU rounding, follow from them.
        if group.leads and not stored_manifest(folder, manifest, self.sample, resumable):
            manifest.write(folder)
        group.barrier()
        sizes = Manifest.read(folder).engine or opened.sizes()
        if opened.engine:
            opened.engine.keep_to(sizes.token_budget)
        runner = Runner(opened.responder, self.options, Work(folder), group, sizes)
        scoring = finisher.scoring(folder, self.sample, model.name)
        manifest, asked = replace(manifest, engine=sizes), (self.sample, self.conditions)
        with closing(runner.bar):
            return self.protocol.run(Context(runner, opened.engine, *asked, manifest, scoring))

    def _open(self, model: Model) -> preflight.Opened:
        """Checks all that needs no weights."""
        options = self.options
        asked = ModelOptions(options.model_args, options.dtype, options.device)
        if not model.has_weights:
            return preflight.Opened(model.open(asked))
        engine = model.engine(asked, share=options.engine == "shared")
        self.protocol.check(engine.adapter.config)
        photo_tokens = preflight.check_tokens(engine, self.sample, self.conditions, options)
        return preflight.Opened(engine, engine, photo_tokens)

    def _describe(self, model: Model) -> Manifest:
        options = self.options
        args = {k: v for k, v in options.model_args.items() if k not in model.pacing_args}
        settings = {name: getattr(options, name) for name in SHARED_SETTINGS + SCORING}
        return description.describe(
            self.protocol.kind,
            {**self.named, **options.changed()},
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
        return description.default_folder(first, self.protocol.resumable_settings, *details)
