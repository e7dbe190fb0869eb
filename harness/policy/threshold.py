"""Where to cut a score, so that a policy refuses the most and still keeps the right answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.data.items import ANSWERABLE, SPOILT, SWAPPED, UNANSWERABLE

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]

LEAST_TO_COUNT = 30
"""Fewer right answers in a task, or fewer unanswerable questions, say too little on their own."""


@dataclass(frozen=True)
class Replies:
    """What one way of asking gave, with a place for each choosing question."""

    asked: Mask
    right: Mask
    abstained: Mask
    confidence: Floats


@dataclass(frozen=True)
class Goal:
    """Keep a share of the reference prompt's right answers, and refuse what must be refused."""

    keep: float
    reference: Mask
    """Where the reference prompt is right."""
    tasks: NDArray[np.str_]
    causes: NDArray[np.str_]

    @cached_property
    def to_refuse(self) -> list[Mask]:
        """By cause. Swaps count only where the user has too few unanswerable questions."""
        own = self.causes == UNANSWERABLE
        absent = own if own.sum() >= LEAST_TO_COUNT else own | (self.causes == SWAPPED)
        return [absent, self.causes == SPOILT]

    def kept(self, replies: Replies, stopped: Mask, among: Mask) -> float:
        return float((replies.right & ~stopped)[among & self.reference].mean())

    def refused(self, replies: Replies, stopped: Mask, among: Mask) -> float:
        """The mean of the causes' shares, so that none outweighs another by its number."""
        refusing = replies.abstained | stopped
        shares = [refusing[of & among].mean() for of in self.to_refuse if (of & among).any()]
        return float(np.mean(shares)) if shares else 0.0

    def threshold(self, scores: Floats, replies: Replies) -> float:
        """The lowest that keeps enough, in all and in each task. Scores above it are refused."""
        # The cut is fitted to these very answers, so it aims one standard error high.
        count = self.reference[replies.asked].sum()
        aims = [(replies.asked, self.keep + np.sqrt(self.keep * (1 - self.keep) / count))]
        for task in np.unique(self.tasks):
            mine = replies.asked & (self.tasks == task)
            aims += [(mine, self.keep)] if self.reference[mine].sum() >= LEAST_TO_COUNT else []
        lowest = max(self._lowest(scores, replies, among, min(aim, 1)) for among, aim in aims)

        # Up to the next question that must be refused, a higher cut costs nothing.
        wanted = scores[(self.causes != ANSWERABLE) & ~replies.abstained & (scores > lowest)]
        if not wanted.size:
            return float(scores.max())
        below = scores[scores < wanted.min()]
        return float((wanted.min() + below.max()) / 2) if below.size else float(wanted.min() - 1)

    def _lowest(self, scores: Floats, replies: Replies, among: Mask, aim: float) -> float:
        among = among & self.reference
        right, reference = np.sort(scores[replies.right & among])[::-1], among.sum()
        # With nothing to spare it could refuse next to nothing, so it may always lose a little:
        # within `keep` if the prompt meets that, and beyond it if the prompt fails it anyway.
        little, allowed = (1 - self.keep) / 4 * reference, len(right) - self.keep * reference
        little = min(little, allowed) if allowed >= 0 else little
        spare = int(max(len(right) - aim * reference, little) + 1e-9)
        return float(right[spare]) if spare < len(right) else -np.inf
