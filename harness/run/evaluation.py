"""`harness evaluate`: every item under every condition, steered or not."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.analysis.arms import AMPLIFY, SUPPRESS
from harness.data.sample import Entry
from harness.plugin import Intervention
from harness.requests import Layers, Variant
from harness.run.asking import Asked
from harness.run.protocol import Context, Products, Protocol
from harness.run.units import Load
from harness.store.direction import Direction


class Evaluation(Protocol):
    kind = "evaluate"

    def run(self, context: Context) -> Products:
        runner, count, asked = context.runner, len(context.conditions), [self.asked(context)]
        units = runner.plan(context.sample.entries, Load(views=1, prompts=count, replies=count))
        runner.run(self.kind, units, asked)
        return Products(runner.replies(asked))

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
