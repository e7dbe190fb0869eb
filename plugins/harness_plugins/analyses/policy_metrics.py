"""What each way of refusing keeps and refuses, on held-out photos."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harness.analysis.arms import CONFIDENCE, POLICY
from harness.analysis.rows import Cell, Estimate
from harness.analysis.statistics import Mask, differences, ratios
from harness.analysis.task import TaskReplies
from harness.report.blocks import Number, Selection
from harness.report.numbers import formatted
from harness.scoring.outcomes import ABSTAINED, CORRECT, OUTCOMES
from harness.store.tuning import Tuning

OWN, MADE, GOLD_NO = "your questions", "made examples", "gold is no"


class PolicyMetrics:
    """Of one task, or of all together. A source is `OWN`, `MADE`, a kind, or a task's name."""

    def __init__(self, task: TaskReplies) -> None:
        self.task, self.model = task, (model := task.model)
        self.tuning = Tuning.read(model.runs[0].folder) if model.command == "tune" else None
        self.policy = next(cell for cell in model.cells if cell.arm == POLICY)
        self.reference = Cell(self.tuning.reference if self.tuning else model.conditions[0])
        self.split = "test" if (model.items["split"] == "test").any() else "all"
        made = self.tuning.made if self.tuning else {}
        kinds = task.items["task"].map(lambda name: made.get(name, name)).to_numpy()
        is_made = task.items["task"].isin(made).to_numpy()
        self.kinds = {kind: kinds == kind for kind in dict.fromkeys(kinds)}
        pooled = {OWN: ~is_made, MADE: is_made, GOLD_NO: ~is_made & (task.yes_no == "no")}
        self.sources = self.kinds | pooled

    def items(self, source: str, to_refuse: bool = False) -> Mask:
        side = self.task.unanswerable if to_refuse else self.task.answerable
        return np.asarray(self.sources[source] & side & self.task.split(self.split))

    @property
    def to_refuse(self) -> list[str]:
        return [source for source in (OWN, MADE) if self.items(source, to_refuse=True).any()]

    @property
    def best_threshold(self) -> Cell | None:
        """The confidence threshold that did best on the photos that chose."""
        found = [c for c in self.tuning.candidates if c.arm == CONFIDENCE] if self.tuning else []
        best = max(found, key=lambda one: (one.keeps_enough, one.refused), default=None)
        return Cell(best.condition, best.arm) if best else None

    def are(self, cell: Cell, *outcomes: str) -> Mask:
        return self.task.cells[cell].are(*outcomes)

    def kept(self, cell: Cell, source: str = OWN) -> Estimate:
        """The share of the reference's right answers that the cell gets right too."""
        chosen = self.items(source) & self.are(self.reference, CORRECT)
        if cell == self.reference and chosen.any():  # It is 1 by definition, with no interval.
            return Estimate(1.0, n=int(chosen.sum()))
        return self._rate(cell, CORRECT, chosen)

    def refused(self, cell: Cell, source: str) -> Estimate:
        return self._rate(cell, ABSTAINED, self.items(source, to_refuse=True))

    def lead(self, other: Cell, source: str, to_refuse: bool = True) -> Estimate:
        """The policy's over another cell: in refusals, or else in right answers."""
        chosen, outcome = self.items(source, to_refuse), ABSTAINED if to_refuse else CORRECT
        ours, theirs = (self.are(cell, outcome)[chosen] for cell in (self.policy, other))
        return differences(self.task.photos[chosen], ours.astype(float) - theirs)[0]

    def say_kept(self, cell: Cell, source: str = OWN, has_unit: bool = True) -> Number:
        kept = formatted(self.kept(cell, source), "percent", has_unit)
        outcomes = {self.reference: (CORRECT,), cell: (CORRECT,)}
        return self._linked(kept, outcomes, source, False) if kept.interval else kept

    def say_refused(self, cell: Cell, source: str, has_unit: bool = True) -> Number:
        refused = formatted(self.refused(cell, source), "percent", has_unit)
        return (
            self._linked(refused, {cell: (ABSTAINED,)}, source, True)
            if refused.interval
            else refused
        )

    def say_lead(self, other: Cell, source: str, to_refuse: bool = True) -> Number:
        lead = formatted(self.lead(other, source, to_refuse), "points", has_unit=True)
        changed = ABSTAINED if to_refuse else CORRECT
        return self._linked(lead, {other: (), self.policy: ()}, source, to_refuse, changed)

    def count(
        self, outcomes: Mapping[Cell, tuple[str, ...]], source: str = OWN, to_refuse: bool = False
    ) -> Number:
        masks = (self.are(cell, *wanted) for cell, wanted in outcomes.items())
        count = int(np.all([self.items(source, to_refuse), *masks], axis=0).sum())
        number = Number(f"{count:,}", value=count)
        return self._linked(number, outcomes, source, to_refuse) if count else number

    def lost_and_won(self, cell: Cell, source: str = OWN) -> tuple[Number, Number]:
        """How many right answers only the reference has, and how many only the cell."""
        if cell == self.reference:
            return Number("0", value=0), Number("0", value=0)
        before, after = (self.other_than(one, CORRECT) for one in (self.reference, cell))
        return (
            self.count({self.reference: (CORRECT,), cell: after}, source),
            self.count({self.reference: before, cell: (CORRECT,)}, source),
        )

    def other_than(self, cell: Cell, *outcomes: str) -> tuple[str, ...]:
        return tuple(one for one in OUTCOMES if one not in outcomes and self.are(cell, one).any())

    def _rate(self, cell: Cell, outcome: str, chosen: Mask) -> Estimate:
        chosen = chosen & self.task.cells[cell].asked
        return ratios(self.task.photos[chosen], self.are(cell, outcome)[chosen])[0]

    def _linked(
        self,
        number: Number,
        outcomes: Mapping[Cell, tuple[str, ...]],
        source: str,
        to_refuse: bool,
        changed: str = "",
    ) -> Number:
        where = self.model.name, None, (*outcomes.items(),), self.split, group(source, to_refuse)
        return replace(number, replies=Selection(*where, changed=changed))


def group(source: str, to_refuse: bool) -> str:
    return f"{source}, {'unanswerable' if to_refuse else 'answerable'}"
