"""`harness tune`: the user's questions, the made examples, the choice, and the test photos."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import pandas as pd

from harness.analysis.arms import BLIND_GATE, POLICY, UNSTEERED, Vectors
from harness.data.items import UNANSWERABLE
from harness.data.sample import FIT, TEST, VALIDATION, Entry
from harness.errors import InputError
from harness.options import SCORING, TuneOptions
from harness.plugin import Condition
from harness.plugin.registry import Registry
from harness.policy import file, steering
from harness.policy.choosing import Chooser, recommend
from harness.policy.evaluation import replies_of, stored_states
from harness.policy.policy import FittedGate, Policy
from harness.policy.threshold import LEAST_TO_COUNT
from harness.policy.tuning_data import TuningData
from harness.requests import GREY, Variant
from harness.run.asking import Asked, Load, states_observer
from harness.run.lookup import several
from harness.run.protocol import Context, Draft, Protocol
from harness.scoring.outcomes import CORRECT
from harness.store.target import target_of
from harness.store.tuning import TUNING, Tuning


class TuneProtocol(Protocol):
    kind = "tune"
    resumable_settings = (*SCORING, "keep", "refusal", "gate", "candidates", "examples")

    def __init__(
        self, options: TuneOptions, prompts: Sequence[Condition], registry: Registry
    ) -> None:
        """`prompts` are those that may be recommended."""
        self.options, self.prompts = options, prompts
        self.gates = [registry.gates[gate] for gate in several(options.gate)]
        self.intervention = registry.interventions[options.intervention]
        kinds = registry.makers if options.examples == "all" else several(options.examples)
        self.makers = [registry.makers[kind] for kind in kinds]
        self.seen, self.unseen = (
            [registry.corruptors[name] for name in several(names)]
            for names in (options.spoil, options.spoil_test)
        )
        if both := sorted({way.name for way in self.seen} & {way.name for way in self.unseen}):
            raise InputError(
                f"{both[0]} is in --spoil, so it cannot test the gate in --spoil-test."
            )

    def settings(self) -> dict[str, Any]:
        named = {"candidates": self.prompts, "gate": self.gates, "intervention": self.intervention}
        named |= {"examples": self.makers, "spoil": self.seen, "spoil_test": self.unseen}
        return {"keep": self.options.keep, "refusal": self.options.refusal, **named}

    def run(self, context: Context) -> Draft:
        return Stages(self, context).run()


class Stages:
    def __init__(self, protocol: TuneProtocol, context: Context) -> None:
        self.protocol, self.context, self.runner = protocol, context, context.runner
        self.plain = [Variant(condition) for condition in context.conditions]
        self.observer = states_observer(self.plain) if context.engine else None

    def run(self) -> Draft:
        protocol, own, keep = self.protocol, self.context.sample.entries, self.protocol.options.keep
        # 1. Find ways to steer on the fit photos, and try them on the validation photos.
        self._visit(FIT, fit := [entry for entry in own if entry.split == FIT])
        answerable = [entry for entry in fit if not entry.item.is_unanswerable]
        steers = {
            prompt: steering.steers(self.context, answerable, prompt, protocol.intervention)
            for prompt in protocol.prompts
        }
        steered = [Variant(prompt, steer=steer) for prompt in steers for steer in steers[prompt]]
        self._visit(VALIDATION, [entry for entry in own if entry.split == VALIDATION], steered)

        # 2. Make the examples that the user lacks.
        data = TuningData(self.context, protocol.prompts[0], protocol.options.seed)
        data.make(protocol.makers, self._wrong(own), protocol.seen, protocol.unseen)
        self.context = context = self.context.with_sample(data.sample)
        made = [entry for entry in data.sample.entries[len(own) :] if entry.split != TEST]
        self._visit("examples", made, steered)

        # 3. Fit gates and thresholds on all but the test photos, and choose.
        chooser = Chooser(context, data, keep)
        built = (chooser.candidates(self._alone(c, own), protocol.gates, steers[c]) for c in steers)
        candidates = [candidate for of_prompt in built for candidate in of_prompt]
        best = recommend(candidates, keep)

        # 4. Measure them all on the test photos, beside the control.
        test = [entry for entry in data.sample.entries if entry.split == TEST]
        self._visit(TEST, test, [candidate.policy.variant for candidate in candidates])
        arms = {c.policy: c.record.arm for c in candidates if c.record.arm != UNSTEERED}
        tables = [
            self.runner.replies([Asked(_with_replies(data.sample.entries), self.plain)]),
            *(self._tested(*arm, test) for arm in [*arms.items(), (best.policy, POLICY)]),
        ]
        if gate := best.policy.gate:
            tables.append(self._control(best.policy, gate, chooser, test))
        records, kinds = [candidate.record for candidate in candidates], data.sample.synthetic_tasks
        not_swapped = sum(entry.item.has_gold_answer and len(entry.contents) != 1 for entry in own)
        tuning = Tuning(
            keep, chooser.reference.name, kinds, records, best.record, not_swapped, chooser.trials
        )
        files = {file.NAME: file.encode(best.policy), TUNING: tuning.to_bytes()}
        states = self.runner.keys.of_observer(self.observer) if self.observer else None
        return context.draft(pd.concat(tables, ignore_index=True), files, states=states)

    def _visit(self, stage: str, entries: Sequence[Entry], more: Sequence[Variant] = ()) -> None:
        load = Load(views=1, prompts=len(self.plain), replies=3 * len(self.plain))
        asked = [Asked(entries, self.plain), Asked(_with_replies(entries), more)]
        self.runner.run(stage, self.runner.plan(entries, load), asked, self.observer)
        self.runner.complete_replies(asked)

    def _wrong(self, own: Sequence[Entry]) -> set[str]:
        """The choosing questions that no prompt gets right. Refusing those loses nothing."""
        asked = [e for e in own if e.split != TEST and not e.item.is_unanswerable]
        judged = self.context.judged(asked, *self.plain)
        judged = judged[judged["outcome"] == CORRECT]
        right = set(zip(judged["task"], judged["id"], strict=True))
        return {entry.key for entry in asked if (entry.task, entry.item.id) not in right}

    def _alone(self, prompt: Condition, own: Sequence[Entry]) -> Policy:
        options = self.protocol.options
        known = {mark for entry in own if entry.split != TEST for mark in entry.marks}
        target = target_of(self.context.manifest.model, self.context.engine)
        wording = prompt, options.placement, options.refusal, options.max_new_tokens
        return Policy(target, *wording, tuned_on=tuple(sorted(known)))

    def _tested(self, policy: Policy, arm: str, test: Sequence[Entry]) -> pd.DataFrame:
        variant, gate = Variant(policy.condition), policy.gate
        states = (
            None
            if not gate
            else stored_states(self.runner, self.plain, variant, test, gate.reads, gate.layers)
        )
        return replies_of(policy, arm, test, self.runner, states)

    def _control(
        self, policy: Policy, gate: FittedGate, chooser: Chooser, test: Sequence[Entry]
    ) -> pd.DataFrame:
        """The recommended gate with a grey picture for each photo: what the words give away."""
        variant, on, made = Variant(policy.condition, GREY), chooser.has_reply, chooser.kinds != ""
        if (chooser.causes == UNANSWERABLE).sum() >= LEAST_TO_COUNT:  # The user's own will do.
            on, test = ~made, [e for e in test if e.task not in self.context.sample.synthetic_tasks]
        choosing = list(compress(chooser.entries, on))

        def blind(entry: Entry) -> Entry:
            """Items that differ only in their photos or gold are asked once."""
            item, contents = replace(entry.item, answers=()), ("grey",) * len(entry.contents)
            return Entry("", item, "", contents, is_worded=entry.is_worded, max_tokens=1)

        def states(entries: Sequence[Entry]) -> Vectors:
            blinded = [*map(blind, entries)]
            return stored_states(self.runner, [variant], variant, blinded, gate.reads, gate.layers)

        distinct = {entry.key: entry for entry in map(blind, [*choosing, *test])}
        units = self.runner.plan([*distinct.values()], Load(views=0, prompts=1, replies=1))
        self.runner.run("control", units, [], states_observer([variant]))
        fitted = chooser.blind(policy, gate, lambda _: states(choosing), on)
        return replies_of(replace(policy, gate=fitted), BLIND_GATE, test, self.runner, states(test))


def _with_replies(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.max_tokens != 1]
