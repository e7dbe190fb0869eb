"""`harness tune`, as a protocol: what it asks of a model, and what identifies the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.options import SCORING, TuneOptions
from harness.plugin import Condition, Gate, Intervention
from harness.policy.examples import Material
from harness.run.protocol import Context, Products, Protocol


@dataclass(frozen=True)
class TuneProtocol(Protocol):
    options: TuneOptions
    material: Material
    candidates: Sequence[Condition]
    """The prompts that may be recommended."""
    gates: Sequence[Gate]
    intervention: Intervention

    kind = "tune"
    free = frozenset({*SCORING, "keep", "refusal", "gate", "candidates"})

    def settings(self) -> dict[str, Any]:
        return {
            "keep": self.options.keep,
            "refusal": self.options.refusal,
            "candidates": [condition.name for condition in self.candidates],
            "gate": [gate.name for gate in self.gates],
            "intervention": self.intervention.name,
            "spoil": [corruptor.name for corruptor in self.material.seen],
            "spoil_test": [corruptor.name for corruptor in self.material.unseen],
        }

    def run(self, context: Context) -> Products:
        from harness.policy.stages import Stages  # Only now: it needs the numeric libraries.

        return Stages(self, context).run()
