"""The ways of steering a prompt that are worth trying, to win back the answers that it costs."""

import numpy as np
from numpy.typing import NDArray

from harness.analysis.statistics import mean_difference
from harness.plugin import Intervention
from harness.policy.gating import States
from harness.policy.threshold import Mask
from harness.requests import Steer

LEAST_ITEMS = 10


def layers(depth: int) -> tuple[int, int]:
    """Late, so that a gate can read the layers below, which steering leaves as they were."""
    return depth * 5 // 8, depth * 6 // 8


def candidates(
    states: States, reference: States, abstained: Mask, depth: int, intervention: Intervention
) -> list[Steer]:
    """From answerable questions' states under the prompt, and under the reference prompt."""
    if abstained.sum() < LEAST_ITEMS or (~abstained).sum() < LEAST_ITEMS:
        return []
    early, late = layers(depth)
    here = {layer: states([layer])[:, 0] for layer in (early, late)}
    refusal = {layer: mean_difference(at_layer, abstained) for layer, at_layer in here.items()}
    # An instruction also turns right answers into wrong ones, which the refusal's direction
    # does not touch. The difference between the two prompts' states does.
    instruction = here[early].astype(float) - reference([early])[:, 0]

    def steer(vectors: dict[int, NDArray[np.float64]], alpha: float) -> Steer:
        direction = np.zeros((depth, instruction.shape[1]), np.float32)
        direction[list(vectors)] = list(vectors.values())
        return Steer(direction, tuple(vectors), alpha, intervention)

    return [
        steer({early: refusal[early]}, -1.0),
        steer({late: refusal[late]}, -2.0),
        steer({early: instruction.mean(0), late: 1.5 * refusal[late]}, -1.0),
        steer({early: instruction[abstained].mean(0), late: refusal[late]}, -1.0),
    ]
