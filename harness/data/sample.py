"""The questions of a run: sampled by seed, with every photo read once before the model loads."""

import base64
import hashlib
import io
import json
import os
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import Any, Literal, NamedTuple

from PIL.Image import Image, Resampling

from harness.data import photos
from harness.data.items import Item, Photo, Source, Task
from harness.errors import InputError, listing, refuse_repeats

FIT, VALIDATION, TEST = "fit", "validation", "test"
MOST_THUMBNAILS = 5000


@dataclass(frozen=True)
class NamedTask:
    name: str
    """The task's own name, or the stem of a user's file."""
    task: Task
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
    """What is split and resampled: a photo's copies, and all photos that an item shows with it."""
    contents: tuple[str, ...] = ()
    """The digest of each of its photos' bytes."""
    split: str = "all"
    is_worded: bool = False
    """Whether it is asked as it is under every condition, as some of a tuning's examples are."""
    max_tokens: int | None = None
    """Its own limit on a reply."""

    @property
    def content(self) -> str:
        return "+".join(self.contents)

    @property
    def marks(self) -> tuple[str, ...]:
        """What a direction or a policy remembers of it: its photos, or else its opening."""
        return self.contents or (self.photo,)

    def is_among(self, marks: Collection[str]) -> bool:
        return any(mark in marks for mark in self.marks)

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """As stored, with each photo as its position in `contents`."""
        place = count()
        return [
            {"role": one.role, "parts": [next(place) if callable(p) else p for p in one.parts]}
            for one in self.item.messages
        ]

    @cached_property
    def key(self) -> str:
        """Equal for the same conversation and gold in any run, wherever its row stands."""
        facts = self.task, self.item.text, self.messages, self.item.answers, self.content
        return digest([facts, self.is_worded, self.max_tokens] if self.max_tokens else [facts])

    def as_row(self) -> dict[str, Any]:
        item = self.item
        return {
            "task": self.task,
            "id": item.id,
            "image": item.photo.name,
            "photo": self.photo,
            "question": item.question,
            "messages": self.messages,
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
    """By the digest of a photo's bytes."""
    totals: Mapping[str, int] = field(default_factory=dict)
    """By task, how many items there were to draw from."""
    synthetic_tasks: Mapping[str, str] = field(default_factory=dict)
    """Those that `tune` made from the others, each with its kind."""

    @cached_property
    def items(self) -> dict[tuple[str, str], Item]:
        return {(entry.task, entry.item.id): entry.item for entry in self.entries}

    def __str__(self) -> str:
        own = [entry for entry in self.entries if entry.task not in self.synthetic_tasks]
        total, shown = sum(self.totals.values()), {c for entry in own for c in entry.contents}
        share = f"{len(own):,} of {total:,}" if len(own) < total else f"{len(own):,}"
        made = ", and more made from them" if self.synthetic_tasks else ""
        return f"{share} questions on {len(shown):,} photos{made}"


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
    distinct = list(dict.fromkeys(photo for _, item in chosen for photo in item.photos))
    # As large as lets the page hold them all, but never too small to judge a reply by.
    side = min(640, max(256, int(11_000 / max(len(distinct), 1) ** 0.5)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(partial(inspect, side), distinct, range(len(distinct)))
        inspected = dict(zip(distinct, results, strict=True))
    if problems := [found.problem for found in inspected.values() if found.problem]:
        raise InputError(
            f"{len(problems):,} of {len(distinct):,} photos cannot be used: "
            f"{listing(problems, 20)}. Fix them, or point --images at their folder."
        )

    shown = [tuple(inspected[photo].content for photo in item.photos) for _, item in chosen]
    names = _clusters([(photo.name, found) for photo, found in inspected.items()], shown)
    entries = [
        # Without a photo, conversations that open alike stay together.
        Entry(task, item, names[contents[0]] if contents else _opening(item), contents)
        for (task, item), contents in zip(chosen, shown, strict=True)
    ]
    thumbnails = {found.content: found.thumbnail for found in inspected.values() if found.thumbnail}
    return Sample(tasks, entries, thumbnails, totals)


def lottery(*things: object) -> float:
    """A number from 0 to 1 that depends on nothing but `things`."""
    return int(digest(things), 16) / 16**16


def places(entries: Iterable[Entry], seed: int) -> dict[str, float]:
    """Each photo's lottery number. It follows the photo's bytes, so other rows cannot move it."""
    contents: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        contents[entry.photo] += entry.marks
    return {photo: lottery(min(its), seed) for photo, its in contents.items()}


def split(sample: Sample, place: Mapping[str, float], fit: float, validation: float) -> Sample:
    """By their places, these shares of the photos are for fitting and validation. Others test."""

    def split_of(photo: str) -> str:
        at = place.get(photo, 1)
        return FIT if at < fit else VALIDATION if at < fit + validation else TEST

    return replace(sample, entries=[replace(e, split=split_of(e.photo)) for e in sample.entries])


def hold_out(sample: Sample, is_known: Callable[[Entry], bool]) -> Sample:
    """If a direction or a policy knows some of the photos, only the others are test photos."""
    if not (known := {entry.photo for entry in sample.entries if is_known(entry)}):
        return sample
    entries = [replace(e, split=FIT if e.photo in known else TEST) for e in sample.entries]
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


def inspect(side: int, photo: Photo, number: int) -> Inspected:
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


def _opening(item: Item) -> str:
    first = next(message for message in item.conversation if message.role == "user")
    return f"no photo ({digest([first.text])})"


def _clusters(
    copies: Sequence[tuple[str, Inspected]], together: Iterable[Sequence[str]]
) -> dict[str, str]:
    """For each content, a name that it shares with its copies and the photos shown `together`.

    Copies have the same bytes, or the same name and look: two benchmarks may each have saved
    COCO's photo anew, but `north/1.png` and `south/1.png` may well both be called `1.png`.
    """
    names: dict[str, str] = {}
    namesakes: dict[str, list[Inspected]] = defaultdict(list)
    links = [contents for contents in together if contents[1:]]
    for name, photo in copies:
        links += [(o.content, photo.content) for o in namesakes[name] if _look_alike(photo, o)]
        own = f"{name} ({photo.content[:8]})" if namesakes[name] else name
        names.setdefault(photo.content, own)
        namesakes[name].append(photo)
    members = {content: [content] for content in names}
    for first, *others in links:
        for other in others:
            if members[other] is not members[first]:
                larger, smaller = sorted((members[first], members[other]), key=len, reverse=True)
                larger += smaller
                members.update(dict.fromkeys(smaller, larger))
    return {content: names[its[0]] for content, its in members.items()}


def _look_alike(first: Inspected, second: Inspected) -> bool:
    return all(abs(a - b) <= 12 for a, b in zip(first.look, second.look, strict=True))
