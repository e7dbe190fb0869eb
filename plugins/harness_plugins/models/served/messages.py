"""A conversation in OpenAI's chat format."""

import base64
import io
import threading
from collections import defaultdict
from functools import lru_cache
from typing import Any

from PIL.Image import Image

from harness.data.messages import Picture
from harness.requests import Request

LOSSLESS_PIXELS = 900_000
MOST_BYTES = 2_900_000
"""Under 4 MB as base64. The strictest providers take 4 or 5 MB."""
LONGEST_SIDE = 4096


class ChatMessages:
    """Spells conversations, encoding a photo once for all that are being asked about it."""

    def __init__(self, kept: int) -> None:
        self.encode = lru_cache(kept)(lambda photo: data_url(photo()))
        self.locks: dict[Picture, threading.Lock] = defaultdict(threading.Lock)

    def of(self, request: Request) -> list[Any]:
        """Without a photo the content is a plain string, which servers of text models need."""
        has_photos = bool(request.photos)
        return [
            {"role": one.role, "content": one.content(self._image) if has_photos else one.text}
            for one in request.messages
        ]

    def _image(self, photo: Picture) -> dict[str, Any]:
        with self.locks[photo]:
            return {"type": "image_url", "image_url": {"url": self.encode(photo)}}


def data_url(image: Image) -> str:
    """Upright and without EXIF. A small photo keeps the very pixels that a local model sees."""
    side = LONGEST_SIDE
    while True:
        if max(image.size) > side:
            image = image.copy()
            image.thumbnail((side, side))
        kind = "png" if image.width * image.height <= LOSSLESS_PIXELS else "jpeg"
        image.save(file := io.BytesIO(), kind, compress_level=1, quality=90)
        if file.tell() <= MOST_BYTES:
            return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
        side = max(image.size) * 3 // 4
