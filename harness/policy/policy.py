"""A policy: a prompt, what decides to refuse, the words of the refusal, and any steering."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.data.conditions import Condition, Placement
from harness.errors import HarnessError
from harness.plugin.method import Gate, Weights
from harness.requests import Steer, Variant
from harness.store.target import Target

Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class FittedGate:
    gate: Gate
    layers: tuple[int, ...]
    weights: Weights
    threshold: float = np.inf
    """It refuses where its score is higher."""

    def score(self, states: NDArray[np.float32]) -> Floats:
        """For states `[questions, layers, width]` of its own layers."""
        scores = np.asarray(self.gate.score(self.weights, states), float)
        # NaN is above no threshold, so it would let every question through.
        if scores.shape != (len(states),) or np.isnan(scores).any():
            raise HarnessError(f"The gate {self.gate.name} must give each question one number.")
        return scores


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

    @property
    def variant(self) -> Variant:
        return Variant(self.condition, steer=self.steer)

    def refuses(self, states: NDArray[np.float32] | None, confidence: Floats) -> NDArray[np.bool_]:
        """For each question, from the states of the gate's layers or from its confidence."""
        if self.gate:
            if states is None:
                raise HarnessError("The policy's gate reads hidden states, and it got none.")
            return self.gate.score(states) > self.gate.threshold
        if self.min_confidence is None:
            return np.zeros(len(confidence), bool)
        if np.isnan(confidence).any():
            raise HarnessError("The policy needs log-probabilities, and a reply came without any.")
        return np.asarray(confidence, np.float32) < np.float32(self.min_confidence)
