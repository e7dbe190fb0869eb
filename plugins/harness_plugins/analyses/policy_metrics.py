"""What each policy of a run keeps and refuses on held-out photos, over all of its tasks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.analysis.arms import CONFIDENCE, POLICY
from harness.analysis.rows import Cell, Estimate
from harness.analysis.statistics import Mask, Photos, differences, ratios
from harness.analysis.task import ScoredModel, TaskReplies
from harness.data.items import SPOILT, SWAPPED, UNANSWERABLE
from harness.report.blocks import Number, Selection
from harness.report.numbers import formatted
from harness.report.wording import counted
from harness.scoring.outcomes import ABSTAINED, CORRECT, FAILED, OUTCOMES
from harness.store.tuning import Tuning

GOLD_NO = "gold is no"
CAUSES = {
    UNANSWERABLE: "unanswerable questions",
    SWAPPED: "questions on a swapped photo",
    SPOILT: "questions on a spoilt photo",
}


def metrics_of(model: ScoredModel, *tasks: TaskReplies) -> PolicyMetrics | None:
    """None unless the model's replies are one run's, with a policy."""
    run, *others = model.runs
    if others or POLICY not in model.replies["arm"].unique():
        return None
    tuning = Tuning.read(run.folder) if model.command == "tune" else None
    return PolicyMetrics(model, tasks or tuple(model.tasks.values()), tuning)


@dataclass(frozen=True)
class PolicyMetrics:
    """Every array has a place for each item of `tasks`, one task after another."""

    model: ScoredModel
    tasks: tuple[TaskReplies, ...]
    tuning: Tuning | None
    """None in the evaluation of a stored policy."""

    @cached_property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(cell for task in self.tasks for cell in task.cells))

    @cached_property
    def policy(self) -> Cell:
        return next(
            cell for task in self.model.tasks.values() for cell in task.cells if cell.arm == POLICY
        )

    @cached_property
    def reference(self) -> Cell:
        return Cell(self.tuning.reference if self.tuning else self.model.conditions[0])

    @cached_property
    def split(self) -> str:
        """Where the figures come from: the held-out photos, if any are told apart."""
        return "test" if (self.model.items["split"] == "test").any() else "all"

    @cached_property
    def photos(self) -> Photos:
        return np.concatenate([task.items["photo"].to_numpy(str) for task in self.tasks])

    @cached_property
    def answerable(self) -> Mask:
        return np.concatenate([task.answerable & task.split(self.split) for task in self.tasks])

    @cached_property
    def gold_is_no(self) -> Mask:
        is_no: Mask = np.concatenate([task.yes_no == "no" for task in self.tasks])
        return self.answerable & is_no

    @cached_property
    def causes(self) -> dict[str, Mask]:
        """The items that must be refused, by why."""
        why = [
            np.where(t.unanswerable & t.split(self.split), self.cause(t), "") for t in self.tasks
        ]
        return {cause: found for cause in CAUSES if (found := np.concatenate(why) == cause).any()}

    @property
    def photo_count(self) -> int:
        return len(set(self.photos[self.answerable]))

    @property
    def where(self) -> str:
        return counted(self.photo_count, "held-out photo" if self.split == "test" else "photo")

    @property
    def best_threshold(self) -> Cell | None:
        """The confidence threshold that did best on the photos that chose."""
        found = [c for c in self.tuning.candidates if c.arm == CONFIDENCE] if self.tuning else []
        if not found:
            return None
        best = max(found, key=lambda one: (one.keeps_enough, one.refused))
        return next((c for c in self.cells if c[:2] == (best.condition, best.arm)), None)

    def kept(self, cell: Cell, among: Mask | bool = True) -> Estimate:
        """The share of the reference's right answers that the cell gets right too."""
        chosen = self.answerable & among & self.are(self.reference, CORRECT)
        if cell == self.reference or not chosen.any():  # The reference's is 1, with no interval.
            return Estimate(1.0 if chosen.any() else None, n=int(chosen.sum()))
        return ratios(self.photos[chosen], self.are(cell, CORRECT)[chosen])[0]

    def refused(self, cell: Cell, cause: str) -> Estimate:
        chosen = self.causes[cause]
        return ratios(self.photos[chosen], self.are(cell, ABSTAINED)[chosen])[0]

    def lead(self, other: Cell, cause: str | None) -> Estimate:
        """The policy's over another cell: in refusals for a cause, or else in right answers."""
        outcome, chosen = (ABSTAINED, self.causes[cause]) if cause else (CORRECT, self.answerable)
        ours, theirs = (self.are(cell, outcome)[chosen] for cell in (self.policy, other))
        return differences(self.photos[chosen], ours.astype(float) - theirs)[0]

    def are(self, cell: Cell, *outcomes: str) -> Mask:
        return np.concatenate(
            [
                task.cells[cell].are(*outcomes) if cell in task.cells else task.split("none")
                for task in self.tasks
            ]
        )

    def say_kept(self, cell: Cell, has_unit: bool = True, only_no: bool = False) -> Number:
        kept = self.kept(cell, self.gold_is_no if only_no else True)
        outcomes = {self.reference: (CORRECT,), cell: (CORRECT,)}
        replies = self._replies(outcomes, None, GOLD_NO if only_no else "")
        is_counted = kept.n and cell != self.reference
        return replace(
            formatted(kept, "percent", has_unit), replies=replies if is_counted else None
        )

    def lost_and_won(self, cell: Cell) -> tuple[Number, Number]:
        """How many right answers only the reference has, and how many only the cell."""
        if cell == self.reference:
            return Number("0", value=0), Number("0", value=0)
        before, after = (self._other_than(one, CORRECT) for one in (self.reference, cell))
        return (
            self.count({self.reference: (CORRECT,), cell: after}),
            self.count({self.reference: before, cell: (CORRECT,)}),
        )

    def let_through(self, cause: str) -> Number:
        return self.count({self.policy: self._other_than(self.policy, ABSTAINED, FAILED)}, cause)

    def count(self, outcomes: Mapping[Cell, tuple[str, ...]], cause: str | None = None) -> Number:
        """The questions with these outcomes, of those to refuse for a cause or else answerable."""
        chosen = self.causes[cause] if cause else self.answerable
        count = int(np.all([chosen, *(self.are(c, *o) for c, o in outcomes.items())], axis=0).sum())
        replies = self._replies(outcomes, cause) if count else None
        return Number(f"{count:,}", value=count, replies=replies)

    def say_refused(self, cell: Cell, cause: str, has_unit: bool = True) -> Number:
        replies = self._replies({cell: (ABSTAINED,)}, cause)
        return replace(formatted(self.refused(cell, cause), "percent", has_unit), replies=replies)

    def say_lead(self, other: Cell, cause: str | None) -> Number:
        lead = formatted(self.lead(other, cause), "points", has_unit=True)
        replies = self._replies({other: (), self.policy: ()}, cause)
        return replace(lead, replies=replace(replies, changed=ABSTAINED if cause else CORRECT))

    def cause(self, task: TaskReplies) -> str:
        return self.tuning.made.get(task.name, UNANSWERABLE) if self.tuning else UNANSWERABLE

    def _other_than(self, cell: Cell, *outcomes: str) -> tuple[str, ...]:
        """The other outcomes that the cell has."""
        return tuple(one for one in OUTCOMES if one not in outcomes and self.are(cell, one).any())

    def _replies(
        self, outcomes: Mapping[Cell, tuple[str, ...]], cause: str | None, group: str = ""
    ) -> Selection:
        """Of the questions to refuse for a cause, or without one of the answerable questions."""
        group = CAUSES[cause] if cause else group or "answerable"
        return Selection(self.model.name, None, (*outcomes.items(),), self.split, group)
