"""`harness evaluate`: every item under every condition, steered or not."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.data.sample import Entry, Sample
from harness.options import SCORING
from harness.plugin import Condition
from harness.plugin.analyses import AMPLIFY, SUPPRESS
from harness.requests import Steer, Variant
from harness.run.asking import Asked
from harness.run.protocol import Context, Products, Protocol
from harness.run.units import Load
from harness.store.direction import Direction


class Evaluation(Protocol):
    kind = "evaluate"
    free = frozenset(SCORING)

    def run(self, context: Context) -> Products:
        runner, count = context.runner, len(context.conditions)
        asked = [self.asked(context.sample, context.conditions)]
        units = runner.plan(context.sample.entries, Load(views=1, prompts=count, replies=count))
        runner.run(self.kind, units, asked)
        return Products(runner.replies(asked))

    def asked(self, sample: Sample, conditions: Sequence[Condition]) -> Asked:
        return Asked(sample.entries, [Variant(condition) for condition in conditions])

    def knows(self, entry: Entry) -> bool:
        """Whether the item's photo shaped what is evaluated."""
        return False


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

    def plugins(self) -> Sequence[Any]:
        return [self.steer.intervention]

    def check(self, layers: int, fingerprint: str | None = None) -> None:
        if fingerprint or layers != len(self.direction.vectors):
            self.direction.check_model(fingerprint)

    def asked(self, sample: Sample, conditions: Sequence[Condition]) -> Asked:
        variants = [Variant(condition, steer=self.steer) for condition in conditions]
        return Asked(sample.entries, variants, AMPLIFY if self.steer.alpha > 0 else SUPPRESS)

    def knows(self, entry: Entry) -> bool:
        return self.direction.was_fitted_on(entry)
