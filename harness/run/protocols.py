"""The two things that a model can be put through: an evaluation and a study."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from PIL import Image

from harness.data.sample import Sample
from harness.errors import InputError
from harness.options import StudyOptions, parse_layers
from harness.plugin.registry import Registry
from harness.requests import Steer
from harness.run.plan import Arm, Load, Stage, Variant
from harness.run.runner import Finished, Runner
from harness.store.direction import Direction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """Every item under every condition."""

    kind: ClassVar[str] = "evaluate"
    needs_weights: ClassVar[str | None] = None
    """What the weights are needed for."""

    def settings(self) -> dict[str, Any]:
        return {}

    def check(self, layers: int, fingerprint: str | None = None) -> None:
        """Refuses a model: by its depth before the weights load, then by those too."""

    def run(self, runner: Runner, sample: Sample, manifest: dict[str, Any]) -> list[Finished]:
        arms = [self.arm(condition) for condition in runner.asker.conditions]
        photos = len({entry.content for entry in sample.entries})
        log.info("Plan: %d replies on %d photos.", len(arms) * len(sample.entries), photos)
        units = runner.plan(sample.entries, Load(views=1, prompts=len(arms), replies=len(arms)))
        return [runner.run(Stage("evaluate", lambda _: arms), units)]

    def arm(self, condition: str) -> Arm:
        return Arm("unsteered", Variant(condition))


@dataclass(frozen=True)
class SteeredEvaluation(Evaluation):
    direction: Direction
    steer: Steer

    needs_weights = "Steering edits hidden states"

    def settings(self) -> dict[str, Any]:
        return {
            "direction": hashlib.sha256(self.direction.vectors.tobytes()).hexdigest()[:16],
            "layer": ",".join(map(str, self.steer.layers)),
            "alpha": self.steer.alpha,
            "intervention": self.steer.intervention.name,
        }

    def check(self, layers: int, fingerprint: str | None = None) -> None:
        if fingerprint or layers != len(self.direction.vectors):
            self.direction.check_model(fingerprint)

    def run(self, runner: Runner, sample: Sample, manifest: dict[str, Any]) -> list[Finished]:
        runner.asker.directions["refusal"] = self.steer.direction
        runner.asker.intervention = self.steer.intervention
        return super().run(runner, sample, manifest)

    def arm(self, condition: str) -> Arm:
        variant = Variant(condition, "clean", "refusal", self.steer.layers, self.steer.alpha)
        return Arm.steered("amplify" if self.steer.alpha > 0 else "suppress", variant)


class Study:
    kind = "study"
    needs_weights = "A study reads and edits hidden states"

    def __init__(self, options: StudyOptions, registry: Registry) -> None:
        self.options = options
        self.detector = registry.detectors[options.detector]
        self.estimator = registry.estimators[options.estimator]
        self.intervention = registry.interventions[options.intervention]
        self.corruptor = registry.corruptors[options.corruptor]
        self.corrupt: Callable[[Image.Image], Image.Image] = partial(
            self.corruptor.corrupt, **options.corruptor_args
        )
        try:
            self.corrupt(Image.new("RGB", (32, 32)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"--corruptor-args do not suit {self.corruptor.name}: {error}."
            ) from None

    def settings(self) -> dict[str, Any]:
        options = self.options
        return {
            "corruptor": self.corruptor.name,
            "corruptor_args": dict(options.corruptor_args),
            "estimator": self.estimator.name,
            "intervention": self.intervention.name,
            "alpha": abs(float(options.alpha)),
            "layer": options.layer,
            "controls": options.controls,
        }

    def check(self, layers: int, fingerprint: str | None = None) -> None:
        if self.options.layer is not None:
            parse_layers(self.options.layer, layers)

    def run(self, runner: Runner, sample: Sample, manifest: dict[str, Any]) -> list[Finished]:
        from harness.studies.study import StudyStages

        runner.asker.corrupt, runner.asker.intervention = self.corrupt, self.intervention
        stages = StudyStages(runner, sample, self.options, self.detector, self.estimator)
        finished = stages.run(manifest["model"])
        manifest["study"] = stages.notes
        return finished
