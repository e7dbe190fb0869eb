"""A finished run, as its folder holds it. Reading one needs no model and no photos."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray
from safetensors.numpy import load_file

from harness.errors import InputError

FORMAT_VERSION = 1
REPLY_FILES = ("records.jsonl", "sweeps.jsonl", "controls.jsonl")
REPLY_COLUMNS = pa.schema(
    {
        "task": pa.string(),
        "id": pa.string(),
        "condition": pa.string(),
        "arm": pa.string(),
        "layer": pa.int16(),
        "alpha": pa.float64(),
        "draw": pa.int16(),
        "response": pa.string(),
        "confidence": pa.float32(),
        "truncated": pa.bool_(),
        "refused": pa.bool_(),
    }
)


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade harness."
        )


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    try:
        manifest: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        check_version(manifest["format_version"], path)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a run's folder: it has no valid run.json.") from None
    return manifest


@dataclass(frozen=True)
class Run:
    """`docs/formats.md` describes each file."""

    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        if not manifest["finished"]:
            raise InputError(f"{folder} is unfinished. Run its command again to finish it.")
        return cls(folder, manifest)

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row an item: task, id, image, photo, question, answers, groups, split."""
        return pd.DataFrame(self._lines("items.jsonl"))

    def replies(self) -> pd.DataFrame:
        """Every raw reply, with `REPLY_COLUMNS`."""
        options = pyarrow.json.ParseOptions(
            explicit_schema=REPLY_COLUMNS, unexpected_field_behavior="ignore"
        )
        paths = [path for name in REPLY_FILES if (path := self.folder / name).exists()]
        tables = (pyarrow.json.read_json(path, parse_options=options) for path in paths)
        replies: pd.DataFrame = pa.concat_tables(tables).to_pandas(strings_to_categorical=True)
        pa.default_memory_pool().release_unused()
        return replies

    @cached_property
    def measures(self) -> dict[str, NDArray[np.float32]]:
        """A study's readings by layer, with a first axis that follows `items`."""
        path = self.folder / "measures.safetensors"
        return load_file(path) if path.exists() else {}

    def thumbnails(self) -> dict[str, str]:
        """Base64 WebP by the items' `photo`. A run may have few or none."""
        if not (self.folder / "thumbnails.jsonl").exists():
            return {}
        return {row["photo"]: row["webp"] for row in self._lines("thumbnails.jsonl")}

    def _lines(self, name: str) -> list[dict[str, Any]]:
        with (self.folder / name).open("rb") as lines:
            return [json.loads(line) for line in lines]
