"""A policy's replies in a run, and `harness evaluate --policy`."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.analysis.arms import POLICY, Vectors
from harness.data.sample import Entry
from harness.errors import InputError
from harness.options import Options
from harness.plugin import Condition, Model
from harness.policy import file
from harness.policy.policy import Decision, Policy, Site
from harness.requests import Variant
from harness.run.asking import Asked, Load, states_observer
from harness.run.protocol import Context, Draft, Evaluation
from harness.run.runner import Runner
from harness.store.target import target_of


@dataclass(frozen=True)
class PolicyEvaluation(Evaluation):
    policy: Policy

    def settings(self) -> dict[str, Any]:
        return {"policy": hashlib.sha256(file.encode(self.policy)).hexdigest()[:16]}

    def check(self, config: Any, fingerprint: str | None = None) -> None:
        if fingerprint:
            target = self.policy.target
            target.check(replace(target, fingerprint=fingerprint, label="this model"))

    def options(self, given: Options, model: Model) -> Options:
        """What is measured is what ships."""
        policy = self.policy
        own: dict[str, Any] = {
            "placement": policy.placement,
            "max_new_tokens": policy.max_new_tokens,
        }
        for name, value in own.items():
            if getattr(given, name) not in (getattr(Options, name), value):
                option = name.replace("_", "-")
                raise InputError(
                    f"The policy ships with --{option} {value}. Leave that option out."
                )
        args = policy.target.model_args(model.name, model.has_weights, given.model_args)
        return replace(given, model_args=args, **own)

    def conditions(self, others: Sequence[Condition]) -> list[Condition]:
        """The plain prompts to measure the policy against, and its own."""
        own = self.policy.condition
        namesakes = [other for other in others if other.name == own.name]
        if any(other.text != own.text for other in namesakes):
            raise InputError(f"The policy has another prompt named {own.name}. Rename yours.")
        return [*others] if namesakes else [*others, own]

    def knows(self, entry: Entry) -> bool:
        return entry.is_among(self.policy.tuned_on)

    def run(self, context: Context) -> Draft:
        policy, runner, entries = self.policy, context.runner, context.sample.entries
        policy.target.check(target_of(context.manifest.model, context.engine))
        plain, variant, count = self.asked(context), policy.variant, len(context.conditions)
        units = runner.plan(entries, Load(views=1, prompts=count, replies=count + 1))
        observer = states_observer([variant]) if policy.gate else None
        runner.run(self.kind, units, [plain, Asked(entries, [variant])], observer)
        gate = policy.gate
        states = (
            None
            if not gate
            else stored_states(runner, [variant], variant, entries, gate.reads, gate.layers)
        )
        guarded = replies_of(policy, POLICY, entries, runner, states)
        return context.draft(pd.concat([runner.replies([plain]), guarded], ignore_index=True), {})


def stored_states(
    runner: Runner,
    observed: Sequence[Variant],
    variant: Variant,
    entries: Sequence[Entry],
    reads: Site,
    layers: Sequence[int],
) -> Vectors:
    """`[entries, layers, width]`, under one of the variants that were observed together."""
    index = observed.index(variant), slice(layers[0], layers[-1] + 1)
    readings = runner.readings(states_observer(observed))
    return readings.tensor(reads, [entry.key for entry in entries], *index).numpy()


def confidence_of(replies: pd.DataFrame) -> NDArray[np.float64]:
    """An empty or failed reply has no first token, and so nothing for a threshold to stop."""
    return replies["confidence"].mask(replies["response"] == "", 1).to_numpy(float)


def replies_of(
    policy: Policy, arm: str, entries: Sequence[Entry], runner: Runner, states: Vectors | None
) -> pd.DataFrame:
    """The model's stored replies, with the refusal where the policy stops them."""
    replies = runner.replies([Asked(entries, [policy.variant], arm)])
    decided = pd.DataFrame(policy.decide(states, confidence_of(replies)), columns=Decision._fields)
    stopped = decided["refused"].astype(bool)
    return replies.assign(
        response=replies["response"].astype("str").mask(stopped, policy.refusal),
        refused=replies["refused"].mask(stopped, True),
        truncated=replies["truncated"].mask(stopped, False),
        gate_score=decided["score"].astype(float),
        cause=decided["cause"],
    )
