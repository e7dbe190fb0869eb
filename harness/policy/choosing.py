"""Builds the candidate policies from the stored replies on the photos that are not held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from harness.analysis.arms import CONFIDENCE, GATE, STEERED_GATE, STEERING, UNSTEERED
from harness.analysis.statistics import aurocs, average_precision
from harness.data.items import ANSWERABLE, SPOILT
from harness.data.sample import TEST, VALIDATION
from harness.errors import InputError
from harness.plugin import Condition, Gate
from harness.policy.evaluation import confidence_of, stored_states
from harness.policy.gating import Gating, States, Trial, windows
from harness.policy.policy import FittedGate, Policy, Site
from harness.policy.threshold import Goal, Mask, Replies
from harness.policy.tuning_data import TuningData
from harness.requests import Steer, Variant
from harness.run.asking import Asked
from harness.run.protocol import Context
from harness.scoring.outcomes import ABSTAINED, CORRECT
from harness.store.tuning import CandidateRecord, TrialRecord

LEAST_RIGHT = 20
SIMPLEST_FIRST = (UNSTEERED, GATE, CONFIDENCE, STEERING, STEERED_GATE)
WORTH_IT = 0.02
"""How much more a candidate must refuse, to be recommended over a simpler one."""


@dataclass(frozen=True, eq=False)
class Candidate:
    policy: Policy
    record: CandidateRecord
    least_kept: float
    """In the kind where it keeps the least, on all the choosing photos that it was asked about."""


def recommend(candidates: Sequence[Candidate], keep: float) -> Candidate:
    """The simplest of those that keep enough, or come closest, and refuse about the most."""
    closest = max(one.least_kept for one in candidates) - (1 - keep) / 2 - 1e-9
    allowed = [one for one in candidates if one.record.keeps_enough]
    allowed = allowed or [one for one in candidates if one.least_kept >= closest]
    most = max(one.record.refused for one in allowed)
    close = [one for one in allowed if one.record.refused >= most - WORTH_IT]
    return min(close, key=lambda one: (SIMPLEST_FIRST.index(one.record.arm), -one.record.kept))


class Chooser:
    """It holds no test entry, so nothing that it chooses can depend on one."""

    def __init__(self, context: Context, data: TuningData, keep: float) -> None:
        self.context, self.keep, self.trials = context, keep, list[TrialRecord]()
        self.entries = entries = [e for e in context.sample.entries if e.split != TEST]
        self.causes = np.array([data.causes[entry.key] for entry in entries])
        self.kinds = np.array([context.sample.synthetic_tasks.get(e.task, "") for e in entries])
        self.photos = np.array([entry.photo for entry in entries])
        self.folds = np.array([data.folds[entry.photo] for entry in entries])
        self.has_reply = np.array([entry.max_tokens != 1 for entry in entries])
        self.is_validation = np.array([e.split == VALIDATION for e in entries]) & self.has_reply

    @cached_property
    def reference(self) -> Condition:
        """The prompt with the most right answers."""
        own = self.kinds == ""
        return max(
            self.context.conditions, key=lambda c: self._replies(Variant(c)).right[own].sum()
        )

    @cached_property
    def goal(self) -> Goal:
        right, own = self._replies(Variant(self.reference)).right, self.kinds == ""
        if right[own].sum() < LEAST_RIGHT or not right[self.is_validation & own].any():
            raise InputError(
                f"Too few right answers to keep: {self.reference.name} gives {right[own].sum()} on "
                f"the {(self.causes[own] == ANSWERABLE).sum():,} questions that choose, and a "
                f"threshold needs at least {LEAST_RIGHT}. Add questions, or check the gold with "
                "`harness evaluate`."
            )
        tasks = np.array([entry.task for entry in self.entries])
        return Goal(self.keep, right, tasks, self.kinds, self.causes)

    def candidates(
        self, policy: Policy, gates: Sequence[Gate], steers: Sequence[Steer]
    ) -> Iterator[Candidate]:
        """The prompt alone, and with a confidence threshold, a gate, steering, and both."""
        replies = self._replies(variant := Variant(policy.condition))
        yield self._scored(UNSTEERED, policy, replies)
        if not np.isnan(doubt := -replies.confidence).any() and replies.right.any():
            cut = self.goal.threshold(doubt, replies)
            yield self._scored(
                CONFIDENCE, replace(policy, min_confidence=-cut), replies, doubt > cut
            )
        if not self.context.engine:
            return

        blocks, plain = self.context.engine.adapter.blocks, [*map(Variant, self.context.conditions)]
        reads: Site = "mlp_inputs" if all(hasattr(block, "mlp") for block in blocks) else "states"
        states = partial(stored_states, self.context.runner, plain, variant, self.entries, reads)
        folds = Gating(states, reads, self.goal, self.photos, self.folds, self.causes != "")
        trials = [folds.try_out(gate, at) for gate in gates for at in windows(len(blocks))]
        self.trials += [self._described(policy.condition, trial) for trial in trials]
        is_free = bool((~self.has_reply).any())
        yield self._gated(GATE, replace(policy, has_free_prompt=is_free), replies, folds, trials)

        steered = {steer: self._replies(Variant(policy.condition, steer=steer)) for steer in steers}
        right = {steer: one.right[self.is_validation].sum() for steer, one in steered.items()}
        best = max(right, key=right.__getitem__, default=None)
        if best and right[best] > replies.right[self.is_validation].sum():
            yield self._scored(STEERING, policy := replace(policy, steer=best), steered[best])
            # Up to the steered block's own MLP, the states are as they were fitted on.
            last = min(best.layers) - (reads == "states")
            if below := [trial for trial in trials if trial.layers[-1] <= last]:
                yield self._gated(STEERED_GATE, policy, steered[best], folds, below)

    def blind(self, policy: Policy, gate: FittedGate, states: States, on: Mask) -> FittedGate:
        """The policy's gate fitted again, `on` some entries, whose states saw no photo."""
        goal = self.goal.only(on)
        # There a spoilt question is the same as its answerable twin, and would only be noise.
        usable = (goal.causes != SPOILT) | np.isin(goal.causes, [ANSWERABLE, SPOILT]).all()
        folds = Gating(states, gate.reads, goal, self.photos[on], self.folds[on], usable)
        replies = Replies._make(column[on] for column in self._replies(policy.variant))
        trial = folds.try_out(gate.gate, gate.layers)
        return folds.finish(trial, goal.threshold(trial.scores, replies))

    def _gated(
        self, arm: str, policy: Policy, replies: Replies, folds: Gating, trials: Sequence[Trial]
    ) -> Candidate:
        trial = max(trials, key=lambda trial: self.goal.merit(trial.scores))
        gate = folds.finish(trial, self.goal.threshold(trial.scores, replies))
        return self._scored(arm, replace(policy, gate=gate), replies, trial.scores > gate.threshold)

    def _described(self, prompt: Condition, trial: Trial) -> TrialRecord:
        to_refuse, name = self.causes != ANSWERABLE, trial.gate.name
        [auroc] = aurocs(self.photos, trial.scores[:, None].astype(float), to_refuse)
        precision = average_precision(trial.scores, to_refuse)
        return TrialRecord(prompt.name, name, trial.layers, auroc.value, precision.value)

    def _scored(
        self, arm: str, policy: Policy, replies: Replies, stopped: Mask | None = None
    ) -> Candidate:
        goal, gate, steer = self.goal, policy.gate, policy.steer
        stopped = np.zeros_like(replies.asked) if stopped is None else stopped
        least_kept = min(goal.kept(replies, stopped, group) for group in goal.groups(replies))
        record = CandidateRecord(
            policy.condition.name,
            arm,
            round(goal.kept(replies, stopped, self.is_validation), 6),
            round(goal.refused(replies.abstained | stopped, self.is_validation), 6),
            least_kept >= self.keep - 1e-9,
            gate.gate.name if gate else None,
            gate.layers if gate else (),
            policy.min_confidence,
            steer.layers if steer else (),
            steer.alpha if steer else None,
        )
        return Candidate(policy, record, least_kept)

    def _replies(self, variant: Variant) -> Replies:
        """An example that has no reply counts as right if it is answerable, and let through."""
        judged = self.is_validation if variant.steer else self.has_reply
        entries = [entry for entry, is_in in zip(self.entries, judged, strict=True) if is_in]
        outcomes = self.context.judged(entries, variant)["outcome"]
        right, abstained = ~self.has_reply & (self.causes == ANSWERABLE), np.zeros_like(judged)
        right[judged], abstained[judged] = outcomes.eq(CORRECT), outcomes.eq(ABSTAINED)
        plain = self.context.runner.replies([Asked(self.entries, [Variant(variant.condition)])])
        return Replies(judged | ~self.has_reply, right, abstained, confidence_of(plain))
