"""Claims a folder for one process at a time, and finds the runs that a folder joins."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from harness.errors import InputError, listing
from harness.store import files
from harness.store.manifest import MANIFEST, Manifest

LOCK, JOINED = ".lock", "runs.json"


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
