"""A stage says what to ask about each item. Its work is cut into units that are stored whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from harness.data.sample import Entry
from harness.requests import Reply

if TYPE_CHECKING:
    from torch import Tensor

File = Literal["records", "sweeps", "controls"]

# Rough costs in text tokens. They size units and the progress bar, and change no result.
IMAGE_TOKEN, PROMPT, REPLY = 5, 30, 2


@dataclass(frozen=True)
class Variant:
    """One way to ask an item. Arms that come to the same variant share its reply."""

    condition: str
    view: Literal["clean", "corrupted", "blank"] = "clean"
    direction: str = ""
    """The name of the direction to steer along, if any."""
    layers: tuple[int, ...] = ()
    alpha: float = 0.0
    bans_refusal: bool = False

    @cached_property
    def key(self) -> str:
        layers = ",".join(map(str, self.layers))
        steer = f" {self.direction}@{layers}*{float(self.alpha)}" if self.direction else ""
        return f"{self.view}{steer}{' ban' * self.bans_refusal}: {self.condition}"


@dataclass(frozen=True)
class Arm:
    """A variant as it is reported."""

    name: str
    variant: Variant
    file: File = "records"
    layer: int | None = None
    alpha: float | None = None
    draw: int | None = None

    @classmethod
    def steered(
        cls, name: str, variant: Variant, file: File = "records", draw: int | None = None
    ) -> Arm:
        """At α = 0 it is the unsteered request."""
        layer = variant.layers[0] if len(variant.layers) == 1 else None
        asked = variant if variant.alpha else Variant(variant.condition, variant.view)
        return cls(name, asked, file, layer, variant.alpha, draw)


Observer = Callable[[Sequence[Entry], Sequence[Sequence[Reply]]], Mapping[str, "Tensor"]]


@dataclass(frozen=True)
class Stage:
    name: str
    arms: Callable[[Entry], Sequence[Arm]]
    observed: Sequence[Variant] = ()
    """Variants whose hidden states go to `observe`."""
    observe: Observer | None = None
    """Gives tensors to store, with a row an entry, from each entry's `observed` replies."""

    def variants(self, entry: Entry) -> list[Variant]:
        return list(dict.fromkeys([*self.observed, *(arm.variant for arm in self.arms(entry))]))


@dataclass(frozen=True)
class Load:
    """A stage's nominal work. It ignores α and the layer, so units outlive a change of those."""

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
        by_photo[entry.content].append(entry)
    most = max(2 * max(size, load.of_photo(photo_tokens)) // load.of_item, 1)
    unit = Unit([])
    for questions in by_photo.values():
        for start in range(0, len(questions), most):
            part = questions[start : start + most]
            weight = load.of_photo(photo_tokens) + load.of_item * len(part)
            if unit.entries and unit.weight + weight > size:
                yield unit
                unit = Unit([])
            unit.entries += part
            unit.weight += weight
    if unit.entries:
        yield unit
