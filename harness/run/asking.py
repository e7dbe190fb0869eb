"""What a stage asks: items in variants, as requests and as the keys that they are stored under."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from PIL.Image import Image

from harness.data import photos
from harness.data.sample import Entry, digest
from harness.options import Options
from harness.plugin import Photo, code
from harness.plugin.analyses import UNSTEERED
from harness.requests import Reply, Request, Steer, Variant, View

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Asked:
    """Each of these items in each of these variants, reported as one arm."""

    entries: Sequence[Entry]
    variants: Sequence[Variant]
    arm: str = UNSTEERED
    file: str = "records"


@dataclass(frozen=True)
class Observer:
    """Reads hidden states while a unit's replies still hold them."""

    name: str
    variants: Sequence[Variant]
    read: Callable[[Entry, Sequence[Reply]], Mapping[str, Tensor]]
    """An item's tensors to store, from its replies in the order of `variants`."""


class Keys:
    """Digests of all that a variant's replies depend on. Equal keys are the same request."""

    def __init__(self) -> None:
        self._code = cache(code.digest)
        self.of_variant = cache(self._of_variant)

    def of_observer(self, observer: Observer) -> str:
        return digest([observer.name, *map(self.of_variant, observer.variants)])

    def _of_variant(self, variant: Variant) -> str:
        parts: list[object] = [variant.condition.text, self._code(variant.view), variant.banned]
        if steer := _effective(variant.steer):
            vectors = hashlib.sha256(steer.direction[list(steer.layers)].tobytes()).hexdigest()
            parts += [vectors, steer.layers, float(steer.alpha), self._code(steer.intervention)]
        return digest(parts)


def requests_for(jobs: Sequence[tuple[Entry, Variant, bool]], options: Options) -> list[Request]:
    """Each job says whether to keep its states. The engine knows equal photos as one object."""
    openers: dict[tuple[str, View], Callable[[], Image]] = {}
    return [
        Request(
            variant.view.fixed
            or openers.setdefault(
                (entry.content, variant.view), partial(_open, entry.item.photo, variant.view)
            ),
            variant.condition.prompt(entry.item.text, options.placement),
            options.max_new_tokens,
            _effective(variant.steer),
            variant.banned,
            keep_states,
        )
        for entry, variant, keep_states in jobs
    ]


def _effective(steer: Steer | None) -> Steer | None:
    """At α = 0 a request is the unsteered one."""
    return steer if steer and steer.alpha else None


def _open(photo: Photo, view: View) -> Image:
    image = photos.decode(photo.read())
    return view.change(image) if view.change else image
