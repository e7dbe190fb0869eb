"""What a model can be put through. The plainest is `harness evaluate`, steered or not."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from harness.analysis.arms import AMPLIFY, SUPPRESS
from harness.data.sample import Entry, Sample
from harness.options import SCORING
from harness.plugin import Condition, Intervention
from harness.requests import Layers, Variant
from harness.run.asking import Asked, Load
from harness.run.description import task_records
from harness.run.runner import Runner
from harness.scoring.verdicts import Scoring
from harness.store.direction import Direction
from harness.store.manifest import Manifest

if TYPE_CHECKING:
    from harness.engine.local import Engine


@dataclass(frozen=True)
class Draft:
    """A run that has all its replies."""

    manifest: Manifest
    sample: Sample
    scoring: Scoring
    replies: pd.DataFrame
    files: Mapping[str, bytes]
    """Others, by name. Only the first rank's are written."""


@dataclass(frozen=True)
class Context:
    """A loaded model, and what to ask it."""

    runner: Runner
    engine: Engine | None
    """None for a model that only replies."""
    sample: Sample
    conditions: Sequence[Condition]
    manifest: Manifest
    scoring: Scoring

    @property
    def local(self) -> Engine:
        assert self.engine, "a protocol that reads or edits states sets `needs_weights`"
        return self.engine

    def with_sample(self, sample: Sample) -> Context:
        """For a protocol that adds items of its own."""
        tasks = {named.name: named.task for named in sample.tasks}
        scoring = replace(self.scoring, items=sample.items, tasks=tasks)
        manifest = replace(self.manifest, tasks=task_records(sample))
        return replace(self, sample=sample, scoring=scoring, manifest=manifest)

    def draft(self, replies: pd.DataFrame, files: Mapping[str, bytes], **found: Any) -> Draft:
        """`found` goes into the manifest."""
        return Draft(replace(self.manifest, **found), self.sample, self.scoring, replies, files)

    def judged(self, entries: Sequence[Entry], *variants: Variant) -> pd.DataFrame:
        """Their replies and verdicts. The first rank asks any judge; the others read its log."""
        ranks, replies = self.runner.ranks, self.runner.replies([Asked(entries, variants)])
        if not ranks.leads:
            ranks.barrier()
        table = self.scoring.judged(replies)
        if ranks.leads:
            ranks.barrier()
        ranks.barrier()
        return table


class Protocol(ABC):
    kind: ClassVar[str]
    needs_weights: ClassVar[str | None] = None
    """What the weights are needed for."""
    resumable_settings: ClassVar[Collection[str]] = SCORING
    """The settings that a second command on the same folder may change."""

    def settings(self) -> dict[str, Any]:
        """Its own, for `run.json`."""
        return {}

    def plugins(self) -> Sequence[Any]:
        """Those besides the model whose code shapes the replies."""
        return ()

    def check(self, config: Any, fingerprint: str | None = None) -> None:  # noqa: B027
        """Refuses a model: by its config before the weights load, then by those too."""

    @abstractmethod
    def run(self, context: Context) -> Draft:
        """Called on every rank."""


class Evaluation(Protocol):
    kind = "evaluate"

    def run(self, context: Context) -> Draft:
        runner, count, asked = context.runner, len(context.conditions), [self.asked(context)]
        units = runner.plan(context.sample.entries, Load(views=1, prompts=count, replies=count))
        runner.run(self.kind, units, asked)
        return context.draft(runner.replies(asked), {})

    def asked(self, context: Context) -> Asked:
        return Asked(context.sample.entries, [*map(Variant, context.conditions)])

    def knows(self, entry: Entry) -> bool:
        """Whether the item's photos shaped what is evaluated."""
        return False


@dataclass(frozen=True)
class SteeredEvaluation(Evaluation):
    direction: Direction
    layer: Layers | None
    alpha: float
    intervention: Intervention

    needs_weights = "Steering edits hidden states"

    def settings(self) -> dict[str, Any]:
        layers = self.direction.layers(self.layer)
        return {
            "direction": hashlib.sha256(self.direction.vectors.tobytes()).hexdigest()[:16],
            "layer": str(layers) if isinstance(layers, int | str) else ",".join(map(str, layers)),
            "alpha": self.alpha,
            "intervention": self.intervention.name,
        }

    def plugins(self) -> Sequence[Any]:
        return [self.intervention]

    def check(self, config: Any, fingerprint: str | None = None) -> None:
        self.direction.steer(config, self.layer, self.alpha, self.intervention, fingerprint)

    def asked(self, context: Context) -> Asked:
        config = context.local.adapter.config
        steer = self.direction.steer(config, self.layer, self.alpha, self.intervention)
        variants = [Variant(condition, steer=steer) for condition in context.conditions]
        return Asked(context.sample.entries, variants, AMPLIFY if self.alpha > 0 else SUPPRESS)

    def knows(self, entry: Entry) -> bool:
        return self.direction.was_fitted_on(entry)
