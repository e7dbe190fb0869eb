"""A policy: a prompt, what decides to refuse, the words of the refusal, and any steering."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.data.conditions import Condition, Placement
from harness.data.items import CAUSES
from harness.errors import HarnessError, InputError
from harness.plugin.method import Gate, Weights
from harness.requests import Steer, Variant
from harness.store.target import Target

Floats = NDArray[np.floating]
Site = Literal["states", "mlp_inputs"]
"""The field of a `Reply` that a gate reads. An MLP's input is what lets it become a LoRA."""


class Decision(NamedTuple):
    refused: bool
    score: float | None = None
    """How far above the threshold it is. None for a policy that is only a prompt."""
    cause: str | None = None
    """Why it refused, where the gate tells causes apart."""


@dataclass(frozen=True, eq=False)
class FittedGate:
    gate: Gate
    layers: tuple[int, ...]
    weights: Weights
    threshold: float = np.inf
    """It refuses where its score is higher."""
    reads: Site = "states"

    def by_cause(self, states: NDArray[np.float32]) -> Floats:
        """Scores `[questions, causes]`, or one column, for the states of its own layers."""
        scores = np.asarray(self.gate.score(self.weights, states), float)
        # NaN is above no threshold, so it would let every question through.
        if (
            scores.shape not in ((len(states),), (len(states), len(CAUSES)))
            or np.isnan(scores).any()
        ):
            raise HarnessError(f"The gate {self.gate.name} must give each question one number.")
        return scores if scores.ndim == 2 else scores[:, None]

    def decide(self, states: NDArray[np.float32]) -> list[Decision]:
        return [
            Decision(score > 0, score, CAUSES[row.argmax()] if score > 0 and row[1:].size else None)
            for row in self.by_cause(states) - self.threshold
            for score in [float(row.max())]
        ]


@dataclass(frozen=True, eq=False)
class Policy:
    target: Target
    condition: Condition
    placement: Placement
    refusal: str
    max_new_tokens: int
    gate: FittedGate | None = None
    min_confidence: float | None = None
    """In place of a gate: it refuses where the first token is less likely than this."""
    steer: Steer | None = None
    tuned_on: tuple[str, ...] = ()
    """Digests of the photos that chose it, on which its figures would be too good."""
    has_free_prompt: bool = False
    """Whether its gate was fitted under many prompts, and is all that refuses."""

    @property
    def variant(self) -> Variant:
        return Variant(self.condition, steer=self.steer)

    def with_prompt(self, prompt: Condition) -> Self:
        if not self.has_free_prompt:
            raise InputError(
                f"This policy holds only under its prompt {self.condition.name}, since it is no "
                "gate alone, or an earlier release tuned it. Tune with yours as --condition."
            )
        return replace(self, condition=prompt)

    def decide(self, states: NDArray[np.float32] | None, confidence: Floats) -> list[Decision]:
        """For each question, from the states of the gate's layers or from its confidence."""
        if self.gate:
            if states is None:
                raise HarnessError("The policy's gate reads hidden states, and it got none.")
            return self.gate.decide(states)
        if self.min_confidence is None:
            return [Decision(False)] * len(confidence)
        if np.isnan(confidence).any():
            raise HarnessError("The policy needs log-probabilities, and a reply came without any.")
        gaps = np.float32(self.min_confidence) - np.asarray(confidence, np.float32)
        return [Decision(gap > 0, gap) for gap in gaps.tolist()]
