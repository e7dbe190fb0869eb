"""From a photo's bytes to upright RGB."""

import io
import math
import threading
from contextlib import nullcontext
from functools import cache
from typing import Any

from PIL import Image, ImageOps

from harness.errors import InputError

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "AVIF", "HEIF")
MAX_PIXELS = 210_000_000
"""Phones make 200 million. Decoding takes 4 bytes for each, and twice that with transparency."""
KEPT_PIXELS = MAX_PIXELS // 4
"""A larger photo is halved in width and height as it is read. Models see far fewer pixels."""

_one_large_photo, _one_header = threading.Lock(), threading.Lock()


def decode(data: bytes, longest: int | None = None) -> Image.Image:
    """The photo as a viewer shows it, or a quick copy with no side above `longest`."""
    try:
        image = _open(data)
        width, height = image.size
        if width * height > MAX_PIXELS:
            limit = f"{MAX_PIXELS // 10**6} megapixels"
            raise InputError(f"{width} × {height} pixels is over the limit of {limit}")
        with _one_large_photo if width * height > KEPT_PIXELS else nullcontext():
            image = as_shown(_loaded(image, longest))
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError) as error:
        raise InputError(f"damaged or cut short: {' '.join(str(error).split())}") from None
    except Image.DecompressionBombError:
        raise InputError("too many pixels for this format; save it as JPEG") from None
    if longest and (shrink := max(image.size) / longest) > 1:  # `thumbnail` may leave no pixels.
        width, height = (max(1, round(side / shrink)) for side in image.size)
        image = image.resize((width, height), reducing_gap=2)
    image.info.clear()  # or a later step could apply the rotation or transparency again
    return image


def as_shown(image: Image.Image) -> Image.Image:
    """Upright and in RGB. It may change `image`."""
    return _rgb(_upright(image))


@cache
def _readers() -> list[Any]:
    import pillow_heif
    from PIL import AvifImagePlugin, TiffImagePlugin, WebPImagePlugin  # noqa: F401

    Image.preinit()
    pillow_heif.register_heif_opener()
    return [Image.OPEN[name] for name in FORMATS]


def _open(data: bytes) -> Image.Image:
    readers = [reader for reader, accepts in _readers() if accepts(data[:16]) is True]
    if not readers:
        raise InputError(
            "not a JPEG, PNG, WebP, HEIC, AVIF, TIFF or GIF image" if data else "an empty file"
        )
    # AVIF and HEIC share a generic container, and only the file's brands tell them apart.
    reader = readers[0 if b"avi" in data[8:40] else -1]
    # Pillow's pixel limit is below a phone's, and only a global lifts it.
    with _one_header:
        limit = Image.MAX_IMAGE_PIXELS
        if reader is Image.OPEN["JPEG"][0]:
            Image.MAX_IMAGE_PIXELS = None
        try:
            image: Image.Image = reader(io.BytesIO(data))
        finally:
            Image.MAX_IMAGE_PIXELS = limit
    return image


def _loaded(image: Image.Image, longest: int | None) -> Image.Image:
    """A JPEG is shrunk by its decoder, so that all its pixels are never in memory."""
    shrink = max(image.size) / longest if longest else _excess(image)
    if image.format == "JPEG":
        image.draft(None, (max(1, int(image.width / shrink)), max(1, int(image.height / shrink))))
    image.load()
    if (factor := _excess(image)) == 1:
        return image
    smaller = (image if image.mode in ("RGB", "RGBA", "L") else _rgb(image)).reduce(factor)
    smaller.info = {"exif": image.info.get("exif", b"")}
    return smaller


def _excess(image: Image.Image) -> int:
    """What each side must be divided by."""
    return math.ceil(math.sqrt(image.width * image.height / KEPT_PIXELS))


def _upright(image: Image.Image) -> Image.Image:
    try:
        image.getexif()
    except SyntaxError:  # viewers show a photo whose EXIF block is broken
        return image
    # Pillow keeps the parsed tags. Left here, they are written again, and odd ones fail.
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise InputError("floating-point pixels, which have no fixed white; save it with 8 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
