"""A tuning's stages: fit photos, validation photos, the choice, and only then the test photos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.data.sample import Entry
from harness.errors import HarnessError, listing
from harness.plugin.analyses import UNSTEERED
from harness.policy import file
from harness.policy.applying import Recorder, replies_of
from harness.policy.choosing import Chooser
from harness.policy.examples import FIT, TEST, VALIDATION
from harness.policy.policy import Policy
from harness.policy.protocol import TuneProtocol
from harness.policy.rivals import recommend
from harness.policy.threshold import Goal
from harness.requests import GREY, Variant
from harness.run.asking import Asked
from harness.run.protocol import Context, Products
from harness.run.runner import failures_in
from harness.run.units import Load
from harness.store.tuning import BLIND_GATE, POLICY, TUNING, Tuning


class Stages:
    def __init__(self, protocol: TuneProtocol, context: Context) -> None:
        self.chooser, self.made = Chooser(protocol, context), protocol.material.made
        self.runner, self.entries = context.runner, context.sample.entries
        self.split = {s: [e for e in self.entries if e.split == s] for s in (FIT, VALIDATION, TEST)}
        self.plain = [Variant(condition) for condition in context.conditions]
        load = Load(views=1, prompts=len(self.plain), replies=3 * len(self.plain))
        self.units = {name: self.runner.plan(part, load) for name, part in self.split.items()}

    def run(self) -> Products:
        chooser = self.chooser
        self._visit(FIT, [])
        steers = chooser.steers()
        self._visit(VALIDATION, [Variant(c, steer=steer) for c in steers for steer in steers[c]])

        reference, goal = chooser.goal()
        rivals = [rival for c in steers for rival in chooser.rivals(c, steers[c], goal)]
        best = recommend(rivals, goal.keep)

        self._visit(TEST, [Variant(r.policy.condition, steer=r.policy.steer) for r in rivals])
        tables = [
            self.runner.replies([Asked(self.entries, self.plain)]),
            *(self._tested(rival.policy, rival.arm) for rival in rivals if rival.arm != UNSTEERED),
            self._tested(best.policy, POLICY),
            *self._control(best.policy, goal),
        ]
        described = [rival.describe(goal.keep) for rival in rivals]
        tuning = Tuning(goal.keep, reference.name, self.made, described, best.describe(goal.keep))
        files = {file.NAME: file.encode(best.policy), TUNING: tuning.to_bytes()}
        return Products(pd.concat(tables, ignore_index=True), files)

    def _visit(self, split: str, variants: Sequence[Variant]) -> None:
        asked, recorder = (
            [Asked(self.split[split], [*self.plain, *variants])],
            self.chooser.recorder,
        )
        self.runner.run(split, self.units[split], asked, recorder.observer if recorder else None)
        if failures := failures_in(self.runner.replies(asked)):
            raise HarnessError(
                f"No policy was written, since {len(failures):,} of the requests failed: "
                f"{listing(failures, 3)}. Run the same command again to retry them."
            )

    def _tested(self, policy: Policy, arm: str) -> pd.DataFrame:
        entries, recorder, states = self.split[TEST], self.chooser.recorder, None
        if policy.gate and recorder:
            states = recorder.states(entries, Variant(policy.condition), policy.gate.layers)
        return replies_of(policy, arm, entries, self.runner, states)

    def _control(self, policy: Policy, goal: Goal) -> Iterator[pd.DataFrame]:
        """The recommended gate with a grey picture for the photo: what the questions give away."""
        if not (gate := policy.gate):
            return
        variant = Variant(policy.condition, GREY)
        recorder = Recorder.of_gate(self.runner, variant, gate)
        by_text = {
            entry.item.text: entry for entry in reversed(self.entries)
        }  # Each is asked once.
        units = self.runner.plan([*by_text.values()], Load(views=0, prompts=1, replies=1))
        self.runner.run("control", units, [], recorder.observer)

        def states(entries: Sequence[Entry]) -> NDArray[np.float32]:
            return recorder.states([by_text[e.item.text] for e in entries], variant, gate.layers)

        blind = self.chooser.blind(policy, gate, lambda _: states(self.chooser.entries), goal)
        test = self.split[TEST]
        yield replies_of(replace(policy, gate=blind), BLIND_GATE, test, self.runner, states(test))
