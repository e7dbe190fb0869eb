"""The parts of the method that can be swapped: how photos are spoilt, and what refuses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image

Weights: TypeAlias = "Mapping[str, NDArray[np.float32]]"


@dataclass(frozen=True)
class Corruptor:
    name: str
    summary: str
    corrupt: Callable[..., Image]
    """`corrupt(image, **arguments)`: an RGB image. It must be deterministic."""


@dataclass(frozen=True)
class Examples:
    """What a gate learns from."""

    states: NDArray[np.float32]  # [examples, layers, width]
    """The outputs of a few blocks, at the last prompt position."""
    causes: NDArray[np.str_]
    """`answerable`, or why to refuse: `unanswerable` by its gold, `swapped` or `spoilt`."""
    photos: NDArray[np.str_]
    """Examples of one photo belong in one fold."""


@dataclass(frozen=True)
class Gate:
    name: str
    summary: str
    fit: Callable[[Examples], Weights]
    """Named arrays, which the policy's file stores. It must be deterministic."""
    score: Callable[[Weights, NDArray[np.float32]], NDArray[np.floating]]
    """`score(weights, states [examples, layers, width])`: higher where refusing is more right."""
