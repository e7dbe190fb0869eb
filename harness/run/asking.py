"""Turns an item and a variant into a request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.data import photos
from harness.data.conditions import Condition
from harness.data.items import Photo
from harness.data.sample import Entry
from harness.options import Options
from harness.plugin import Intervention
from harness.requests import Request, Steer
from harness.run.plan import Variant


def blank_photo() -> Image.Image:
    """One for all items, so that it is encoded once a unit."""
    return Image.new("RGB", (640, 480), (128, 128, 128))


@dataclass
class Asker:
    """A study fills in the directions and the banned tokens as it finds them."""

    conditions: Mapping[str, Condition]
    options: Options
    corrupt: Callable[[Image.Image], Image.Image] | None = None
    intervention: Intervention | None = None
    directions: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    banned: tuple[int, ...] = ()

    def requests(
        self, jobs: Sequence[tuple[Entry, Variant]], observed: Sequence[Variant]
    ) -> list[Request]:
        """Equal photos and equal steers become one object, which is how the engine knows them."""
        steers = {variant: self._steer(variant) for variant in {variant for _, variant in jobs}}
        openers: dict[tuple[str, str], Callable[[], Image.Image]] = {}
        requests = []
        for entry, variant in jobs:
            view = (entry.content, variant.view)
            if view not in openers:
                openers[view] = self._opener(entry.item.photo, variant.view)
            condition = self.conditions[variant.condition]
            request = Request(
                openers[view],
                condition.prompt(entry.item.text, self.options.placement),
                self.options.max_new_tokens,
                steers[variant],
                banned=self.banned if variant.bans_refusal else (),
                keep_states=variant in observed,
            )
            requests.append(request)
        return requests

    def _opener(self, photo: Photo, view: str) -> Callable[[], Image.Image]:
        if view == "blank":
            return blank_photo
        return partial(_open, photo, self.corrupt if view == "corrupted" else None)

    def _steer(self, variant: Variant) -> Steer | None:
        if not variant.direction or not variant.alpha or self.intervention is None:
            return None
        direction = self.directions[variant.direction]
        return Steer(direction, variant.layers, variant.alpha, self.intervention)


def _open(photo: Photo, corrupt: Callable[[Image.Image], Image.Image] | None) -> Image.Image:
    image = photos.decode(photo.read())
    return corrupt(image) if corrupt else image
