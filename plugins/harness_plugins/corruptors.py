"""Ways to take away what a photo shows: the paper's, and those in which real photos go wrong."""

import zlib
from collections.abc import Iterator
from random import Random

import numpy as np
from PIL.Image import Image, Resampling, blend, fromarray, frombytes
from PIL.ImageDraw import Draw
from PIL.ImageFilter import BoxBlur, GaussianBlur

from harness.plugin import Corruptor, hookimpl

COCO_SIDE = 640


def blur(image: Image, radius: float = 30) -> Image:
    """The radius is for COCO-sized photos. It grows on larger ones, which it would barely blur."""
    if radius < 0:
        raise ValueError("the radius must not be negative")
    return image.filter(GaussianBlur(radius * max(1, max(image.size) / COCO_SIDE)))


def blank(image: Image) -> Image:
    return image.point(lambda _: 128)


def noise(image: Image) -> Image:
    """Uniform noise, seeded by the photo."""
    random = np.random.RandomState(zlib.crc32(image.tobytes()))
    return fromarray(random.randint(256, size=(image.height, image.width, 3), dtype=np.uint8))


def dark(image: Image) -> Image:
    return image.point(lambda value: value // 80)


def glare(image: Image) -> Image:
    return image.point(lambda value: min(255, 225 + 3 * value))


def crop(image: Image) -> Image:
    """A patch a twelfth as wide as the photo, enlarged to its size."""
    random, (width, height) = _seeded_by(image), image.size
    left, top = random.uniform(0, 11 / 12) * width, random.uniform(0, 11 / 12) * height
    return image.resize(image.size, box=(left, top, left + width / 12, top + height / 12))


def cover(image: Image) -> Image:
    """A blot over all but a rim, as from a finger on the lens."""
    random, (width, height), covered = _seeded_by(image), image.size, image.copy()
    colour = tuple(random.randrange(most) for most in (220, 160, 140))
    Draw(covered).ellipse((-0.1 * width, -0.1 * height, 1.1 * width, 1.1 * height), colour)
    return covered


def grain(image: Image) -> Image:
    static = _seeded_by(image).randbytes(3 * 160 * 160)
    return blend(image, frombytes("RGB", (160, 160), static).resize(image.size, 0), 0.92)


def scramble(image: Image) -> Image:
    """Its tiles, 32 to a side, in a random order, as from a damaged file."""
    square = image.resize((512, 512))
    corners = [(left, top) for left in range(0, 512, 16) for top in range(0, 512, 16)]
    tiles = [square.crop((left, top, left + 16, top + 16)) for left, top in corners]
    _seeded_by(image).shuffle(tiles)
    for tile, corner in zip(tiles, corners, strict=True):
        square.paste(tile, corner)
    return square.resize(image.size)


def pixelate(image: Image) -> Image:
    return image.resize((8, 8), Resampling.BOX).resize(image.size, Resampling.NEAREST)


def smear(image: Image) -> Image:
    """Sideways motion over a third of the photo's width."""
    return image.filter(BoxBlur((image.width / 6, 0)))


def _seeded_by(image: Image) -> Random:
    return Random(zlib.crc32(image.tobytes()))


@hookimpl
def harness_corruptors() -> Iterator[Corruptor]:
    yield Corruptor("blur", "Gaussian blur, as in the paper; radius=30", blur)
    yield Corruptor("blank", "Plain grey", blank)
    yield Corruptor("noise", "Uniform noise in place of the photo", noise)
    yield Corruptor("dark", "Nearly black", dark)
    yield Corruptor("glare", "Nearly white", glare)
    yield Corruptor("crop", "A small patch, enlarged", crop)
    yield Corruptor("cover", "A blot over all but the corners", cover)
    yield Corruptor("grain", "Drowned in coloured static", grain)
    yield Corruptor("scramble", "Small tiles in a random order", scramble)
    yield Corruptor("pixelate", "Eight blocks to a side", pixelate)
    yield Corruptor("smear", "Sideways motion blur", smear)
