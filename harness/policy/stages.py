"""A tuning's stages: fit photos, validation photos, the choice, and only then the test photos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from harness.data.sample import Entry
from harness.errors import InputError
from harness.plugin import Condition
from harness.plugin.analyses import UNSTEERED
from harness.plugin.gates import ANSWERABLE, SPOILT
from harness.policy import file, gating, steering
from harness.policy.applying import Recorder, replies_of
from harness.policy.examples import FIT, TEST, VALIDATION
from harness.policy.gating import Gating
from harness.policy.policy import Policy
from harness.policy.rivals import Contest, Rival, recommend
from harness.policy.target import target_of
from harness.policy.threshold import Goal, Replies
from harness.requests import GREY, Steer, Variant
from harness.run.asking import Asked
from harness.run.protocol import Context, Products
from harness.run.units import Load
from harness.scoring.outcomes import ABSTAINED, CORRECT
from harness.store.tuning import BLIND_GATE, POLICY, TUNING, Tuning

if TYPE_CHECKING:
    from harness.policy.protocol import TuneProtocol

LEAST_RIGHT = 20


class Stages:
    def __init__(self, protocol: "TuneProtocol", context: Context) -> None:
        self.protocol, self.context, self.runner = protocol, context, context.runner
        self.material, entries = protocol.material, context.sample.entries
        self.split = {s: [e for e in entries if e.split == s] for s in (FIT, VALIDATION, TEST)}
        self.choosing = [*self.split[FIT], *self.split[VALIDATION]]
        self.causes = np.array([self.material.cause(entry) for entry in self.choosing])
        self.is_validation = np.array([entry.split == VALIDATION for entry in self.choosing])

        self.target = target_of(self.runner.model, context.manifest.model)
        self.plain = [Variant(condition) for condition in context.conditions]
        self.depth = context.manifest.model["layers"] if self.target.fingerprint else 0
        self.recorder = None
        if self.depth:
            first, last = gating.windows(self.depth)[0][0], steering.layers(self.depth)[-1]
            self.recorder = Recorder(self.runner, self.plain, range(first, last + 1))
        load = Load(views=1, prompts=len(self.plain), replies=3 * len(self.plain))
        self.units = {name: self.runner.plan(part, load) for name, part in self.split.items()}

    def run(self) -> Products:
        self._visit(FIT, [])
        steers = self._steers()
        tried = [Variant(c, steer=steer) for c, some in steers.items() for steer in some]
        self._visit(VALIDATION, tried)

        reference, goal = self._goal()
        contest = Contest(goal, self.is_validation)
        rivals = [rival for c, some in steers.items() for rival in self._rivals(c, some, contest)]
        best = recommend(rivals, goal.keep)

        self._visit(TEST, [Variant(r.policy.condition, steer=r.policy.steer) for r in rivals])
        tables = [self.runner.replies([Asked(self.context.sample.entries, self.plain)])]
        tables += [self._tested(r.policy, r.arm) for r in rivals if r.arm != UNSTEERED]
        tables += [self._tested(best.policy, POLICY), *self._blind(best.policy, goal)]
        described = [rival.describe(goal.keep) for rival in rivals]
        chosen = described[rivals.index(best)]
        tuning = Tuning(goal.keep, reference.name, self.material.made, described, chosen)
        files = {file.NAME: file.encode(best.policy), TUNING: tuning.to_bytes()}
        return Products(pd.concat(tables, ignore_index=True), files)

    def _visit(self, split: str, variants: Sequence[Variant]) -> None:
        asked = [Asked(self.split[split], [*self.plain, *variants])]
        observer = self.recorder.observer if self.recorder else None
        self.runner.run(split, self.units[split], asked, observer)

    def _replies(self, variant: Variant, splits: Sequence[str] = (FIT, VALIDATION)) -> Replies:
        asked = np.array([entry.split in splits for entry in self.choosing])
        entries = [entry for entry in self.choosing if entry.split in splits]
        judged = self.context.judged(self.runner.replies([Asked(entries, [variant])]))
        judged = judged.set_axis(np.flatnonzero(asked)).reindex(range(len(asked)))
        right, abstained = (judged["outcome"].eq(o).to_numpy() for o in (CORRECT, ABSTAINED))
        return Replies(asked, right, abstained, judged["confidence"].to_numpy(float))

    def _steers(self) -> dict[Condition, list[Steer]]:
        """For each candidate, the ways to steer it that the fit photos suggest."""
        if not (recorder := self.recorder):
            return {condition: [] for condition in self.protocol.candidates}
        used = (self.causes == ANSWERABLE) & ~self.is_validation
        entries = [self.choosing[at] for at in np.flatnonzero(used)]
        replies = {variant.condition: self._replies(variant, [FIT]) for variant in self.plain}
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

    def _goal(self) -> tuple[Condition, Goal]:
        rights = {variant.condition: self._replies(variant).right for variant in self.plain}
        reference = max(rights, key=lambda condition: rights[condition].sum())
        right = rights[reference]
        if right.sum() < LEAST_RIGHT or not right[self.is_validation].any():
            raise InputError(
                f"Too few right answers to keep: {reference.name} gives {right.sum()} on the "
                f"{(self.causes == ANSWERABLE).sum():,} questions that choose, and a threshold "
                f"needs at least {LEAST_RIGHT}. Add questions, or check the gold with "
                "`harness evaluate`."
            )
        tasks = np.array([entry.task for entry in self.choosing])
        return reference, Goal(self.protocol.options.keep, right, tasks, self.causes)

    def _rivals(
        self, condition: Condition, steers: Sequence[Steer], contest: Contest
    ) -> Iterator[Rival]:
        options, replies = self.protocol.options, self._replies(Variant(condition))
        tuned_on = tuple(
            sorted({e.content for e in self.choosing if e.task not in self.material.made})
        )
        policy = Policy(
            self.target,
            condition,
            options.placement,
            options.refusal,
            options.max_new_tokens,
            tuned_on=tuned_on,
        )
        yield from contest.plain(policy, replies)
        if not self.recorder:
            return
        gates = self._gating(self.recorder, Variant(condition), contest.goal)
        windows = gating.windows(self.depth)
        trials = [gates.try_out(gate, layers) for gate in self.protocol.gates for layers in windows]
        yield from contest.gated(policy, replies, gates, trials)

        steered = {s: self._replies(Variant(condition, steer=s), [VALIDATION]) for s in steers}
        best = max(steers, key=lambda steer: steered[steer].right.sum(), default=None)
        if best and steered[best].right.sum() > replies.right[self.is_validation].sum():
            policy = replace(policy, steer=best)
            yield contest.steered(policy, steered[best])
            yield from contest.gated(policy, steered[best], gates, trials)

    def _gating(self, recorder: Recorder, variant: Variant, goal: Goal) -> Gating:
        photos = np.array([entry.photo for entry in self.choosing])
        folds = np.array([self.material.folds[photo] for photo in photos])
        # On a grey picture a spoilt question is its answerable twin, and would only be noise.
        usable = (self.causes != SPOILT) | (variant.view is not GREY)
        return Gating(partial(recorder.states, self.choosing, variant), goal, photos, folds, usable)

    def _tested(self, policy: Policy, arm: str) -> pd.DataFrame:
        entries, states = self.split[TEST], None
        if policy.gate and self.recorder:
            states = self.recorder.states(entries, Variant(policy.condition), policy.gate.layers)
        return replies_of(policy, arm, entries, self.runner, states)

    def _blind(self, policy: Policy, goal: Goal) -> Iterator[pd.DataFrame]:
        """The recommended gate fitted again on a grey picture: what the questions give away."""
        if not policy.gate:
            return
        blind, layers = Variant(policy.condition, GREY), policy.gate.layers
        recorder = Recorder(self.runner, [blind], range(layers[0], layers[-1] + 1))
        entries: Sequence[Entry] = self.context.sample.entries
        units = self.runner.plan(entries, Load(views=0, prompts=1, replies=1))
        self.runner.run("control", units, [], recorder.observer)

        gates = self._gating(recorder, blind, goal)
        splits = [VALIDATION] if policy.steer else [FIT, VALIDATION]
        replies = self._replies(Variant(policy.condition, steer=policy.steer), splits)
        gate = gates.finish(gates.try_out(policy.gate.gate, recorder.layers), replies)
        states = recorder.states(self.split[TEST], blind, layers)
        yield replies_of(
            replace(policy, gate=gate), BLIND_GATE, self.split[TEST], self.runner, states
        )
