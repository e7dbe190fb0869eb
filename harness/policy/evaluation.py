"""`harness evaluate --policy`: a stored policy, beside its prompt alone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from harness.data.sample import Entry
from harness.errors import InputError
from harness.plugin import Condition
from harness.policy import file
from harness.policy.applying import Recorder, replies_of
from harness.policy.policy import Policy
from harness.policy.target import target_of
from harness.requests import Variant
from harness.run.asking import Asked
from harness.run.evaluation import Evaluation
from harness.run.protocol import Context, Products
from harness.run.units import Load
from harness.store.tuning import POLICY


@dataclass(frozen=True)
class PolicyEvaluation(Evaluation):
    policy: Policy

    def settings(self) -> dict[str, Any]:
        return {"policy": hashlib.sha256(file.encode(self.policy)).hexdigest()[:16]}

    def check(self, layers: int, fingerprint: str | None = None) -> None:
        if fingerprint:
            self.policy.target.check(
                replace(self.policy.target, fingerprint=fingerprint, label="this model")
            )

    def conditions(self, others: Sequence[Condition]) -> list[Condition]:
        """The plain prompts to measure the policy against, and its own."""
        own = self.policy.condition
        namesakes = [other for other in others if other.name == own.name]
        if any(other.text != own.text for other in namesakes):
            raise InputError(f"The policy has another prompt named {own.name}. Rename yours.")
        return [*others] if namesakes else [*others, own]

    def knows(self, entry: Entry) -> bool:
        return entry.content in self.policy.tuned_on

    def run(self, context: Context) -> Products:
        policy, runner, entries = self.policy, context.runner, context.sample.entries
        policy.target.check(target_of(runner.model, context.manifest.model))
        plain = self.asked(context.sample, context.conditions)
        variant, count = Variant(policy.condition, steer=policy.steer), len(context.conditions)
        recorder = Recorder.of_gate(runner, variant, policy.gate) if policy.gate else None

        units = runner.plan(entries, Load(views=1, prompts=count, replies=count + 1))
        observer = recorder.observer if recorder else None
        runner.run(self.kind, units, [plain, Asked(entries, [variant])], observer)
        states = recorder.states(entries, variant, recorder.layers) if recorder else None
        guarded = replies_of(policy, POLICY, entries, runner, states)
        return Products(pd.concat([runner.replies([plain]), guarded], ignore_index=True))
