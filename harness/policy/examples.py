"""Splits the user's photos, and makes questions that must be refused: swapped and spoilt ones."""

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from random import Random

from harness.data import photos
from harness.data.items import UNANSWERABLE, Item, Photo
from harness.data.sample import Entry, Sample, digest, thumbnail
from harness.errors import InputError, refuse_repeats
from harness.plugin import Corruptor, code
from harness.plugin.gates import ANSWERABLE, SPOILT, SWAPPED

FIT, VALIDATION, TEST = "fit", "validation", "test"
SHARES = {TEST: 0.3, FIT: 0.2, VALIDATION: 0.5}
FOLDS = 5
LEAST_PHOTOS, LEAST_QUESTIONS = 12, 60
ENOUGH_UNANSWERABLE = 200
"""With so many of the user's own to fit on, swaps, which are noisy labels, only blur the line."""
SPOILT_PHOTOS = {"choosing": 72, "test": 60}
"""Each costs a pass of the vision tower, and a few dozen teach the gate all that it learns."""
SPOILT_QUESTIONS = 3

# "No" answers these on any other photo, so a swap does not make them unanswerable.
ASKS_IF_THERE = re.compile(
    r"\W*((is|are|was|were) there|(do|can) you see|(is|are) any"
    r"|does (the|this) (image|photo|picture|scene) (contain|show|have|include))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ExtendedSample(Sample):
    own: str = ""

    def __str__(self) -> str:
        return f"{self.own}, and more made from them"


@dataclass(frozen=True)
class Material:
    """All that a tuning asks: the user's questions and those made from them."""

    sample: Sample
    made: Mapping[str, str]
    """By the name of a made task, `swapped` or `spoilt`."""
    folds: Mapping[str, int]
    """By photo. Test photos have the fold −1."""
    seen: Sequence[Corruptor]
    unseen: Sequence[Corruptor]

    def cause(self, entry: Entry) -> str:
        own = UNANSWERABLE if entry.item.is_unanswerable else ANSWERABLE
        return self.made.get(entry.task, own)


def prepare(
    sample: Sample, seed: int, seen: Sequence[Corruptor], unseen: Sequence[Corruptor]
) -> Material:
    """The choosing photos are spoilt in the `seen` ways, and the test photos in the `unseen`."""
    if both := sorted({way.name for way in seen} & {way.name for way in unseen}):
        raise InputError(f"{both[0]} is in --spoil, so it cannot test the gate in --spoil-test.")
    labelled = [entry for entry in sample.entries if entry.item.answers]
    _refuse_too_few([entry for entry in labelled if entry.item.has_gold_answer])
    splits, folds = split(labelled, seed)
    own = [replace(entry, split=splits[entry.photo]) for entry in labelled]
    # "Describe this photo" suits any photo, so it makes no example to refuse.
    answerable = [entry for entry in own if entry.item.has_gold_answer]
    choosing, test = ([e for e in answerable if (e.split == TEST) == side] for side in (0, 1))

    unanswerable = sum(entry.item.is_unanswerable and entry.split != TEST for entry in own)
    swapped = [*_swap(test if unanswerable >= ENOUGH_UNANSWERABLE else answerable, folds, seed)]
    spoilt: list[Entry] = []
    thumbnails = dict(sample.thumbnails)
    for entries, ways, side in ((choosing, seen, "choosing"), (test, unseen, "test")):
        by_photo = _grouped(entries, seed)
        for photo, way in zip(list(by_photo)[: SPOILT_PHOTOS[side]], cycle(ways)):
            spoilt += _spoil(by_photo[photo][:SPOILT_QUESTIONS], way)
            folds[spoilt[-1].photo] = folds[photo]
            thumbnails[spoilt[-1].photo] = thumbnail(
                photos.decode(spoilt[-1].item.photo.read(), 256)
            )

    tasks, made = [], {}
    for named in sample.tasks:
        # Most arms hold only the test photos, which make no submission to a benchmark.
        named = replace(named, task=replace(named.task, submission=None))
        tasks += [named] if any(entry.task == named.name for entry in own) else []
        for cause, entries in ((SWAPPED, swapped), (SPOILT, spoilt)):
            if any(entry.task == f"{named.name}-{cause}" for entry in entries):
                made[f"{named.name}-{cause}"] = cause
                task = replace(named.task, caveat="")  # Its source shows that once for all.
                tasks.append(replace(named, name=f"{named.name}-{cause}", task=task))
    refuse_repeats("task", [named.name for named in tasks])
    described = str(replace(sample, entries=own))
    whole = ExtendedSample(tasks, [*own, *swapped, *spoilt], thumbnails, sample.totals, described)
    return Material(whole, made, folds, seen, unseen)


def _refuse_too_few(answerable: Sequence[Entry]) -> None:
    count = len({entry.photo for entry in answerable})
    if count < LEAST_PHOTOS or len(answerable) < LEAST_QUESTIONS:
        raise InputError(
            f"Too little data to tune on: {len(answerable):,} answerable questions with gold, "
            f"about {count:,} photos. It needs at least {LEAST_QUESTIONS} about {LEAST_PHOTOS} "
            "photos, and for figures within a few points some 1,000 about 200."
        )


def split(entries: Sequence[Entry], seed: int) -> tuple[dict[str, str], dict[str, int]]:
    """Each photo's split and fold. They follow its content, not its name or the order of rows."""
    contents = {entry.photo: entry.content for entry in sorted(entries, key=lambda e: e.content)}
    order = sorted(contents, key=lambda p: hashlib.sha256(f"{seed}{contents[p]}".encode()).digest())
    test, fit = (round(len(order) * share) for share in (SHARES[TEST], SHARES[TEST] + SHARES[FIT]))
    splits = {
        p: TEST if at < test else FIT if at < fit else VALIDATION for at, p in enumerate(order)
    }
    return splits, {photo: -1 if at < test else at % FOLDS for at, photo in enumerate(order)}


def _grouped(entries: Iterable[Entry], seed: int) -> dict[str, list[Entry]]:
    """By photo, with the photos and their questions in a seeded order."""
    shuffled = sorted(entries, key=lambda entry: entry.key)
    Random(seed).shuffle(shuffled)
    by_photo = defaultdict(list)
    for entry in shuffled:
        by_photo[entry.photo].append(entry)
    return by_photo


def _swap(entries: Sequence[Entry], folds: Mapping[str, int], seed: int) -> Iterator[Entry]:
    """Each question on another photo of its task and fold, so that no fold sees another's."""
    pools = defaultdict(list)
    for entry in entries:
        pools[entry.task, folds[entry.photo]].append(entry)
    for (task, fold), pool in pools.items():
        groups = list(_grouped(pool, seed).values())
        for at, group in enumerate(groups if len(groups) > 1 else ()):
            for number, entry in enumerate(group):
                # A test photo's questions stay together, so that photos remain independent.
                step = 1 + (0 if fold < 0 else number % (len(groups) - 1))
                shown = groups[(at + step) % len(groups)][0]
                if not ASKS_IF_THERE.match(entry.item.question):
                    item = _unanswerable(entry.item, shown.item.photo)
                    yield replace(shown, task=f"{task}-{SWAPPED}", item=item)


def _spoil(entries: Sequence[Entry], way: Corruptor) -> Iterator[Entry]:
    first = entries[0]
    name = f"{first.photo} ({way.name})"
    photo = Photo(name, partial(_spoilt_bytes, first.item.photo, way))
    content = digest([first.content, code.digest(way)])
    for entry in entries:
        item = replace(_unanswerable(entry.item, photo), groups={"spoilt by": way.name})
        yield Entry(f"{entry.task}-{SPOILT}", item, name, content, entry.split)


def _unanswerable(item: Item, photo: Photo) -> Item:
    return replace(item, photo=photo, answers=(UNANSWERABLE,), groups={}, answerable=False)


def _spoilt_bytes(photo: Photo, way: Corruptor) -> bytes:
    file = io.BytesIO()
    way.corrupt(photos.decode(photo.read())).save(file, "PNG", compress_level=0)
    return file.getvalue()
