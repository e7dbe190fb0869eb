"""What a stage asks: items in variants, as requests, as the keys that store them, and in units."""

from __future__ import annotations

import hashlib
from collections import defaultdict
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

# Rough costs in text tokens. They size units and the progress bar, and change no result.
IMAGE_TOKEN, PROMPT, REPLY = 5, 30, 2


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
    """Keeps each item's `states` and any `mlp_inputs`, both `[variants, layers, width]`."""

    def read(_: Entry, replies: Sequence[Reply]) -> dict[str, Tensor]:
        names = ["states"] if replies[0].mlp_inputs is None else ["states", "mlp_inputs"]
        return {name: states_of(replies, name) for name in names}

    return Observer("states and MLP inputs", variants, read)


def states_of(replies: Sequence[Reply], name: str = "states") -> Tensor:
    import torch

    return torch.stack([getattr(reply, name) for reply in replies])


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
        if not entry.is_worded:
            messages = variant.condition.apply(messages, options.placement)
        limit = min(options.max_new_tokens, entry.max_tokens or options.max_new_tokens)
        yield Request(messages, limit, _effective(variant.steer), variant.banned, keep_states)


def _effective(steer: Steer | None) -> Steer | None:
    """At α = 0 a request is the unsteered one."""
    return steer if steer and steer.alpha else None


@dataclass(frozen=True)
class Load:
    """About how much a stage asks."""

    views: int
    """Of each photo."""
    prompts: int
    replies: int
    """For each item."""

    def of_photo(self, photo_tokens: int) -> int:
        return self.views * photo_tokens * IMAGE_TOKEN

    @property
    def of_item(self) -> int:
        return self.prompts * PROMPT + self.replies * REPLY


@dataclass
class Unit:
    entries: list[Entry]
    weight: int = 0


def cut_units(entries: Sequence[Entry], load: Load, photo_tokens: int, size: int) -> Iterator[Unit]:
    """Whole photos in order, up to a weight of `size`. Only a photo far over that is divided.

    Units depend on nothing else, such as timing or ranks, so rounding repeats too.
    """
    by_photo = defaultdict(list)
    for entry in entries:
        by_photo[entry.contents[:1]].append(entry)
    most = max(2 * max(size, load.of_photo(photo_tokens)) // load.of_item, 1)
    unit = Unit([])
    for questions in by_photo.values():
        for start in range(0, len(questions), most):
            part = questions[start : start + most]
            shown = len({content for entry in part for content in entry.contents})
            weight = shown * load.of_photo(photo_tokens) + load.of_item * len(part)
            if unit.entries and unit.weight + weight > size:
                yield unit
                unit = Unit([])
            unit.entries += part
            unit.weight += weight
    if unit.entries:
        yield unit
