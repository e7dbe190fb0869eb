"""`run.json`: how a run was made. `docs/formats.md` describes each key."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from harness.errors import InputError
from harness.store import files, upgrade

FORMAT_VERSION = 3
MANIFEST = "run.json"


@dataclass(frozen=True)
class TaskRecord:
    plugin: str
    """The task that grades it."""
    caveat: str
    items: int
    digest: str
    total: int | None = None
    """How many items the sample was drawn from, where that is known."""


@dataclass(frozen=True)
class Sizes:
    """How the work is cut up. A resumed run keeps them, and with them its batches."""

    path: str
    token_budget: int
    unit_size: int
    photo_tokens: int


@dataclass(frozen=True)
class FitCounts:
    """The two groups that a direction is fitted on."""

    task: str
    abstained: int
    abstained_photos: int
    answered: int
    answered_photos: int


@dataclass(frozen=True)
class StudyRecord:
    fitted_on: FitCounts
    stopped: str | None = None
    """Why no direction was fitted or no layer chosen, and what to try."""
    layers: Sequence[int] | None = None
    layer_chosen_by: Literal["validation", "user"] | None = None
    top_tokens: Sequence[Sequence[str]] | None = None
    banned_tokens: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    finished: bool = False
    kind: str
    command: str
    options: Mapping[str, str]
    """The command's, by name."""
    model: Mapping[str, Any]
    """`name`, `args`, and whatever the model's plugin says identifies it."""
    tasks: Mapping[str, TaskRecord]
    prompts: Mapping[str, str]
    settings: Mapping[str, Any]
    """The options that were in force, which differ by `kind`."""
    code: Mapping[str, str] = field(default_factory=dict)
    """A digest of each plugin that shaped the replies."""
    engine: Sizes | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    study: StudyRecord | None = None
    states: str | None = None
    """Which of the readings under `work/` hold the items' hidden states."""
    lines: Mapping[str, int] = field(default_factory=dict)
    """How many lines each file of items and replies has."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        try:
            content = json.loads(path.read_bytes())
            check_version(content["format_version"], path)
            return msgspec.convert(upgrade.manifest(content), cls)
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder} is not a run's folder: it has no valid run.json.") from None

    def write(self, folder: Path) -> None:
        files.write_json(folder / MANIFEST, asdict(self))


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade harness."
        )


def command_line(kind: str, options: Mapping[str, str]) -> str:
    words = (word for name, value in options.items() for word in (f"--{name}", value))
    return shlex.join(["harness", kind, *words])
