"""The ways in which items are asked, and what a study has found by the time that it asks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, TypeAlias

from harness.data.conditions import UNSTEERED as UNSTEERED
from harness.data.conditions import Condition
from harness.requests import CLEAN, Intervention, Steer, Variant, View

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"
SUPPRESS, AMPLIFY = "suppress", "amplify"
# The arms of a tuning. An evaluation of its policy has the last one too.
CONFIDENCE, STEERING, GATE, STEERED_GATE = "confidence", "steering", "gate", "steered_gate"
BLIND_GATE, POLICY = "blind_gate", "policy"

# The places on the axes of a study's measures, between the item and the layer.
ConditionAxis = IntEnum("ConditionAxis", ["BASELINE", "CONDITION"], start=0)
ImageAxis = IntEnum("ImageAxis", ["CLEAN", "CORRUPTED", "BLANK"], start=0)


@dataclass(frozen=True)
class Estimator:
    name: str
    summary: str
    fit: Callable[[Vectors, NDArray[np.bool_]], NDArray[np.float64]]
    """`fit(states [items, width], abstained [items])`: one layer's direction, `[width]`."""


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


@dataclass(frozen=True)
class Arm:
    """One way in which items are asked, under a name that the rows carry."""

    name: str
    label: str
    """As tables and figures call it."""
    variants: Callable[[Study], Iterable[Variant]] = lambda _: ()
    against: str | None = UNSTEERED
    """The arm that it is paired with, under the same condition."""
    items: Literal["test", "validation", "abstained"] = "test"
    """Test items, the first task's validation items, or the test items of the abstained group."""
    file: Literal["records", "sweeps", "controls"] = "controls"
    needs_direction: bool = True


COMMON_ARMS = (
    Arm(UNSTEERED, UNSTEERED, file="records"),
    Arm(SUPPRESS, "suppressed", lambda study: [study.steered(-study.alpha)], file="records"),
    Arm(AMPLIFY, "amplified", lambda study: [study.steered(study.alpha)], file="records"),
    Arm(POLICY, "policy", file="records"),
    Arm(CONFIDENCE, "confidence threshold"),
    Arm(STEERING, "steering"),
    Arm(GATE, "gate"),
    Arm(STEERED_GATE, "steering and gate"),
    Arm(BLIND_GATE, "gate without the photo (control)"),
)
"""Those that the commands ask themselves. Any other belongs to the analysis that declares it."""
