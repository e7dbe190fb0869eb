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
    """What the MLP of a block or more reads, at the last prompt position."""
    causes: NDArray[np.str_]
    """`answerable`, or why to refuse: `unanswerable` by its gold, or its maker's `cause`."""
    photos: NDArray[np.str_]
    kinds: NDArray[np.str_]
    """The name of each one's maker, and nothing for the user's own."""
    folds: NDArray[np.int_]
    """No photo and no wording is in two of them."""


@dataclass(frozen=True)
class Gate:
    name: str
    summary: str
    fit: Callable[[Examples], Weights]
    """Named arrays, which the policy's file stores. It must be deterministic."""
    score: Callable[[Weights, NDArray[np.float32]], NDArray[np.floating]]
    """`score(weights, states [examples, layers, width])`: higher where refusing is more right.
    A column for each of `absent`, `unknowable` and `spoilt` also says why."""
