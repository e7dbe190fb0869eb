"""The replies of one cell, as arrays with a place for each of a task's items."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from harness.analysis.rows import Cell
from harness.analysis.statistics import Floats, Mask
from harness.scoring.outcomes import OUTCOMES, UNDECIDED, UNJUDGED

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class CellReplies:
    """A cell's replies, by item. Where it has several draws, numbers are their means."""

    outcome: NDArray[np.int8]
    """`[draws, items]`: a position in `OUTCOMES`, or -1 where the item was not asked."""
    score: Floats
    confidence: Floats
    gate_score: Floats
    numerators: Floats
    """`[items, metrics]`."""
    denominators: Floats

    @cached_property
    def asked(self) -> Mask:
        return np.asarray((self.outcome >= 0).all(0))

    @cached_property
    def decided(self) -> Mask:
        """Asked, and neither cut off, unjudged nor failed."""
        return np.asarray(self.asked & ~self.by_draw(*UNDECIDED).any(0))

    def by_draw(self, *outcomes: str) -> Mask:
        return np.isin(self.outcome, [OUTCOMES.index(outcome) for outcome in outcomes])

    def are(self, *outcomes: str) -> Mask:
        return np.asarray(self.by_draw(*outcomes).all(0))

    def share(self, *outcomes: str, unjudged: float = np.nan) -> Floats:
        """NaN where undecided, which leaves the item out of any comparison."""
        otherwise = np.where(self.by_draw(UNJUDGED).any(0), unjudged, np.nan)
        return np.where(self.decided, self.by_draw(*outcomes).mean(0), otherwise)


def positions_by_cell(replies: pd.DataFrame) -> dict[Cell, NDArray[np.intp]]:
    number, found = replies.groupby(list(Cell._fields), dropna=False, observed=True).ngroup(), {}
    for at in number.groupby(number).indices.values():
        first = replies.iloc[at[0]].dropna()
        layer = int(first["layer"]) if "layer" in first else None
        alpha = float(first["alpha"]) if "alpha" in first else None
        found[Cell(first["condition"], first["arm"], layer, alpha)] = np.asarray(at)
    return found


def by_cell(
    replies: pd.DataFrame, item: NDArray[np.intp], items: int, terms: Sequence[Floats]
) -> Iterator[tuple[Cell, CellReplies]]:
    """`item` is each reply's place among `items`, and `terms` are each metric's `[2, replies]`."""
    outcome = (
        replies["outcome"].astype("category").cat.set_categories(OUTCOMES).cat.codes.to_numpy()
    )
    draw = replies["draw"].fillna(0).to_numpy(int)
    own = (["score", "confidence"], ["gate_score"] * 2)
    pairs = [*(replies.reindex(columns=names).to_numpy(float).T for names in own), *terms]
    for cell, at in positions_by_cell(replies).items():
        draws, which = np.unique(draw[at], return_inverse=True)
        outcomes = np.full((len(draws), items), -1, np.int8)
        outcomes[which, item[at]] = outcome[at]
        means = np.zeros((items, len(pairs), 2))
        for one in (at[which == index] for index in range(len(draws))):
            means[item[one]] += np.stack([pair.take(one, 1).T for pair in pairs], axis=1)
        means /= len(draws)
        means[(outcomes < 0).any(0)] = np.nan
        (score, confidence), ratio = means[:, 0].T, np.moveaxis(means[:, 2:], -1, 0)
        yield cell, CellReplies(outcomes, score, confidence, means[:, 1, 0], *ratio)
