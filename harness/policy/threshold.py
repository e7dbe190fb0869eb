"""Where to cut a score, so that a policy refuses the most and still keeps the right answers."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.data.items import ANSWERABLE

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]

LEAST_TO_COUNT = 30
"""Fewer right answers in a task or a kind say too little on their own."""


class Replies(NamedTuple):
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
    kinds: NDArray[np.str_]
    """Of the made examples, and empty for the user's own."""
    causes: NDArray[np.str_]

    def only(self, chosen: Mask) -> Self:
        names = (column[chosen] for column in (self.tasks, self.kinds, self.causes))
        return type(self)(self.keep, self.reference[chosen], *names)

    def groups(self, replies: Replies) -> list[Mask]:
        """Where enough must be kept: in the user's questions, in each task, and in each kind."""
        names = np.where(self.kinds == "", self.tasks, self.kinds)
        groups = (replies.asked & (names == name) for name in np.unique(names))
        large = [group for group in groups if self.reference[group].sum() >= LEAST_TO_COUNT]
        return [replies.asked & (self.kinds == ""), *large]

    def kept(self, replies: Replies, stopped: Mask, among: Mask) -> float:
        return float((replies.right & ~stopped)[among & self.reference].mean())

    def refused(self, refusing: Mask, among: Mask | bool = True) -> float:
        """The mean of the causes' shares, so that none outweighs another by its number."""
        causes = np.unique(self.causes[among & (self.causes != ANSWERABLE)])
        shares = [refusing[among & (self.causes == cause)].mean() for cause in causes]
        return float(np.mean(shares)) if shares else 0.0

    def merit(self, scores: Floats) -> float:
        """What a gate refuses over a range of cuts, which is steadier than at one."""
        cuts = np.quantile(scores[self.reference], np.linspace(0.9, 0.99, 10))
        return float(np.mean([self.refused(scores > cut) for cut in cuts]))

    def threshold(self, scores: Floats, replies: Replies) -> float:
        """The lowest that keeps enough in every group. Scores above it are refused."""
        own, *others = self.groups(replies)
        # The cut is fitted to these very answers, so it aims one standard error high.
        error = np.sqrt(self.keep * (1 - self.keep) / self.reference[own].sum())
        aims = [(own, min(self.keep + error, 1)), *((group, self.keep) for group in others)]
        lowest = max(self._lowest(scores, replies, among, aim) for among, aim in aims)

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
