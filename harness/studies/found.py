"""What a study has found by the time that it asks an arm."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.plugin import Condition, Estimator, Intervention
from harness.requests import CLEAN, Steer, Variant, View

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Study:
    baseline: Condition
    condition: Condition
    corrupted: View
    blank: View
    intervention: Intervention
    estimator: Estimator
    alpha: float
    """Positive."""
    draws: int
    """How many directions a control should draw."""
    seed: int
    direction: Vectors
    """`[layers, width]`; empty if none was fitted."""
    layers: tuple[int, ...]
    """The layers to steer; empty until they are chosen."""
    refusal_tokens: tuple[int, ...]
    """First tokens that start more refusals than answers on the fit photos."""
    abstained: NDArray[np.bool_]
    """For each item that the direction was fitted on, whether it abstained."""
    states: Callable[[int], Vectors]
    """`states(layer)`: those items' hidden states, `[items, width]`."""

    def steered(
        self,
        alpha: float,
        *,
        layers: tuple[int, ...] | None = None,
        direction: Vectors | None = None,
        view: View = CLEAN,
        draw: int | None = None,
    ) -> Variant:
        """The condition, steered along the refusal direction at the chosen layers by default."""
        vectors = self.direction if direction is None else direction
        steer = Steer(vectors, layers or self.layers, alpha, self.intervention)
        return Variant(self.condition, view, steer, draw=draw)
