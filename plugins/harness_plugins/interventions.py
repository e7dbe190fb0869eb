"""Ways to steer. Under both, a negative α suppresses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.plugin import Intervention, hookimpl

if TYPE_CHECKING:
    from torch import Tensor


def add(hidden: Tensor, direction: Tensor, alpha: Tensor) -> Tensor:
    return hidden + alpha * direction


def ablate(hidden: Tensor, direction: Tensor, alpha: Tensor) -> Tensor:
    unit: Tensor = direction / direction.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return hidden + alpha * (hidden * unit).sum(-1, keepdim=True) * unit


@hookimpl
def harness_interventions() -> Iterator[Intervention]:
    yield Intervention("add", "h + αr, as in the paper", add)
    yield Intervention("ablate", "h + α(h·r)r/‖r‖²; α = −1 projects r out", ablate)
