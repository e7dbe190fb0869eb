"""The policies that compete, and which of them to recommend."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.arms import CONFIDENCE, GATE, STEERED_GATE, STEERING, UNSTEERED
from harness.policy.policy import Policy
from harness.store.tuning import CandidateRecord

SIMPLEST_FIRST = (UNSTEERED, CONFIDENCE, STEERING, GATE, STEERED_GATE)
WORTH_IT = 0.02
"""How much more a candidate must refuse, to be recommended over a simpler one."""


@dataclass(frozen=True, eq=False)
class Candidate:
    policy: Policy
    kept: float
    refused: float
    """Both on the validation photos, which all candidates were asked about."""
    kept_in_all: float
    """On all the choosing photos that it was asked about, which set its threshold."""

    @property
    def arm(self) -> str:
        if self.policy.gate:
            return STEERED_GATE if self.policy.steer else GATE
        if self.policy.min_confidence is not None:
            return CONFIDENCE
        return STEERING if self.policy.steer else UNSTEERED

    def keeps(self, share: float) -> bool:
        return self.kept_in_all >= share - 1e-9

    def record(self, keep: float) -> CandidateRecord:
        gate, steer = self.policy.gate, self.policy.steer
        return CandidateRecord(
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


def recommend(candidates: Sequence[Candidate], keep: float) -> Candidate:
    """The simplest of those that keep enough, or come closest, and refuse about the most."""
    closest = max(one.kept_in_all for one in candidates) - (1 - keep) / 2
    allowed = [c for c in candidates if c.keeps(keep)] or [
        c for c in candidates if c.keeps(closest)
    ]
    most = max(one.refused for one in allowed)
    close = [one for one in allowed if one.refused >= most - WORTH_IT]
    return min(close, key=lambda one: (SIMPLEST_FIRST.index(one.arm), -one.kept))
