"""A policy's replies in a run: the model's stored ones, with the refusal where it stops them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.data.sample import Entry
from harness.policy.policy import FittedGate, Policy
from harness.requests import Reply, Variant
from harness.run.asking import Asked, Observer
from harness.run.runner import Runner

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Recorder:
    """Stores the states of a run of layers under some variants, and gives them back."""

    runner: Runner
    variants: Sequence[Variant]
    layers: range

    @classmethod
    def of_gate(cls, runner: Runner, variant: Variant, gate: FittedGate) -> Self:
        return cls(runner, [variant], range(gate.layers[0], gate.layers[-1] + 1))

    @cached_property
    def observer(self) -> Observer:
        return Observer(f"layers {self.layers.start}-{self.layers[-1]}", self.variants, self._read)

    def states(
        self, entries: Sequence[Entry], variant: Variant, layers: Sequence[int]
    ) -> NDArray[np.float32]:
        """`[entries, layers, width]`, for consecutive layers."""
        first = layers[0] - self.layers.start
        index = self.variants.index(variant), slice(first, first + len(layers))
        readings = self.runner.readings(self.observer)
        return readings.tensor("states", [entry.key for entry in entries], *index).numpy()

    def _read(self, _: Entry, replies: Sequence[Reply]) -> Mapping[str, "Tensor"]:
        import torch

        layers = slice(self.layers.start, self.layers.stop)
        return {"states": torch.stack([r.states[layers] for r in replies if r.states is not None])}


def confidence_of(replies: pd.DataFrame) -> NDArray[np.float64]:
    """An empty or failed reply has no first token, and so nothing for a threshold to stop."""
    return replies["confidence"].mask(replies["response"] == "", 1).to_numpy(float)


def replies_of(
    policy: Policy,
    arm: str,
    entries: Sequence[Entry],
    runner: Runner,
    states: NDArray[np.float32] | None,
) -> pd.DataFrame:
    """`states` are those of the gate's layers, if the policy has one."""
    replies = runner.replies([Asked(entries, [Variant(policy.condition, steer=policy.steer)], arm)])
    stopped = policy.refuses(states, confidence_of(replies))
    return replies.assign(
        response=replies["response"].astype("str").mask(stopped, policy.refusal),
        refused=replies["refused"].mask(stopped, True),
        truncated=replies["truncated"].mask(stopped, False),
    )
