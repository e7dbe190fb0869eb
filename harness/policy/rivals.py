"""The policies that compete, and which of them to recommend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.plugin.analyses import UNSTEERED
from harness.policy.gating import Gating, Trial
from harness.policy.policy import Policy
from harness.policy.threshold import Floats, Goal, Mask, Replies
from harness.store.tuning import CONFIDENCE, GATE, STEERED_GATE, STEERING, Candidate

SIMPLEST_FIRST = (UNSTEERED, CONFIDENCE, STEERING, GATE, STEERED_GATE)
WORTH_IT = 0.02
"""How much more a rival must refuse, to be recommended over a simpler one."""


@dataclass(frozen=True, eq=False)
class Rival:
    arm: str
    policy: Policy
    kept: float
    refused: float
    """Both on the validation photos, which all rivals were asked about."""
    kept_in_all: float
    """On all the choosing photos that it was asked about, which set its threshold."""

    def keeps(self, share: float) -> bool:
        return self.kept_in_all >= share - 1e-9

    def describe(self, keep: float) -> Candidate:
        gate, steer = self.policy.gate, self.policy.steer
        return Candidate(
            self.policy.condition.name,
            self.arm,
            round(self.kept, 6),
            round(self.refused, 6),
            self.keeps(keep),
            gate.gate.name if gate else None,
            gate.layers if gate else (),
            self.policy.min_confidence,
            steer.layers if steer else (),
            steer.alpha if steer else None,
        )


@dataclass(frozen=True)
class Contest:
    goal: Goal
    validation: Mask

    def plain(self, policy: Policy, replies: Replies) -> Iterator[Rival]:
        yield self._rival(UNSTEERED, policy, replies)
        if not np.isnan(replies.confidence[replies.asked]).any() and replies.right.any():
            doubt = -np.nan_to_num(replies.confidence, nan=1)
            cut = self.goal.threshold(doubt, replies)
            yield self._rival(CONFIDENCE, replace(policy, min_confidence=-cut), replies, doubt, cut)

    def steered(self, policy: Policy, replies: Replies) -> Rival:
        return self._rival(STEERING, policy, replies)

    def gated(
        self, policy: Policy, replies: Replies, gating: Gating, trials: Sequence[Trial]
    ) -> Iterator[Rival]:
        """A steered policy's gate reads below the steering, where the states are as fitted."""
        if policy.steer:
            trials = [trial for trial in trials if trial.layers[-1] < min(policy.steer.layers)]
        if trials:
            trial = gating.best(trials)
            gate, arm = gating.finish(trial, replies), STEERED_GATE if policy.steer else GATE
            yield self._rival(
                arm, replace(policy, gate=gate), replies, trial.scores, gate.threshold
            )

    def _rival(
        self,
        arm: str,
        policy: Policy,
        replies: Replies,
        scores: Floats | None = None,
        threshold: float = 0,
    ) -> Rival:
        goal = self.goal
        stopped = np.zeros_like(self.validation) if scores is None else scores > threshold
        kept, refused = (of(replies, stopped, self.validation) for of in (goal.kept, goal.refused))
        return Rival(arm, policy, kept, refused, goal.kept(replies, stopped, replies.asked))


def recommend(rivals: Sequence[Rival], keep: float) -> Rival:
    """The simplest of those that keep enough and refuse about the most.

    Where none keeps enough, the choice is among those that come closest.
    """
    closest = max(rival.kept_in_all for rival in rivals) - (1 - keep) / 2
    allowed = [r for r in rivals if r.keeps(keep)] or [r for r in rivals if r.keeps(closest)]
    most = max(rival.refused for rival in allowed)
    close = [rival for rival in allowed if rival.refused >= most - WORTH_IT]
    return min(close, key=lambda rival: (SIMPLEST_FIRST.index(rival.arm), -rival.kept))
