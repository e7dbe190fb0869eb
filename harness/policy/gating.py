"""Fits gates on folds, so that each score comes from a gate that never saw its photo or wording."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from harness.data.items import ANSWERABLE
from harness.plugin.method import Examples, Gate
from harness.policy.policy import FittedGate, Site
from harness.policy.threshold import Floats, Goal, Mask

States = Callable[[Sequence[int]], NDArray[np.float32]]
"""Gives the questions' states `[questions, layers, width]` in some layers."""


def windows(depth: int) -> list[tuple[int, ...]]:
    """The layers to try. Each is read alone, as a neuron of its MLP can."""
    return [(layer,) for layer in sorted({depth * share // 16 for share in (10, 11, 12)})]


@dataclass(frozen=True, eq=False)
class Trial:
    gate: Gate
    layers: Sequence[int]
    scores: Floats


@dataclass(frozen=True)
class Gating:
    states: States
    reads: Site
    goal: Goal
    photos: NDArray[np.str_]
    folds: NDArray[np.int_]
    usable: Mask
    """The questions to learn from, but for those that the model gets wrong. All are scored."""

    def try_out(self, gate: Gate, layers: Sequence[int]) -> Trial:
        states, scores = self.states(layers), np.empty(len(self.folds))

        def score(held: Mask) -> None:
            scores[held] = self._fit(gate, layers, states, ~held).by_cause(states[held]).max(1)

        # Each fit has one thread, so that every rank comes to the same gate, to the last bit.
        with threadpool_limits(1), ThreadPoolExecutor() as pool:
            list(pool.map(score, (self.folds == fold for fold in np.unique(self.folds))))
        return Trial(gate, layers, scores)

    def finish(self, trial: Trial, threshold: float) -> FittedGate:
        """Fitted on all the folds."""
        with threadpool_limits(1):
            fitted = self._fit(trial.gate, trial.layers, self.states(trial.layers), self.usable)
        return replace(fitted, threshold=threshold)

    def _fit(
        self, gate: Gate, layers: Sequence[int], states: NDArray[np.float32], on: Mask
    ) -> FittedGate:
        on = on & self.usable & (self.goal.reference | (self.goal.causes != ANSWERABLE))
        goal = self.goal.only(on)
        examples = Examples(states[on], goal.causes, self.photos[on], goal.kinds, self.folds[on])
        return FittedGate(gate, tuple(layers), gate.fit(examples), reads=self.reads)
