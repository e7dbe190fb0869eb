"""From a photo's bytes to upright RGB."""

import io
import math
import threading
from contextlib import nullcontext

from PIL import Image, ImageOps, UnidentifiedImageError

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
        if (pixels := image.width * image.height) > MAX_PIXELS:
            raise Image.DecompressionBombError
        with _one_large_photo if pixels > KEPT_PIXELS else nullcontext():
            image = as_shown(_loaded(image, longest))
    except UnidentifiedImageError:
        other = "not a JPEG, PNG, WebP, HEIC, AVIF, TIFF or GIF image, or cut short"
        raise InputError(other if data else "an empty file") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError) as error:
        raise InputError(f"damaged or cut short: {' '.join(str(error).split())}") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError("too large; save it as a JPEG of at most 210 megapixels") from None
    if longest and (shrink := max(image.size) / longest) > 1:  # `thumbnail` may leave no pixels.
        width, height = (max(1, round(side / shrink)) for side in image.size)
        image = image.resize((width, height), reducing_gap=2)
    image.info.clear()  # or a later step could apply the rotation or transparency again
    return image


def as_shown(image: Image.Image) -> Image.Image:
    """Upright and in RGB. It may change `image`."""
    try:
        image.getexif()
    except SyntaxError:  # viewers show a photo whose EXIF block is broken
        return _rgb(image)
    # Pillow keeps the parsed tags. Left here, they are written again, and odd ones fail.
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)
    return _rgb(image)


def _open(data: bytes) -> Image.Image:
    from pillow_heif import register_heif_opener

    with _one_header:
        register_heif_opener()
        # Pillow's pixel limit is below a phone's, and only a global lifts it.
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            return Image.open(io.BytesIO(data), formats=FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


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


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise InputError("floating-point pixels, which have no fixed white; save it with 8 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
