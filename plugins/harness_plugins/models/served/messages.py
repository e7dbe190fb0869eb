"""A prompt and its photo as chat messages."""

import base64
import io
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from PIL.Image import Image

from harness.data.conditions import Prompt

LOSSLESS_PIXELS = 900_000
MOST_BYTES = 2_900_000
"""Under 4 MB as base64. The strictest providers take 4 or 5 MB."""
LONGEST_SIDE = 4096

Opener = Callable[[], Image]


def messages(prompt: Prompt | str, photo: str | None) -> list[Any]:
    """Text alone goes as a plain string, which servers of text models need."""
    prompt = Prompt(prompt) if isinstance(prompt, str) else prompt

    def content(text: str, *before: Any) -> Any:
        return [*before, {"type": "text", "text": text}] if photo else text

    shown = {"type": "image_url", "image_url": {"url": photo}}
    user = {"role": "user", "content": content(prompt.user, shown)}
    if not prompt.system:
        return [user]
    return [{"role": "system", "content": content(prompt.system)}, user]


class PhotoUrls:
    """Encodes a photo once for all the questions that are being asked about it."""

    def __init__(self, kept: int) -> None:
        self.encode = lru_cache(kept)(lambda opener: data_url(opener()))
        self.locks: dict[Opener, threading.Lock] = defaultdict(threading.Lock)

    def of(self, opener: Opener | None) -> str | None:
        if opener is None:
            return None
        with self.locks[opener]:
            return self.encode(opener)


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
