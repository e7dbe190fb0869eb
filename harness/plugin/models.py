"""A model, and what the user said about loading it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.engine.adapter import Adapter
    from harness.requests import Responder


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
