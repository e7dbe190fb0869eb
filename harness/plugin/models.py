"""A model, and the one way in which it is opened."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from harness.errors import InputError
from harness.requests import ModelOptions, Responder

if TYPE_CHECKING:
    from harness.engine.adapter import Adapter
    from harness.engine.local import Engine


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    load: Callable[[ModelOptions], Adapter | Responder]
    """An `Adapter` for local weights, or a `Responder` for a model that only replies."""
    has_weights: bool = True
    pacing_args: tuple[str, ...] = ()
    """Arguments that change no reply, so that a resumed run may change them."""

    def open(self, options: ModelOptions, share: bool = True) -> Responder:
        """Checks the arguments. Weights are read when they are first needed."""
        if self.has_weights:
            return self.engine(options, share)
        return cast(Responder, self.load(options))

    def engine(self, options: ModelOptions, share: bool = True) -> Engine:
        if not self.has_weights:
            raise InputError(f"This needs the weights, and {self.name} gives only replies.")
        from harness.engine.local import Engine  # Only now: torch loads slowly.

        return Engine(self.load(options), share)
