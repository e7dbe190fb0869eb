"""`harness tune`: fit photos, validation photos, the choice, and only then the test photos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from harness.analysis.arms import BLIND_GATE, POLICY, UNSTEERED, Vectors
from harness.data.sample import FIT, TEST, VALIDATION, Entry, Sample
from harness.errors import HarnessError, listing
from harness.options import SCORING, TuneOptions
from harness.plugin import Condition
from harness.plugin.registry import Registry
from harness.policy import file, tuning_data
from harness.policy.candidates import recommend
from harness.policy.choosing import Chooser
from harness.policy.evaluation import replies_of, stored_states
from harness.policy.policy import FittedGate, Policy
from harness.requests import GREY, Variant
from harness.run.asking import Asked, Load, states_observer
from harness.run.lookup import several
from harness.run.protocol import Context, Products, Protocol
from harness.run.runner import failures_in
from harness.store.target import target_of
from harness.store.tuning import TUNING, Tuning


class TuneProtocol(Protocol):
    kind = "tune"
    resumable_settings = (*SCORING, "keep", "refusal", "gate", "candidates")

    def __init__(
        self, options: TuneOptions, prompts: Sequence[Condition], sample: Sample, registry: Registry
    ) -> None:
        """`prompts` are those that may be recommended."""
        self.options, self.prompts = options, prompts
        self.gates = [registry.gates[gate] for gate in several(options.gate)]
        self.intervention = registry.interventions[options.intervention]
        self.seen, self.unseen = (
            [registry.corruptors[name] for name in several(names)]
            for names in (options.spoil, options.spoil_test)
        )
        self.data = tuning_data.prepare(sample, options.seed, self.seen, self.unseen)

    def settings(self) -> dict[str, Any]:
        named = {"candidates": self.prompts, "gate": self.gates, "intervention": self.intervention}
        named |= {"spoil": self.seen, "spoil_test": self.unseen}
        return {"keep": self.options.keep, "refusal": self.options.refusal, **named}

    def run(self, context: Context) -> Products:
        return Stages(self, context).run()


class Stages:
    def __init__(self, protocol: TuneProtocol, context: Context) -> None:
        self.protocol, self.context, self.runner = protocol, context, context.runner
        self.chooser = Chooser(context, protocol.data, protocol.options.keep)
        self.entries = context.sample.entries
        self.split = {s: [e for e in self.entries if e.split == s] for s in (FIT, VALIDATION, TEST)}
        self.plain = [Variant(condition) for condition in context.conditions]
        self.observer = states_observer(self.plain) if context.engine else None
        load = Load(views=1, prompts=len(self.plain), replies=3 * len(self.plain))
        self.units = {name: self.runner.plan(part, load) for name, part in self.split.items()}

    def run(self) -> Products:
        protocol, chooser, keep = self.protocol, self.chooser, self.protocol.options.keep
        # 1. Find ways to steer on the fit photos, and try them on the validation photos.
        self._visit(FIT, [])
        steers = {c: chooser.steers(c, protocol.intervention) for c in protocol.prompts}
        self._visit(VALIDATION, [Variant(c, steer=steer) for c in steers for steer in steers[c]])

        # 2. Fit gates and thresholds on both, and choose.
        built = (chooser.candidates(self._alone(c), protocol.gates, steers[c]) for c in steers)
        candidates = [candidate for of_prompt in built for candidate in of_prompt]
        best = recommend(candidates, keep)

        # 3. Measure them all on the test photos, beside the control.
        self._visit(TEST, [candidate.policy.variant for candidate in candidates])
        tables = [
            self.runner.replies([Asked(self.entries, self.plain)]),
            *(self._tested(one.policy, one.arm) for one in candidates if one.arm != UNSTEERED),
            self._tested(best.policy, POLICY),
            *([self._control(best.policy, best.policy.gate)] if best.policy.gate else []),
        ]
        tuning = Tuning(
            keep,
            chooser.reference.name,
            self.context.sample.synthetic_tasks,
            [candidate.record(keep) for candidate in candidates],
            best.record(keep),
            protocol.data.not_swapped,
        )
        files = {file.NAME: file.encode(best.policy), TUNING: tuning.to_bytes()}
        states = self.runner.keys.of_observer(self.observer) if self.observer else None
        return Products(pd.concat(tables, ignore_index=True), files, states=states)

    def _alone(self, prompt: Condition) -> Policy:
        options, made = self.protocol.options, self.context.sample.synthetic_tasks
        known = {mark for e in self.chooser.entries if e.task not in made for mark in e.marks}
        target = target_of(self.context.manifest.model, self.context.engine)
        wording = prompt, options.placement, options.refusal, options.max_new_tokens
        return Policy(target, *wording, tuned_on=tuple(sorted(known)))

    def _visit(self, split: str, variants: Sequence[Variant]) -> None:
        asked = [Asked(self.split[split], [*self.plain, *variants])]
        self.runner.run(split, self.units[split], asked, self.observer)
        if failures := failures_in(self.runner.replies(asked)):
            raise HarnessError(
                f"No policy was written, since {len(failures):,} of the requests failed: "
                f"{listing(failures, 3)}. Run the same command again to retry them."
            )

    def _tested(self, policy: Policy, arm: str) -> pd.DataFrame:
        test, states = self.split[TEST], None
        if policy.gate:
            variant = Variant(policy.condition)
            states = stored_states(self.runner, self.plain, variant, test, policy.gate.layers)
        return replies_of(policy, arm, test, self.runner, states)

    def _control(self, policy: Policy, gate: FittedGate) -> pd.DataFrame:
        """The recommended gate with a grey picture for each photo: what the words give away."""
        variant, test = Variant(policy.condition, GREY), self.split[TEST]

        def blind(entry: Entry) -> Entry:
            """Items that differ only in their photos or gold are asked once."""
            item, contents = replace(entry.item, answers=()), ("grey",) * len(entry.contents)
            return Entry("", item, "", contents)

        def states(entries: Sequence[Entry]) -> Vectors:
            return stored_states(
                self.runner, [variant], variant, [*map(blind, entries)], gate.layers
            )

        distinct = {entry.key: entry for entry in map(blind, self.entries)}
        units = self.runner.plan([*distinct.values()], Load(views=0, prompts=1, replies=1))
        self.runner.run("control", units, [], states_observer([variant]))
        fitted = self.chooser.blind(policy, gate, lambda _: states(self.chooser.entries))
        return replies_of(replace(policy, gate=fitted), BLIND_GATE, test, self.runner, states(test))
