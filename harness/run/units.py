"""Cuts a stage's items into units, each of which is asked and stored in one piece."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.data.sample import Entry

# Rough costs in text tokens. They size units and the progress bar, and change no result.
IMAGE_TOKEN, PROMPT, REPLY = 5, 30, 2


@dataclass(frozen=True)
class Load:
    """About how much a stage asks."""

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
        by_photo[entry.contents[:1]].append(entry)
    most = max(2 * max(size, load.of_photo(photo_tokens)) // load.of_item, 1)
    unit = Unit([])
    for questions in by_photo.values():
        for start in range(0, len(questions), most):
            part = questions[start : start + most]
            shown = len({content for entry in part for content in entry.contents})
            weight = shown * load.of_photo(photo_tokens) + load.of_item * len(part)
            if unit.entries and unit.weight + weight > size:
                yield unit
                unit = Unit([])
            unit.entries += part
            unit.weight += weight
    if unit.entries:
        yield unit
