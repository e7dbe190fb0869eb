"""The ways of steering a prompt that are worth trying, to win back the answers that it costs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.analysis.statistics import mean_difference
from harness.data.sample import Entry
from harness.plugin import Condition, Intervention
from harness.policy.evaluation import stored_states
from harness.requests import Steer, Variant
from harness.run.protocol import Context
from harness.scoring.outcomes import ABSTAINED, CORRECT

LEAST_ITEMS = 10


def steers(
    context: Context, answerable: Sequence[Entry], prompt: Condition, intervention: Intervention
) -> list[Steer]:
    """From the states of the fit photos' questions, under the prompt and under the best one."""
    plain = [*map(Variant, context.conditions)]
    outcomes = {one: context.judged(answerable, one)["outcome"] for one in plain}
    abstained = outcomes[Variant(prompt)].eq(ABSTAINED).to_numpy()
    if not context.engine or min(abstained.sum(), (~abstained).sum()) < LEAST_ITEMS:
        return []

    def states(variant: Variant, layer: int) -> NDArray[np.float32]:
        return stored_states(context.runner, plain, variant, answerable, "states", [layer])[:, 0]

    # Late, so that a gate can read the layers below, which steering leaves as they were.
    depth = len(context.engine.adapter.blocks)
    early, late = depth * 5 // 8, depth * 6 // 8
    refusal = {at: mean_difference(states(Variant(prompt), at), abstained) for at in (early, late)}
    # An instruction also turns right answers into wrong ones, which the refusal's direction
    # does not touch. The difference between the two prompts' states does.
    best = max(plain, key=lambda one: outcomes[one].eq(CORRECT).sum())
    instruction = states(Variant(prompt), early).astype(float) - states(best, early)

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
