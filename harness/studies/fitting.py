"""Fits the refusal direction and its controls, reading one layer's states at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open

from harness.data.sample import Entry
from harness.errors import HarnessError
from harness.plugin import Estimator
from harness.run.runner import Finished
from harness.studies.seeing import CONDITION

LEAST_ITEMS, LEAST_PHOTOS = 20, 5
Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Example:
    """An item that was answered under the baseline."""

    entry: Entry
    abstained: bool
    first_token: int


@dataclass(frozen=True)
class Fitter:
    stage: Finished
    examples: Sequence[Example]
    """In the stage's order."""
    estimator: Estimator

    @property
    def labels(self) -> NDArray[np.bool_]:
        return np.array([example.abstained for example in self.examples], bool)

    def counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for name, label in (("abstained", True), ("answered", False)):
            photos = [e.entry.photo for e in self.examples if e.abstained == label]
            counts |= {name: len(photos), f"{name}_photos": len(set(photos))}
        return counts

    def refusal_tokens(self) -> tuple[int, ...]:
        """First tokens that start more refusals than answers."""
        balance: Counter[int] = Counter()
        for example in self.examples:
            balance[example.first_token] += 1 if example.abstained else -1
        return tuple(sorted(+balance))

    def direction(self, depth: int) -> Vectors:
        fits = [self.estimator.fit(self._states(layer), self.labels) for layer in range(depth)]
        vectors = np.array(fits, np.float32)
        if not np.isfinite(vectors).all():
            raise HarnessError(f"The estimator {self.estimator.name} gave NaN or infinity.")
        return vectors

    def controls(
        self, real: Vectors, layers: Sequence[int], draws: int, seed: int
    ) -> dict[str, Vectors]:
        """Random directions, and ones fitted to shuffled labels, each as long as the real one."""
        controls: dict[str, Vectors] = {}
        for layer in layers:
            states = self._states(layer)
            for draw in range(draws):
                # A draw has one shuffle for all layers, whichever of them are steered.
                shuffled = np.random.RandomState([seed, draw]).permutation(self.labels)
                noise = np.random.RandomState([seed, draw, layer]).standard_normal(real.shape[1])
                fitted = self.estimator.fit(states, shuffled)
                for name, vector in (("random", np.asarray(noise)), ("shuffled", fitted)):
                    scale = np.linalg.norm(real[layer]) / (np.linalg.norm(vector) or 1)
                    controls.setdefault(f"{name}-{draw}", np.zeros_like(real))[layer] = (
                        vector * scale
                    )
        return controls

    def _states(self, layer: int) -> Vectors:
        wanted = {id(example.entry) for example in self.examples}
        parts = []
        for unit, shelf in self.stage.units:
            with safe_open(shelf.tensors, "pt") as file:
                states = file.get_slice("states")[:, CONDITION, layer]
            parts.append(states[[id(entry) in wanted for entry in unit.entries]])
        return torch.cat(parts).float().numpy()


def shortage(counts: Mapping[str, Any], condition: str) -> str | None:
    """Why these groups would give a direction of noise, and what to try."""
    for group, remedy in (
        ("abstained", "a stronger instruction (--condition cautious, or your own file)"),
        ("answered", "a milder instruction"),
    ):
        items, photos = counts[group], counts[f"{group}_photos"]
        if items < LEAST_ITEMS or photos < LEAST_PHOTOS:
            return (
                f"No direction was fitted, so nothing was steered: on the fit photos, {items} "
                f"items on {photos} photos {group} under {condition} after an answer under the "
                f"baseline, and a direction needs {LEAST_ITEMS} on {LEAST_PHOTOS}. Try {remedy}, "
                "or more questions and photos (--limit)."
            )
    return None
