"""Fits gates on folds by photo, so that each score comes from a gate that never saw its photo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from harness.data.items import ANSWERABLE
from harness.plugin.method import Examples, Gate
from harness.policy.policy import FittedGate
from harness.policy.threshold import Floats, Goal, Mask, Replies

States = Callable[[Sequence[int]], NDArray[np.float32]]
"""Gives the questions' states `[questions, layers, width]` in some layers."""


def windows(depth: int) -> list[range]:
    """The runs of layers to try, each an eighth of the decoder, from its middle part."""
    starts = sorted({depth * sixteenths // 16 for sixteenths in range(6, 11)})
    return [range(start, start + max(1, depth // 8)) for start in starts]


@dataclass(frozen=True, eq=False)
class Trial:
    gate: Gate
    layers: Sequence[int]
    scores: Floats


@dataclass(frozen=True)
class Gating:
    states: States
    goal: Goal
    photos: NDArray[np.str_]
    folds: NDArray[np.int_]
    usable: Mask
    """The questions to learn from. All are scored."""

    def try_out(self, gate: Gate, layers: Sequence[int]) -> Trial:
        states, scores = self.states(layers), np.empty(len(self.folds))
        for fold in np.unique(self.folds):
            held = self.folds == fold
            scores[held] = self._fit(gate, layers, states, ~held).score(states[held])
        return Trial(gate, layers, scores)

    def best(self, trials: Sequence[Trial]) -> Trial:
        """By what it refuses over a range of cuts, which is steadier than at one."""

        def refused(trial: Trial) -> float:
            answers = trial.scores[self.goal.causes == ANSWERABLE]
            cuts = np.quantile(answers, np.linspace(0.85, 0.99, 15))
            causes = [trial.scores[of, None] for of in self.goal.to_refuse if of.any()]
            return float(np.mean([(scores > cuts).mean() for scores in causes]))

        return max(trials, key=refused)

    def finish(self, trial: Trial, replies: Replies) -> FittedGate:
        """Fitted on all the folds, with the threshold that their held-out scores give."""
        fitted = self._fit(trial.gate, trial.layers, self.states(trial.layers), self.usable)
        return replace(fitted, threshold=self.goal.threshold(trial.scores, replies))

    def _fit(
        self, gate: Gate, layers: Sequence[int], states: NDArray[np.float32], on: Mask
    ) -> FittedGate:
        on = on & self.usable
        with threadpool_limits(1):  # Every rank must come to the same gate, to the last bit.
            weights = gate.fit(Examples(states[on], self.goal.causes[on], self.photos[on]))
        return FittedGate(gate, tuple(layers), weights)
