"""The questions of a run: sampled by seed, with every photo read once before the model loads."""

import base64
import hashlib
import io
import json
import os
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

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


@dataclass(frozen=True, slots=True)
class Entry:
    """An item in a run."""

    task: str
    item: Item
    photo: str
    """The same for all copies of a photo, known by name or by content."""
    content: str = ""
    """The digest of its photo's bytes."""
    split: str = "all"

    def as_row(self) -> dict[str, Any]:
        item = self.item
        return {
            "task": self.task,
            "id": item.id,
            "image": item.photo.name,
            "photo": self.photo,
            "question": item.question,
            "answers": item.answers,
            "groups": dict(item.groups),
            "split": self.split,
        }


@dataclass(frozen=True)
class Sample:
    tasks: Sequence[NamedTask]
    entries: Sequence[Entry]
    thumbnails: dict[str, str]

    def describe(self) -> dict[str, dict[str, Any]]:
        described = {}
        for named in self.tasks:
            mine = [entry for entry in self.entries if entry.task == named.name]
            facts = ((e.item.id, e.item.question, e.item.answers, e.content) for e in mine)
            described[named.name] = {
                "plugin": named.task.name,
                "caveat": named.task.caveat,
                "items": len(mine),
                "digest": digest(facts),
            }
        return described


class Inspected(NamedTuple):
    content: str = ""
    thumbnail: str = ""
    problem: str = ""


def digest(things: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for thing in things:
        total.update(json.dumps(thing, sort_keys=True).encode())
    return total.hexdigest()[:16]


def draw(tasks: Sequence[NamedTask], limit: int | None, seed: int) -> Sample:
    chosen = [(named.name, item) for named in tasks for item in _sample(named, limit, seed)]
    distinct = list(dict.fromkeys(item.photo for _, item in chosen))
    side = 256 if len(distinct) <= 1000 else 128
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(partial(_inspect, side), distinct, range(len(distinct)))
        inspected = dict(zip(distinct, results, strict=True))
    if problems := [found.problem for found in inspected.values() if found.problem]:
        raise InputError(
            f"{len(problems):,} of {len(distinct):,} photos cannot be used: "
            f"{listing(problems, 20)}. Fix them, or point --images at their folder."
        )

    identity = _identities([(photo.name, found.content) for photo, found in inspected.items()])
    entries = []
    for task, item in chosen:
        content = inspected[item.photo].content
        entries.append(Entry(task, item, identity[content], content))
    thumbnails = {identity[f.content]: f.thumbnail for f in inspected.values() if f.thumbnail}
    return Sample(tasks, entries, thumbnails)


def split_by_photo(sample: Sample, seed: int) -> Sample:
    """The first task's photos go 50% to fit and 20% to validation. All others are test."""
    first = sample.tasks[0].name
    shuffled = sorted({entry.photo for entry in sample.entries if entry.task == first})
    random.Random(seed).shuffle(shuffled)
    fit, held = round(0.5 * len(shuffled)), round(0.7 * len(shuffled))
    splits = dict.fromkeys(shuffled[:fit], "fit") | dict.fromkeys(shuffled[fit:held], "validation")
    entries = [replace(entry, split=splits.get(entry.photo, "test")) for entry in sample.entries]
    return replace(sample, entries=entries)


def _sample(named: NamedTask, limit: int | None, seed: int) -> list[Item]:
    """In the task's order. A larger limit keeps the items of a smaller one."""
    items = named.load()
    order = list(range(len(items)))
    random.Random(seed).shuffle(order)
    chosen = [items[index] for index in sorted(order[:limit])]
    refuse_repeats(f"item of {named.name}", [item.id for item in chosen])
    return chosen


def _inspect(side: int, photo: Photo, number: int) -> Inspected:
    where = photo.name if callable(photo.source) else photo.source
    try:
        data = photo.read()
        small = photos.decode(data, longest=side)
    except OSError as error:
        return Inspected(problem=f"{where} ({error.strerror or error})")
    except InputError as error:
        return Inspected(problem=f"{where} ({error})")
    file = io.BytesIO()
    if number < MOST_THUMBNAILS:
        small.save(file, "WEBP", quality=55, method=1)
    thumbnail = base64.b64encode(file.getvalue()).decode()
    return Inspected(hashlib.sha256(data).hexdigest()[:16], thumbnail)


def _identities(copies: Sequence[tuple[str, str]]) -> dict[str, str]:
    """For each content, the first name among the copies linked to it by name or content."""
    names, contents = defaultdict(list), defaultdict(list)
    for name, content in copies:
        names[content].append(name)
        contents[name].append(content)
    identity: dict[str, str] = {}
    for first_name, start in copies:
        linked = [start]
        while linked:
            if (content := linked.pop()) not in identity:
                identity[content] = first_name
                linked += [other for name in names[content] for other in contents[name]]
    return identity
