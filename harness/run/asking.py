"""What a stage asks: items in variants, as requests and as the keys that they are stored under."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from harness.analysis.arms import UNSTEERED
from harness.code_digest import code_digest
from harness.data.messages import Picture, with_photos
from harness.data.sample import Entry, digest
from harness.options import Options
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


def states_observer(variants: Sequence[Variant]) -> Observer:
    """Keeps each item's `states [variants, layers, width]`."""
    return Observer("states", variants, lambda _, replies: {"states": states_of(replies)})


def states_of(replies: Sequence[Reply]) -> Tensor:
    import torch

    return torch.stack([reply.states for reply in replies if reply.states is not None])


class Keys:
    """Digests of all that a variant's replies depend on. Equal keys are the same request."""

    def __init__(self) -> None:
        self._code = cache(code_digest)
        self.of_variant = cache(self._of_variant)

    def of_observer(self, observer: Observer) -> str:
        return digest([observer.name, *map(self.of_variant, observer.variants)])

    def _of_variant(self, variant: Variant) -> str:
        parts: list[object] = [variant.condition.text, self._code(variant.view), variant.banned]
        if steer := _effective(variant.steer):
            vectors = hashlib.sha256(steer.direction[list(steer.layers)].tobytes()).hexdigest()
            parts += [vectors, steer.layers, float(steer.alpha), self._code(steer.intervention)]
        return digest(parts)


class Job(NamedTuple):
    entry: Entry
    variant: Variant
    keep_states: bool


def requests_for(jobs: Iterable[Job], options: Options) -> Iterator[Request]:
    """Copies of a photo become one object, by which a model knows to share its work."""
    pictures: dict[tuple[str, View], Picture] = {}
    for entry, variant, keep_states in jobs:
        shown, view = {}, variant.view
        for photo, content in zip(entry.item.photos, entry.contents, strict=True):
            shown[photo] = pictures.setdefault((content, view), view.picture(photo))
        messages = with_photos(entry.item.conversation, shown.__getitem__)
        messages = variant.condition.apply(messages, options.placement)
        steer = _effective(variant.steer)
        yield Request(messages, options.max_new_tokens, steer, variant.banned, keep_states)


def _effective(steer: Steer | None) -> Steer | None:
    """At α = 0 a request is the unsteered one."""
    return steer if steer and steer.alpha else None
