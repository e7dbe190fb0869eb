"""The user's questions, on a photo that cannot answer them."""

import io
import re
from dataclasses import replace
from functools import lru_cache, partial
from random import Random

from harness.data.items import UNANSWERABLE
from harness.plugin import Corruptor, Draw, Item, Photo

ENOUGH_UNANSWERABLE = 15
"""With so many of the user's own in a fold, swaps, which are noisy labels, only blur the line."""

# "No" answers these on any other photo, so a swap does not make them unanswerable.
ASKS_IF_THERE = re.compile(
    r"\W*((is|are|was|were) there|(do|can) you see|(is|are) any"
    r"|does (the|this) (image|photo|picture|scene) (contain|show|have|include))\b",
    re.IGNORECASE,
)


def swapped(draw: Draw) -> Item | None:
    """Another photo's question, on this one. Both are of one fold."""
    fold, photo = draw.fold, draw.item.photo
    other = max(
        fold.items, key=lambda item: Random(f"{draw.seed} {item.photo.name} {item.text}").random()
    )
    if sum(item.is_unanswerable for item in fold.items) >= ENOUGH_UNANSWERABLE and not fold.is_test:
        return None
    if len(other.photos) != 1 or len(draw.item.photos) != 1 or other.photo == photo:
        return None
    if not other.has_gold_answer or ASKS_IF_THERE.match(other.question):
        return None
    return _unanswerable(other.with_photos(lambda _: photo))


def spoilt(draw: Draw) -> Item | None:
    if not (draw.item.has_gold_answer and draw.item.photos):
        return None
    way = Random(f"{draw.fold.seed} {draw.item.photo.name}").choice(draw.fold.corruptors)
    item = _unanswerable(draw.item.with_photos(partial(_spoilt_photo, way)))
    return replace(item, groups={"spoilt by": way.name})


@lru_cache(maxsize=256)
def _spoilt_photo(way: Corruptor, photo: Photo) -> Photo:
    def read() -> bytes:
        way.corrupt(photo()).save(file := io.BytesIO(), "PNG", compress_level=0)
        return file.getvalue()

    return Photo(f"{photo.name} ({way.name})", read)


def _unanswerable(item: Item) -> Item:
    return replace(item, id="", answers=(UNANSWERABLE,), groups={}, answerable=False)
