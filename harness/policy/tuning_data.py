"""Splits the user's photos, and makes questions that must be refused: swapped and spoilt ones.

Every draw follows the photos' bytes, so more rows leave nearly all of them as they were.
"""

import io
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from harness.code_digest import code_digest
from harness.data import photos
from harness.data.items import ANSWERABLE, SPOILT, SWAPPED, UNANSWERABLE, Item, Photo
from harness.data.sample import (
    TEST,
    VALIDATION,
    Entry,
    Sample,
    digest,
    lottery,
    places,
    split,
    thumbnail,
)
from harness.errors import InputError, refuse_repeats
from harness.plugin import Corruptor

FOLDS = 5
LEAST_PHOTOS, LEAST_QUESTIONS = 12, 60
ENOUGH_UNANSWERABLE = 200
"""With so many of the user's own to fit on, swaps, which are noisy labels, only blur the line."""
SPOILT_TO_FIT, SPOILT_TO_TEST, SPOILT_QUESTIONS = 72, 60, 3
"""Each photo costs a pass of the vision tower, and a few dozen are enough to teach the gate."""

# "No" answers these on any other photo, so a swap does not make them unanswerable.
ASKS_IF_THERE = re.compile(
    r"\W*((is|are|was|were) there|(do|can) you see|(is|are) any"
    r"|does (the|this) (image|photo|picture|scene) (contain|show|have|include))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TuningData:
    sample: Sample
    """The user's questions, and those made from them."""
    folds: Mapping[str, int]
    """By photo. Test photos have the fold −1."""
    not_swapped: int
    """Answerable items that have several photos or none."""

    def cause(self, entry: Entry) -> str:
        own = UNANSWERABLE if entry.item.is_unanswerable else ANSWERABLE
        return self.sample.synthetic_tasks.get(entry.task, own)


def prepare(
    sample: Sample, seed: int, seen: Sequence[Corruptor], unseen: Sequence[Corruptor]
) -> TuningData:
    """The test photos are spoilt in the `unseen` ways, and the others in the `seen` ones."""
    if both := sorted({way.name for way in seen} & {way.name for way in unseen}):
        raise InputError(f"{both[0]} is in --spoil, so it cannot test the gate in --spoil-test.")
    sample = replace(sample, entries=[entry for entry in sample.entries if entry.item.answers])
    place = places(sample.entries, seed)
    own = split(sample, place, fit=0.2, validation=0.5).entries
    folds = {e.photo: -1 if e.split == TEST else int(FOLDS * lottery(place[e.photo])) for e in own}
    # "Describe this photo" suits any photo, so it makes no example to refuse.
    answerable = [entry for entry in own if entry.item.has_gold_answer]
    _refuse_too_few(answerable)
    choosing, test = ([e for e in answerable if (e.split == TEST) == side] for side in (0, 1))

    unanswerable = sum(entry.item.is_unanswerable and entry.split != TEST for entry in own)
    made = [*_swap(test if unanswerable >= ENOUGH_UNANSWERABLE else answerable, folds, seed)]
    thumbnails = dict(sample.thumbnails)
    for entries, ways, most in ((choosing, seen, SPOILT_TO_FIT), (test, unseen, SPOILT_TO_TEST)):
        by_photo = _by_photo((entry for entry in entries if entry.contents), seed)
        for photo in sorted(by_photo, key=lambda photo: lottery(place[photo], SPOILT))[:most]:
            way = ways[int(len(ways) * lottery(place[photo], "way"))]
            for entry in by_photo[photo][:SPOILT_QUESTIONS]:
                made.append(spoilt := _spoil(entry, way))
                folds[spoilt.photo] = folds[photo]
                for one, content in zip(spoilt.item.photos, spoilt.contents, strict=True):
                    if content not in thumbnails:
                        thumbnails[content] = thumbnail(photos.decode(one.read(), 256))
    if not (unanswerable or any(entry.split != TEST for entry in made)):
        raise InputError("Nothing here must be refused. Add photos, or unanswerable questions.")

    tasks, synthetic, asked = [], {}, {entry.task for entry in (*own, *made)}
    for named in sample.tasks:
        # Most arms hold only the test photos, which make no submission to a benchmark.
        task = replace(named.task, submission=None)
        tasks += [replace(named, task=task)] if named.name in asked else []
        for cause in (cause for cause in (SWAPPED, SPOILT) if f"{named.name}-{cause}" in asked):
            synthetic[name := f"{named.name}-{cause}"] = cause
            tasks.append(replace(named, name=name, task=replace(task, caveat="")))
    refuse_repeats("task", [named.name for named in tasks])
    whole = Sample(tasks, [*own, *made], thumbnails, sample.totals, synthetic)
    return TuningData(whole, folds, sum(len(entry.contents) != 1 for entry in answerable))


def _refuse_too_few(answerable: Sequence[Entry]) -> None:
    count = len({entry.photo for entry in answerable})
    if count < LEAST_PHOTOS or len(answerable) < LEAST_QUESTIONS:
        raise InputError(
            f"Too little data to tune on: {len(answerable):,} answerable questions with gold, "
            f"about {count:,} photos. It needs at least {LEAST_QUESTIONS} about {LEAST_PHOTOS} "
            "photos, and for figures within a few points some 1,000 about 200. Photos that are "
            "shown together count as one."
        )
    for name in {VALIDATION, TEST} - {entry.split for entry in answerable}:
        raise InputError(f"No photo was drawn for the {name} split. Add photos, or change --seed.")


def _by_photo(entries: Iterable[Entry], seed: int) -> dict[str, list[Entry]]:
    """Each photo's questions, in a seeded order."""
    by_photo = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: lottery(seed, entry.key)):
        by_photo[entry.photo].append(entry)
    return by_photo


def _swap(entries: Sequence[Entry], folds: Mapping[str, int], seed: int) -> Iterator[Entry]:
    """Each question on another photo of its task and fold, so that no fold sees another's."""
    pools = defaultdict(list)
    for entry in (entry for entry in entries if len(entry.contents) == 1):
        pools[entry.task, folds[entry.photo]].append(entry)
    for (task, fold), pool in pools.items():
        shown = {entry.content: entry for entry in reversed(pool)}
        # The photos stand on a ring, and each question takes the next one after its own mark.
        ring = sorted((lottery(seed, content, SWAPPED), content) for content in shown)
        for entry in (entry for entry in pool if not ASKS_IF_THERE.match(entry.item.question)):
            # A test photo's questions stay together, so that photos remain independent.
            start = bisect(
                ring, (lottery(seed, entry.content if fold < 0 else entry.key, SWAPPED),)
            )
            others = (shown[ring[(start + step) % len(ring)][1]] for step in range(len(ring)))
            if other := next((other for other in others if other.photo != entry.photo), None):
                item = _unanswerable(
                    entry.item.with_photos({entry.item.photo: other.item.photo}.__getitem__)
                )
                yield replace(other, task=f"{task}-{SWAPPED}", item=item)


def _spoil(entry: Entry, way: Corruptor) -> Entry:
    def spoilt(photo: Photo) -> Photo:
        return Photo(f"{photo.name} ({way.name})", partial(_spoilt_bytes, photo, way))

    item = replace(
        _unanswerable(entry.item.with_photos(cache(spoilt))), groups={"spoilt by": way.name}
    )
    contents = tuple(digest([content, code_digest(way)]) for content in entry.contents)
    return Entry(
        f"{entry.task}-{SPOILT}", item, f"{entry.photo} ({way.name})", contents, entry.split
    )


def _unanswerable(item: Item) -> Item:
    return replace(item, answers=(UNANSWERABLE,), groups={}, answerable=False)


def _spoilt_bytes(photo: Photo, way: Corruptor) -> bytes:
    file = io.BytesIO()
    way.corrupt(photo()).save(file, "PNG", compress_level=0)
    return file.getvalue()
