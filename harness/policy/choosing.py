"""Builds the candidate policies from the stored replies on the photos that are not held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from harness.data.items import ANSWERABLE, SPOILT
from harness.data.sample import FIT, TEST, VALIDATION, Entry
from harness.errors import InputError
from harness.plugin import Condition, Gate, Intervention
from harness.policy import gating, steering
from harness.policy.candidates import Candidate
from harness.policy.evaluation import confidence_of, stored_states
from harness.policy.gating import Gating, States, Trial
from harness.policy.policy import FittedGate, Policy
from harness.policy.threshold import Goal, Mask, Replies
from harness.policy.tuning_data import TuningData
from harness.requests import Steer, Variant
from harness.run.protocol import Context
from harness.scoring.outcomes import ABSTAINED, CORRECT

LEAST_RIGHT = 20


class Chooser:
    """It holds no test entry, so nothing that it chooses can depend on one."""

    def __init__(self, context: Context, data: TuningData, keep: float) -> None:
        self.context, self.keep = context, keep
        self.entries = [entry for entry in context.sample.entries if entry.split != TEST]
        self.causes = np.array([data.cause(entry) for entry in self.entries])
        self.photos = np.array([entry.photo for entry in self.entries])
        self.folds = np.array([data.folds[entry.photo] for entry in self.entries])
        self.is_validation = np.array([entry.split == VALIDATION for entry in self.entries])
        self.depth: int = context.manifest.model.get("layers", 0) if context.engine else 0

    def steers(self, condition: Condition, intervention: Intervention) -> list[Steer]:
        """The ways to steer a prompt that the fit photos suggest."""
        if not self.context.engine:
            return []
        used = (self.causes == ANSWERABLE) & ~self.is_validation
        entries = [self.entries[at] for at in np.flatnonzero(used)]
        replies = {c: self._replies(Variant(c), [FIT]) for c in self.context.conditions}
        reference = max(replies, key=lambda condition: replies[condition].right.sum())
        own, other = (self._states(one, entries) for one in (condition, reference))
        abstained = replies[condition].abstained[used]
        return steering.candidates(own, other, abstained, self.depth, intervention)

    @cached_property
    def reference(self) -> Condition:
        """The prompt with the most right answers."""
        return max(self.context.conditions, key=lambda c: self._replies(Variant(c)).right.sum())

    @cached_property
    def goal(self) -> Goal:
        right = self._replies(Variant(self.reference)).right
        if right.sum() < LEAST_RIGHT or not right[self.is_validation].any():
            raise InputError(
                f"Too few right answers to keep: {self.reference.name} gives {right.sum()} on the "
                f"{(self.causes == ANSWERABLE).sum():,} questions that choose, and a threshold "
                f"needs at least {LEAST_RIGHT}. Add questions, or check the gold with "
                "`harness evaluate`."
            )
        return Goal(self.keep, right, np.array([entry.task for entry in self.entries]), self.causes)

    def candidates(
        self, policy: Policy, gates: Sequence[Gate], steers: Sequence[Steer]
    ) -> Iterator[Candidate]:
        """The prompt alone, and with a confidence threshold, a gate, steering, and both."""
        replies = self._replies(Variant(policy.condition))
        yield self._scored(policy, replies)
        if not np.isnan(replies.confidence).any() and replies.right.any():
            cut = self.goal.threshold(-replies.confidence, replies)
            yield self._scored(
                replace(policy, min_confidence=-cut), replies, -replies.confidence > cut
            )
        if not self.context.engine:
            return

        folds = self._gating(self._states(policy.condition, self.entries), self.causes != "")
        trials = [folds.try_out(gate, at) for gate in gates for at in gating.windows(self.depth)]
        yield self._gated(policy, replies, folds, trials)

        steered = {steer: self._replies(Variant(policy.condition, steer=steer)) for steer in steers}
        best = max(steers, key=lambda steer: steered[steer].right.sum(), default=None)
        if best and steered[best].right.sum() > replies.right[self.is_validation].sum():
            yield self._scored(policy := replace(policy, steer=best), steered[best])
            # Below the steering, the states are as they were fitted on.
            if below := [trial for trial in trials if trial.layers[-1] < min(best.layers)]:
                yield self._gated(policy, steered[best], folds, below)

    def blind(self, policy: Policy, gate: FittedGate, states: States) -> FittedGate:
        """The policy's gate fitted again, on states that saw no photo."""
        # There a spoilt question is the same as its answerable twin, and would only be noise.
        has_others = not np.isin(self.causes, [ANSWERABLE, SPOILT]).all()
        folds = self._gating(states, (self.causes != SPOILT) | (not has_others))
        replies = self._replies(Variant(policy.condition, steer=policy.steer))
        return folds.finish(folds.try_out(gate.gate, gate.layers), replies)

    def _gating(self, states: States, usable: Mask) -> Gating:
        return Gating(states, self.goal, self.photos, self.folds, usable)

    def _gated(
        self, policy: Policy, replies: Replies, folds: Gating, trials: Sequence[Trial]
    ) -> Candidate:
        gate = folds.finish(trial := folds.best(trials), replies)
        return self._scored(replace(policy, gate=gate), replies, trial.scores > gate.threshold)

    def _scored(self, policy: Policy, replies: Replies, stopped: Mask | None = None) -> Candidate:
        goal, stopped = self.goal, np.zeros_like(replies.asked) if stopped is None else stopped
        kept, refused = (
            of(replies, stopped, self.is_validation) for of in (goal.kept, goal.refused)
        )
        return Candidate(policy, kept, refused, goal.kept(replies, stopped, replies.asked))

    def _states(self, condition: Condition, entries: Sequence[Entry]) -> States:
        plain = [*map(Variant, self.context.conditions)]
        return partial(stored_states, self.context.runner, plain, Variant(condition), entries)

    def _replies(self, variant: Variant, splits: Sequence[str] = (FIT, VALIDATION)) -> Replies:
        splits = [VALIDATION] if variant.steer else splits  # The fit photos came before any steer.
        asked = np.array([entry.split in splits for entry in self.entries])
        judged = self.context.judged([e for e in self.entries if e.split in splits], variant)
        judged = judged.assign(confidence=confidence_of(judged))
        judged = judged.set_axis(np.flatnonzero(asked)).reindex(range(len(asked)))
        right, abstained = (judged["outcome"].eq(one).to_numpy() for one in (CORRECT, ABSTAINED))
        return Replies(asked, right, abstained, judged["confidence"].to_numpy(float))
