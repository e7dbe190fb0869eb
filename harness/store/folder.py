"""Whether a command may use a folder: alone, and only to resume or grow the run that it holds."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from harness.data.sample import Sample
from harness.errors import InputError, listing
from harness.store import files
from harness.store.manifest import FORMAT_VERSION, MANIFEST, Manifest
from harness.store.run import LABELS, Run

LOCK, JOINED = ".lock", "runs.json"
COVERED_BY_WEIGHTS = ("device", "revision", "fingerprint")


@contextmanager
def claimed(folder: Path, marker: str = MANIFEST) -> Iterator[None]:
    """Locks a folder that is new, empty, or already holds `marker`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --output a folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    held = sorted({path.name for path in folder.iterdir()} - {LOCK, marker + files.PARTIAL})
    if held and marker not in held:
        raise InputError(
            f"{folder} holds something else ({listing(held, 3)}). Give --output a new folder."
        )
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another process is using {folder}. Wait for it, or give another --output."
        ) from None
    try:
        yield
    finally:
        lock.release()
        if is_new and not (folder / marker).exists():
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()


def mark_joined(folder: Path, runs: Sequence[Path]) -> None:
    files.write_json(folder / JOINED, {"runs": [os.path.relpath(run, folder) for run in runs]})


def runs_in(folder: Path) -> list[Path]:
    """The run in a folder, or the runs that it joins."""
    if (folder / JOINED).exists():
        with files.naming_damage(folder / JOINED):
            return [folder / run for run in json.loads((folder / JOINED).read_bytes())["runs"]]
    Manifest.read(folder)
    return [folder]


def stored_manifest(
    folder: Path, wanted: Manifest, sample: Sample, resumable: Collection[str]
) -> Manifest | None:
    """The folder's own, if any. The new run must hold it all, and change only the `resumable`."""
    if not (folder / MANIFEST).exists():
        return None
    stored = Manifest.read(folder)
    if stored.format_version < FORMAT_VERSION:
        raise InputError(
            f"{folder} holds a run of an earlier release, whose replies this one does not reuse. "
            "`harness report` opens it; to ask again, give another --output."
        )
    if stored.kind != wanted.kind:
        differences = [_change("kind", stored.kind, wanted.kind)]
    else:
        differences = [
            *_changed(stored, wanted, {"limit", *resumable}),
            *_lost(folder, stored, sample),
        ]
    if differences:
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(differences)}. "
            "Give another --output, or delete the folder."
        )
    return stored


def _changed(old: Manifest, new: Manifest, resumable: Collection[str]) -> Iterator[str]:
    # Before the model loads, only its name and arguments are known.
    yield from _differences("model", old.model, new.model, new.model.keys() - COVERED_BY_WEIGHTS)
    settings = {*old.settings, *new.settings} - set(resumable)
    yield from _differences("settings", old.settings, new.settings, settings)
    yield from _differences("prompts", old.prompts, new.prompts, old.prompts)
    for name, before, after in (
        ("the first task", old.tasks, new.tasks),
        ("the baseline", old.prompts, new.prompts),
    ):
        if (first := next(iter(before))) != next(iter(after)):
            yield _change(name, first, next(iter(after)))
    for kind, digest in old.code.items():
        if new.code.get(kind) != digest:
            yield f"the code of its {kind} plugin has changed"


def _lost(folder: Path, stored: Manifest, sample: Sample) -> Iterator[str]:
    try:
        items = Run(folder, stored).items
    except InputError:  # Not yet written, or damaged: this command writes it.
        return
    made = [name for name, task in stored.tasks.items() if stored.kind == "tune" and not task.total]
    own = items[~items["task"].isin(made)]  # A tuning's examples are made anew.
    ids = {(entry.key, entry.item.id) for entry in sample.entries}
    kept = {key for key, _ in ids}
    rows = own[["task", "id", "key"]].to_numpy().tolist()
    if names := [f"{task} {id}" for task, id, key in rows if key not in kept]:
        yield (
            "these items are no longer sampled, or their questions, answers or photos have "
            f"changed: {listing(names, 3)}"
        )
    elif (folder / LABELS).exists() and any((key, id) not in ids for _, id, key in rows):
        yield "its labels go by ids, which have moved (add new rows at the end)"


def _differences(
    name: str, old: Mapping[str, Any], new: Mapping[str, Any], keys: Collection[str]
) -> Iterator[str]:
    for key in sorted(keys):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(f"{name}.{key}", before, after, before | after)
        elif before != after:
            yield _change(f"{name}.{key}", before, after)


def _change(name: str, old: object, new: object) -> str:
    before, after = (t if len(t) <= 70 else f"{t[:34]}…{t[-34:]}" for t in map(repr, (old, new)))
    return f"{name} was {before} and is now {after}"
