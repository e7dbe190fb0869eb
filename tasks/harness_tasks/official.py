"""What the benchmarks share: finding their files and photos, and ordering their items."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from harness.errors import InputError, listing
from harness.plugin import Item, Photo


def question_files(data: Path, task: str, *patterns: str) -> list[Path]:
    """The file that `--data` names, or else those that fit the first pattern that any does."""
    if not data.exists():
        raise InputError(f"{data} does not exist. Check --data.")
    if not data.is_dir():
        return [data]
    for pattern in patterns:
        for folder in (data / task, data):
            # A Mac leaves a hidden "._" twin beside each file that it copies.
            if files := [file for file in folder.glob(pattern) if not file.name.startswith(".")]:
                return sorted(files)
    raise InputError(
        f"No {task} questions ({patterns[0]}) in {data} or {data / task}. "
        "Give --data the question file or its folder."
    )


def question_file(data: Path, task: str, *patterns: str) -> Path:
    first, *others = files = question_files(data, task, *patterns)
    if others:
        names = listing([file.name for file in files])
        raise InputError(f"{first.parent} holds {names}. Give --data one of them.")
    return first


def photos(questions: Path, images: Path | None, official: str) -> Callable[[str], Photo]:
    """Looks a photo up by its name, without touching it."""
    if images is None:
        beside = questions.parent / official
        images = beside if beside.is_dir() else questions.parent / "images"
    return cache(lambda name: Photo(name, images / name))


def filled(**groups: object) -> dict[str, str]:
    """Copies of the benchmarks often lack the fields to group by."""
    return {name: str(value) for name, value in groups.items() if value}


def in_order(items: Iterable[Item], origin: object) -> list[Item]:
    """By id, so that a seed draws the same sample from the Hub and from files."""
    return checked(sorted(items, key=lambda item: (item.part, len(item.id), item.id)), origin)


def checked(items: list[Item], origin: object) -> list[Item]:
    if not items:
        raise InputError(f"{origin} holds no questions. Check that it is the right one.")
    if twice := [id for id, count in Counter(item.id for item in items).items() if count > 1]:
        raise InputError(f"{origin} has duplicate ids: {listing(twice)}. Make each one unique.")
    return items
