"""Builds the rival policies from the stored replies on the photos that are not held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from harness.errors import InputError
from harness.plugin import Condition
from harness.plugin.gates import ANSWERABLE, SPOILT
from harness.policy import gating, steering
from harness.policy.applying import Recorder, confidence_of
from harness.policy.examples import FIT, TEST, VALIDATION
from harness.policy.gating import Gating, States
from harness.policy.policy import FittedGate, Policy
from harness.policy.protocol import TuneProtocol
from harness.policy.rivals import Contest, Rival
from harness.policy.target import target_of
from harness.policy.threshold import Goal, Replies
from harness.requests import Steer, Variant
from harness.run.asking import Asked
from harness.run.protocol import Context
from harness.scoring.outcomes import ABSTAINED, CORRECT

LEAST_RIGHT = 20


class Chooser:
    """It holds no test entry, so nothing that it chooses can depend on one."""

    def __init__(self, protocol: TuneProtocol, context: Context) -> None:
        self.protocol, self.context, material = protocol, context, protocol.material
        self.entries = [entry for entry in context.sample.entries if entry.split != TEST]
        self.causes = np.array([material.cause(entry) for entry in self.entries])
        self.photos = np.array([entry.photo for entry in self.entries])
        self.folds = np.array([material.folds[entry.photo] for entry in self.entries])
        self.is_validation = np.array([entry.split == VALIDATION for entry in self.entries])

        self.target = target_of(context.runner.model, context.manifest.model)
        self.recorder: Recorder | None = None
        """None for a served model, whose states cannot be read."""
        if self.target.fingerprint:
            self.depth: int = context.manifest.model["layers"]
            layers = range(gating.windows(self.depth)[0][0], steering.layers(self.depth)[-1] + 1)
            self.recorder = Recorder(context.runner, [*map(Variant, context.conditions)], layers)

    def steers(self) -> dict[Condition, list[Steer]]:
        """For each candidate, the ways to steer it that the fit photos suggest."""
        if not (recorder := self.recorder):
            return {condition: [] for condition in self.protocol.candidates}
        used = (self.causes == ANSWERABLE) & ~self.is_validation
        entries = [self.entries[at] for at in np.flatnonzero(used)]
        replies = {c: self._replies(Variant(c), [FIT]) for c in self.context.conditions}
        reference = max(replies, key=lambda condition: replies[condition].right.sum())
        return {
            condition: steering.candidates(
                partial(recorder.states, entries, Variant(condition)),
                partial(recorder.states, entries, Variant(reference)),
                replies[condition].abstained[used],
                self.depth,
                self.protocol.intervention,
            )
            for condition in self.protocol.candidates
        }

    def goal(self) -> tuple[Condition, Goal]:
        """The prompt with the most right answers, and the aim of keeping those."""
        rights = {c: self._replies(Variant(c)).right for c in self.context.conditions}
        reference = max(rights, key=lambda condition: rights[condition].sum())
        right = rights[reference]
        if right.sum() < LEAST_RIGHT or not right[self.is_validation].any():
            raise InputError(
                f"Too few right answers to keep: {reference.name} gives {right.sum()} on the "
                f"{(self.causes == ANSWERABLE).sum():,} questions that choose, and a threshold "
                f"needs at least {LEAST_RIGHT}. Add questions, or check the gold with "
                "`harness evaluate`."
            )
        tasks = np.array([entry.task for entry in self.entries])
        return reference, Goal(self.protocol.options.keep, right, tasks, self.causes)

    def rivals(self, condition: Condition, steers: Sequence[Steer], goal: Goal) -> Iterator[Rival]:
        policy, replies = self._prompt_alone(condition), self._replies(Variant(condition))
        contest = Contest(goal, self.is_validation)
        yield from contest.plain(policy, replies)
        if not self.recorder:
            return

        states = partial(self.recorder.states, self.entries, Variant(condition))
        gates = Gating(states, goal, self.photos, self.folds, np.ones(len(self.entries), bool))
        windows = gating.windows(self.depth)
        trials = [gates.try_out(gate, layers) for gate in self.protocol.gates for layers in windows]
        yield from contest.gated(policy, replies, gates, trials)

        steered = {steer: self._replies(Variant(condition, steer=steer)) for steer in steers}
        best = max(steers, key=lambda steer: steered[steer].right.sum(), default=None)
        if best and steered[best].right.sum() > replies.right[self.is_validation].sum():
            policy = replace(policy, steer=best)
            yield contest.steered(policy, steered[best])
            yield from contest.gated(policy, steered[best], gates, trials)

    def blind(self, policy: Policy, gate: FittedGate, states: States, goal: Goal) -> FittedGate:
        """The policy's gate fitted again, on states that saw no photo."""
        # There a spoilt question is the same as its answerable twin, and would only be noise.
        gates = Gating(states, goal, self.photos, self.folds, self.causes != SPOILT)
        replies = self._replies(Variant(policy.condition, steer=policy.steer))
        return gates.finish(gates.try_out(gate.gate, gate.layers), replies)

    def _prompt_alone(self, condition: Condition) -> Policy:
        options, made = self.protocol.options, self.protocol.material.made
        photos = {entry.content for entry in self.entries if entry.task not in made}
        return Policy(
            self.target,
            condition,
            options.placement,
            options.refusal,
            options.max_new_tokens,
            tuned_on=tuple(sorted(photos)),
        )

    def _replies(self, variant: Variant, splits: Sequence[str] = (FIT, VALIDATION)) -> Replies:
        splits = [VALIDATION] if variant.steer else splits  # The fit photos came before any steer.
        asked = np.array([entry.split in splits for entry in self.entries])
        entries = [entry for entry in self.entries if entry.split in splits]
        judged = self.context.judged(self.context.runner.replies([Asked(entries, [variant])]))
        judged = judged.assign(confidence=confidence_of(judged))
        judged = judged.set_axis(np.flatnonzero(asked)).reindex(range(len(asked)))
        right, abstained = (judged["outcome"].eq(one).to_numpy() for one in (CORRECT, ABSTAINED))
        return Replies(asked, right, abstained, judged["confidence"].to_numpy(float))
