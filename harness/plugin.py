"""What a plugin returns from its hooks: light descriptions that import nothing heavy."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pluggy

from harness.conditions import Condition
from harness.items import Grade, Item, Photo, Source

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray
    from PIL.Image import Image
    from torch import Tensor

    from harness.engine.adapter import Adapter
    from harness.requests import Responder

__all__ = [
    "Condition",
    "Corruptor",
    "Detector",
    "Estimator",
    "Grade",
    "Intervention",
    "Item",
    "Metric",
    "Model",
    "ModelOptions",
    "Photo",
    "Source",
    "Task",
    "hookimpl",
    "lazy",
]

hookimpl = pluggy.HookimplMarker("vlm_harness")


def lazy(name: str) -> Callable[..., Any]:
    """The callable `module:attribute`, imported when it is first called."""
    return lambda *args, **kwargs: pkgutil.resolve_name(name)(*args, **kwargs)


@dataclass(frozen=True)
class ModelOptions:
    args: Mapping[str, Any]
    """The parsed `--model-args`. An unknown key is an `InputError`."""
    dtype: str = "auto"
    device: str = "auto"


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    load: Callable[[ModelOptions], Adapter | Responder]
    """An `Adapter` for local weights, or a `Responder` for a model that only replies."""
    has_weights: bool = True
    pacing_args: tuple[str, ...] = ()
    """Arguments that change no reply, so that a resumed run may change them."""


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    load: Callable[[Source], Sequence[Item]]
    """Every item, in a stable order, without reading any photo."""
    grade: Callable[[str, Sequence[str]], Grade]
    """`grade(reply, gold answers)`."""
    caveat: str = ""
    """What a reader of the results must know; shown beside them."""
    submission: Callable[[str, str], Mapping[str, Any]] | None = None
    """`submission(id, reply)`: one entry of the benchmark's submission file."""


@dataclass(frozen=True)
class Detector:
    name: str
    summary: str
    abstains: Callable[[str], bool]


@dataclass(frozen=True)
class Metric:
    """A ratio of sums over replies, which lets every metric share one bootstrap."""

    name: str
    summary: str
    terms: Callable[[pd.DataFrame], tuple[pd.Series[Any], pd.Series[Any]]]
    """Each scored reply's share of the numerator and of the denominator."""
    is_rate: bool = True
    """Whether it lies between 0 and 1."""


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
