"""A run's folder while it is written: one process at a time, and never two settings mixed."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from harness.errors import InputError, listing
from harness.store import files
from harness.store.run import read_manifest

LOCK, MANIFEST, JOINED = ".lock", "run.json", "runs.json"

# What may change between two commands on one folder, because no stored reply depends on it.
FREE = {
    "evaluate": {"settings.detector"},
    "score": {"settings.detector"},
    "study": {"settings.alpha", "settings.layer", "settings.controls"},
}
ALWAYS_FREE = {"model.device", "model.revision", "model.fingerprint"}  # `weights` covers these.
COMPARED = ("kind", "model", "tasks", "prompts", "settings")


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
        return [folder / run for run in json.loads((folder / JOINED).read_bytes())["runs"]]
    read_manifest(folder)
    return [folder]


def stored_manifest(folder: Path, wanted: Mapping[str, Any]) -> dict[str, Any] | None:
    """The folder's `run.json`, if any. It must agree with all that is known of the new run."""
    if not (folder / MANIFEST).exists():
        return None
    stored = read_manifest(folder)
    differences = [
        f"{name} was {_brief(old)} and is now {_brief(new)}"
        for key in COMPARED
        for name, old, new in _differences(key, stored[key], wanted[key])
        if name not in FREE[wanted["kind"]] | ALWAYS_FREE
    ]
    if differences:
        shown = differences[:1] if stored["kind"] != wanted["kind"] else differences
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(shown)}. "
            "Give another --output, or delete the folder."
        )
    return stored


def fixed_settings(manifest: Mapping[str, Any]) -> list[Any]:
    free = FREE[manifest["kind"]]
    settings = {k: v for k, v in manifest["settings"].items() if f"settings.{k}" not in free}
    return [list(manifest["tasks"].items()), list(manifest["prompts"].items()), settings]


def _differences(name: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if name in ("tasks", "prompts") and list(old) != list(new):  # Their order matters too.
        yield name, ",".join(old), ",".join(new)
    elif isinstance(old, dict) and isinstance(new, dict):
        # Before the model loads, only its name is known.
        for key in new if name == "model" else old | new:
            yield from _differences(f"{name}.{key}", old.get(key), new.get(key))
    elif old != new and name.startswith("tasks.") and name.endswith(".digest"):
        yield f"the digest of {name[6:-7]}'s questions, answers and photos", old, new
    elif old != new and not name.endswith(".caveat"):
        yield name, old, new


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 70 else f"{text[:34]}…{text[-34:]}"
