"""Writes files so that a crash leaves the old one or the new one, and names a damaged one."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonlines
from msgspec import DecodeError
from safetensors import SafetensorError

from harness.errors import InputError

PARTIAL = ".partial"


def damage(path: Path, remedy: str = "Run its command again to mend it.") -> InputError:
    return InputError(f"{path} is {'damaged' if path.exists() else 'missing'}. {remedy}")


@contextmanager
def naming_damage(path: Path, *remedy: str) -> Iterator[None]:
    """Around the code that reads one of our own files."""
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, TypeError, SafetensorError, DecodeError):
        raise damage(path, *remedy) from None


def count_lines(path: Path) -> int:
    with path.open("rb") as lines:
        return sum(1 for line in lines if line.strip())


def slug(name: str) -> str:
    """A user's text as part of a file's name."""
    return re.sub(r"[^\w.+-]+", "_", name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as partial, jsonlines.open(partial, "w") as writer:
        writer.write_all(rows)
