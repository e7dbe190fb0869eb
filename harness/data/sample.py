"""The questions of a run: sampled by seed, with every photo read once before the model loads."""

import base64
import hashlib
import io
import json
import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from PIL.Image import Image, Resampling

from harness.data import photos
from harness.data.items import Item, Photo, Source
from harness.errors import InputError, listing, refuse_repeats

if TYPE_CHECKING:
    from harness.plugin import Task

MOST_THUMBNAILS = 5000


@dataclass(frozen=True)
class NamedTask:
    name: str
    """The task's own name, or the stem of a user's file."""
    task: "Task"
    source: Source

    def load(self) -> Sequence[Item]:
        items = self.task.load(self.source)
        if not items:
            raise InputError(f"The task {self.name} has no questions.")
        return items


@dataclass(frozen=True)
class Entry:
    """An item in a run."""

    task: str
    item: Item
    photo: str
    """The same for all copies of a photo, known by name or by content."""
    content: str = ""
    """The digest of its photo's bytes."""
    split: str = "all"

    @cached_property
    def key(self) -> str:
        """Equal for the same question, gold and photo in any run."""
        item = self.item
        return digest([(self.task, item.id, item.text, item.answers, self.content)])

    def as_row(self) -> dict[str, Any]:
        item = self.item
        return {
            "task": self.task,
            "id": item.id,
            "image": item.photo.name,
            "photo": self.photo,
            "question": item.question,
            "answers": item.answers,
            "choices": item.choices,
            "answerable": item.answerable,
            "groups": dict(item.groups),
            "split": self.split,
            "content": self.content,
            "key": self.key,
        }


@dataclass(frozen=True)
class Sample:
    tasks: Sequence[NamedTask]
    entries: Sequence[Entry]
    thumbnails: dict[str, str]
    totals: Mapping[str, int] = field(default_factory=dict)
    """By task, how many items there were to draw from."""

    @cached_property
    def items(self) -> dict[tuple[str, str], Item]:
        return {(entry.task, entry.item.id): entry.item for entry in self.entries}

    def __str__(self) -> str:
        drawn, total = len(self.entries), sum(self.totals.values())
        share = f"{drawn:,} of {total:,}" if drawn < total else f"{drawn:,}"
        return f"{share} questions on {len({entry.photo for entry in self.entries}):,} photos"


class Inspected(NamedTuple):
    content: str = ""
    thumbnail: str = ""
    look: bytes = b""
    """A few pixels that survive saving the photo again, and tell it from another."""
    problem: str = ""


def digest(things: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for thing in things:
        total.update(json.dumps(thing, sort_keys=True).encode())
    return total.hexdigest()[:16]


def draw(tasks: Sequence[NamedTask], limit: int | Literal["all"] | None, seed: int) -> Sample:
    """Without a limit, each task has its own."""
    chosen, totals = [], {}
    for named in tasks:
        items = named.load()
        totals[named.name] = len(items)
        drawn = _sample(items, None if limit == "all" else limit or named.task.limit, seed)
        refuse_repeats(f"item of {named.name}", [item.id for item in drawn])
        chosen += [(named.name, item) for item in drawn]
    distinct = list(dict.fromkeys(item.photo for _, item in chosen))
    # As large as lets the page hold them all, but never too small to judge a reply by.
    side = min(640, max(256, int(11_000 / max(len(distinct), 1) ** 0.5)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(partial(_inspect, side), distinct, range(len(distinct)))
        inspected = dict(zip(distinct, results, strict=True))
    if problems := [found.problem for found in inspected.values() if found.problem]:
        raise InputError(
            f"{len(problems):,} of {len(distinct):,} photos cannot be used: "
            f"{listing(problems, 20)}. Fix them, or point --images at their folder."
        )

    identity = _identities([(photo.name, found) for photo, found in inspected.items()])
    entries = []
    for task, item in chosen:
        content = inspected[item.photo].content
        entries.append(Entry(task, item, identity[content], content))
    thumbnails = {identity[f.content]: f.thumbnail for f in inspected.values() if f.thumbnail}
    return Sample(tasks, entries, thumbnails, totals)


def split_by_photo(sample: Sample, seed: int) -> Sample:
    """The first task's photos go 50% to fit and 20% to validation. All others are test."""
    first = sample.tasks[0].name
    shuffled = sorted({entry.photo for entry in sample.entries if entry.task == first})
    random.Random(seed).shuffle(shuffled)
    fit, held = round(0.5 * len(shuffled)), round(0.7 * len(shuffled))
    splits = dict.fromkeys(shuffled[:fit], "fit") | dict.fromkeys(shuffled[fit:held], "validation")
    entries = [replace(entry, split=splits.get(entry.photo, "test")) for entry in sample.entries]
    return replace(sample, entries=entries)


def hold_out(sample: Sample, is_known: Callable[[Entry], bool]) -> Sample:
    """If a direction or a policy knows some of the photos, only the others are test photos."""
    if not (known := {entry.photo for entry in sample.entries if is_known(entry)}):
        return sample
    entries = [replace(e, split="fit" if e.photo in known else "test") for e in sample.entries]
    return replace(sample, entries=entries)


def _sample(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """In the task's order. A larger limit keeps the items of a smaller one."""
    order = list(range(len(items)))
    random.Random(seed).shuffle(order)
    return [items[index] for index in sorted(order[:limit])]


def thumbnail(small: Image) -> str:
    file = io.BytesIO()
    small.save(file, "WEBP", quality=55, method=1)
    return base64.b64encode(file.getvalue()).decode()


def _inspect(side: int, photo: Photo, number: int) -> Inspected:
    where = photo.name if callable(photo.source) else photo.source
    try:
        data = photo.read()
        small = photos.decode(data, longest=side)
    except OSError as error:
        return Inspected(problem=f"{where} ({error.strerror or error})")
    except InputError as error:
        return Inspected(problem=f"{where} ({error})")
    shown = thumbnail(small) if number < MOST_THUMBNAILS else ""
    look = small.resize((16, 16), Resampling.BOX).tobytes()
    return Inspected(hashlib.sha256(data).hexdigest()[:16], shown, look)


def _identities(copies: Sequence[tuple[str, Inspected]]) -> dict[str, str]:
    """For each content, a name that only copies of the same photo have.

    Copies have the same bytes, or the same name and look: two benchmarks may each have saved
    COCO's photo anew, but `north/1.png` and `south/1.png` may well both be called `1.png`.
    """
    identity: dict[str, str] = {}
    namesakes: dict[str, list[Inspected]] = defaultdict(list)
    for name, photo in copies:
        twins = [other.content for other in namesakes[name] if _look_alike(photo, other)]
        own = f"{name} ({photo.content[:8]})" if namesakes[name] else name
        first, *others = [identity[c] for c in (*twins, photo.content) if c in identity] or [own]
        if joined := set(others) - {first}:
            identity = {c: first if known in joined else known for c, known in identity.items()}
        identity[photo.content] = first
        namesakes[name].append(photo)
    return identity


def _look_alike(first: Inspected, second: Inspected) -> bool:
    return all(abs(a - b) <= 12 for a, b in zip(first.look, second.look, strict=True))
