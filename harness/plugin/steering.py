"""The parts of the method that can be swapped: corruption, fitting and steering."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image
    from torch import Tensor


@dataclass(frozen=True)
class Corruptor:
    name: str
    summary: str
    corrupt: Callable[..., Image]
    """`corrupt(image, **arguments)`: an RGB image. It must be deterministic."""


@dataclass(frozen=True)
class Estimator:
    name: str
    summary: str
    fit: Callable[[NDArray[np.float32], NDArray[np.bool_]], NDArray[np.float64]]
    """`fit(states [items, width], abstained [items])`: one layer's direction, `[width]`."""


@dataclass(frozen=True)
class Intervention:
    name: str
    summary: str
    apply: Callable[[Tensor, Tensor, Tensor], Tensor]
    """`apply(hidden [rows, width], direction [rows, width], alpha [rows, 1])`, in float32."""
