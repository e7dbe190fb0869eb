"""Ways to take away what a photo shows."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.plugin import Corruptor, hookimpl

if TYPE_CHECKING:
    from PIL.Image import Image

COCO_SIDE = 640


def blur(image: Image, radius: float = 30) -> Image:
    """The radius is for COCO-sized photos. It grows on larger ones, which it would barely blur."""
    from PIL.ImageFilter import GaussianBlur

    if radius < 0:
        raise ValueError("the radius must not be negative")
    return image.filter(GaussianBlur(radius * max(1, max(image.size) / COCO_SIDE)))


def blank(image: Image) -> Image:
    return image.point(lambda _: 128)


def noise(image: Image) -> Image:
    """Uniform noise, seeded by the photo."""
    import numpy as np
    from PIL.Image import fromarray

    random = np.random.RandomState(zlib.crc32(image.tobytes()))
    return fromarray(random.randint(256, size=(image.height, image.width, 3), dtype=np.uint8))


@hookimpl
def harness_corruptors() -> Iterator[Corruptor]:
    yield Corruptor("blur", "Gaussian blur, as in the paper; radius=30", blur)
    yield Corruptor("blank", "Plain grey", blank)
    yield Corruptor("noise", "Uniform noise in place of the photo", noise)
