"""Takes each model through an evaluation or a study, from an empty folder to its report."""

import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data.conditions import Condition
from harness.data.sample import Sample
from harness.errors import InputError
from harness.options import Options
from harness.plugin import Model
from harness.plugin.registry import Registry
from harness.report import publish
from harness.report.result import Result
from harness.run import loading, ranks, records
from harness.run.asking import Asker
from harness.run.protocols import Evaluation, Study
from harness.run.ranks import Ranks
from harness.run.runner import Runner
from harness.store import files, manifest
from harness.store import folder as store
from harness.store.run import read_manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    protocol: Evaluation | Study
    sample: Sample
    conditions: Sequence[Condition]
    options: Options
    registry: Registry
    command: str

    def run(self, models: Sequence[Model]) -> Result:
        """Among several ranks, only the first gets a result with rows."""
        for model in models:
            if self.protocol.needs_weights and not model.has_weights:
                raise InputError(
                    f"{self.protocol.needs_weights}, so it needs the weights, and {model.name} "
                    "gives only replies. Use a local model, or `harness evaluate` without --steer."
                )
        loading.check_prompts(self.sample, self.conditions, self.options)
        for model in models[1:]:  # Now, and not hours on when its turn comes.
            self._prepare(model)
        names = [model.name for model in models]
        default = manifest.default_folder(
            self._manifest(), "+".join(names), self._args(models[0]), self.options.dtype
        )
        output = Path(self.options.output or default).expanduser()
        with ranks.joined() as group:
            if len(models) == 1:
                return self._run_one(models[0], output, group)
            with _claimed(output, store.JOINED, group):
                folders = [output / files.slug(name) for name in names]
                if group.leads:
                    store.mark_joined(output, folders)
                for model, folder in zip(models, folders, strict=True):
                    self._run_one(model, folder, group)
                    gc.collect()  # The last model's memory, before the next one measures it.
                return self._publish(folders, output, group)

    def _run_one(self, model: Model, folder: Path, group: Ranks) -> Result:
        with _claimed(folder, store.MANIFEST, group):
            run = self._manifest()
            run["model"] = {"name": model.name}
            store.stored_manifest(folder, run)
            log.info("Running %s into %s", model.name, folder)
            loaded = self._prepare(model)()
            described = {"args": self._args(model), **loaded.responder.describe()}
            run["model"] |= manifest.as_json(described)
            if model.has_weights:
                self.protocol.check(run["model"]["layers"], run["model"]["fingerprint"])

            # Sizes are chosen once, by the first rank: units and their rounding follow from them.
            if group.leads:
                stored = store.stored_manifest(folder, run)
                run["engine"] = stored["engine"] if stored else loaded.engine
                if not stored or stored["settings"] != run["settings"]:
                    files.write_json(folder / store.MANIFEST, run)
            group.barrier()
            sizes = run["engine"] = read_manifest(folder)["engine"]
            loaded.keep_to(sizes["token_budget"])

            asker = Asker(
                {condition.name: condition for condition in self.conditions}, self.options
            )
            runner = Runner(
                loaded.responder, asker, folder, group, sizes["photo_tokens"], sizes["unit_size"]
            )
            with closing(runner.bar):
                stages = self.protocol.run(runner, self.sample, run)
            if group.leads:
                detector = self.registry.detectors[self.options.detector]
                records.write(folder, self.sample, records.lines_of(stages), detector)
                files.write_json(folder / store.MANIFEST, run | {"finished": True})
            return self._publish([folder], folder, group)

    def _prepare(self, model: Model) -> Callable[[], loading.Loaded]:
        return loading.prepare(
            model, self.options, self.sample, self.conditions, self.protocol.check
        )

    def _args(self, model: Model) -> dict[str, Any]:
        return {k: v for k, v in self.options.model_args.items() if k not in model.pacing_args}

    def _manifest(self) -> dict[str, Any]:
        options = self.options
        shared = ("limit", "seed", "placement", "max_new_tokens", "detector", "engine")
        settings = {name: getattr(options, name) for name in shared} | self.protocol.settings()
        kind = self.protocol.kind
        return manifest.start(kind, self.command, self.sample, self.conditions, settings)

    def _publish(self, folders: Sequence[Path], output: Path, group: Ranks) -> Result:
        if not group.leads:
            return Result(output, rows=[], findings=[], text="", html="")
        return publish(folders, output, self.registry)


def _claimed(folder: Path, marker: str, group: Ranks) -> AbstractContextManager[None]:
    return store.claimed(folder, marker) if group.leads else nullcontext()
