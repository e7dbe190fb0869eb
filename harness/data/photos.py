"""From a photo's bytes to upright RGB."""

import io

from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from harness.errors import InputError

MAX_PIXELS = 500_000_000
"""Phones make 200 million."""


def decode(data: bytes, longest: int | None = None) -> Image.Image:
    """The photo as a viewer shows it, or a quick copy with no side above `longest`."""
    try:
        image = _open(data)
        width, height = image.size
        if width * height > MAX_PIXELS:
            limit = f"{MAX_PIXELS // 10**6} megapixels"
            raise InputError(f"{width} × {height} pixels is over the limit of {limit}")
        if longest:
            scale = longest / max(width, height)
            image.draft(None, (max(1, int(width * scale)), max(1, int(height * scale))))
        image.load()
        _turn_upright(image)
        image = _rgb(image)
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"damaged or cut short: {error}") from None
    if longest:
        image.thumbnail((longest, longest))
    image.info.clear()  # or a later step could apply the rotation or transparency again
    return image


def _open(data: bytes) -> Image.Image:
    # Not Image.open: its pixel limit is below a phone's, and only a global lifts it.
    file = io.BytesIO(data)
    if data.startswith(b"\xff\xd8\xff"):
        return JpegImagePlugin.JpegImageFile(file)
    if data.startswith(b"\x89PNG"):
        return PngImagePlugin.PngImageFile(file)
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return WebPImagePlugin.WebPImageFile(file)
    raise InputError("not a JPEG, PNG or WebP image" if data else "an empty file")


def _turn_upright(image: Image.Image) -> None:
    try:
        image.getexif()
    except SyntaxError:  # viewers show a photo whose EXIF block is broken
        return
    # Pillow keeps the parsed tags. Left here, they are written again, and odd ones fail.
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = image.point(lambda value: value / 257 + 0.5).convert("L")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
