"""A finished run's files, written and read. Reading needs no model and no photos."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from safetensors.numpy import load_file

from harness.data.items import NO_PHOTO, Item, Photo
from harness.data.messages import Message
from harness.data.sample import Sample
from harness.errors import InputError
from harness.requests import Reply
from harness.store import files, upgrade
from harness.store.files import count_lines, damage, naming_damage
from harness.store.manifest import Manifest

ITEM_KEYS = ["task", "id", "image", "photo", "question", "answers", "groups", "split"]
RECORDS, LABELS = "records.jsonl", "labels.jsonl"
REPLY_FILES = (RECORDS, "sweeps.jsonl", "controls.jsonl")
REPLY_COLUMNS = {
    "response": pa.string(),
    "confidence": pa.float32(),
    "truncated": pa.bool_(),
    "refused": pa.bool_(),
    "failure": pa.string(),
}
"""A `Reply` in any file."""
RECORD_COLUMNS = pa.schema(
    dict.fromkeys(("task", "id", "condition", "arm"), pa.string())
    | {"layer": pa.int16(), "alpha": pa.float64(), "draw": pa.int16()}
    | REPLY_COLUMNS
    | {"gate_score": pa.float64(), "cause": pa.string()}
)
READABLE = ["image", "question", "split", "outcome", "score", "scorer"]
"""What `records.jsonl` adds, so that it can be read alone."""


def reply_columns(reply: Reply) -> dict[str, Any]:
    confidence = None if reply.confidence is None else round(reply.confidence, 5)
    values = reply.text, confidence, reply.truncated, reply.refused, reply.failure
    return dict(zip(REPLY_COLUMNS, values, strict=True))


def read_lines(path: Path, columns: pa.Schema) -> pa.Table:
    """Not by pyarrow's own reader, which refuses a line of a megabyte."""
    tables, decode = [columns.empty_table()], msgspec.json.Decoder(dict).decode_lines
    with naming_damage(path), path.open("rb") as file:
        while lines := file.readlines(2**20):
            tables.append(pa.Table.from_pylist(decode(b"".join(lines)), columns))
    return pa.concat_tables(tables)


@dataclass(frozen=True)
class Run:
    """`docs/formats.md` describes each file."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = Manifest.read(folder)
        if not manifest.finished:
            raise InputError(f"{folder} is unfinished. Run its command again to finish it.")
        # A file that was cut at a line's end reads well, and would give other figures.
        for name, count in manifest.lines.items():
            with naming_damage(folder / name):
                if count_lines(folder / name) != count:
                    raise damage(folder / name)
        return cls(folder, manifest)

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row for each line of `items.jsonl`."""
        with naming_damage(path := self.folder / "items.jsonl"):
            lines, version = map(upgrade.item, self._lines(path)), self.manifest.format_version
            items = pd.DataFrame(x | {"photos": upgrade.photo_keys(x, version)} for x in lines)
            is_whole = items[ITEM_KEYS].notna().all(axis=None)
        if not is_whole or len(items) != sum(task.items for task in self.manifest.tasks.values()):
            raise damage(path)
        return items

    @cached_property
    def item_objects(self) -> dict[tuple[str, str], Item]:
        """By task and id. Their photos are the run's small copies."""

        @cache
        def photo(name: str, key: str) -> Photo:
            return Photo(name, lambda: base64.b64decode(self.thumbnails[key]))

        def message(stored: dict[str, Any], photos: list[Photo]) -> Message:
            parts = (part if isinstance(part, str) else photos[part] for part in stored["parts"])
            return Message(stored["role"], tuple(parts))

        items = {}
        for row in self.items.to_dict("records"):
            count = sum(not isinstance(p, str) for one in row["messages"] for p in one["parts"])
            keys = row["photos"] or [""] * (count or bool(row["image"]))  # A scored file has none.
            photos = [photo(row["image"], key) for key in keys]
            items[row["task"], row["id"]] = Item(
                row["id"],
                photos[0] if photos else NO_PHOTO,
                row["question"],
                tuple(row["answers"]),
                row["groups"],
                choices=tuple(row["choices"]),
                answerable=row["answerable"],
                messages=tuple(message(stored, photos) for stored in row["messages"]),
            )
        return items

    def replies(self) -> pd.DataFrame:
        """Every raw reply, with `RECORD_COLUMNS`."""
        records, *others = (self.folder / name for name in REPLY_FILES)
        tables = [read_lines(p, RECORD_COLUMNS) for p in (records, *filter(Path.exists, others))]
        asked = tables[0].group_by(["task", "id"]).aggregate([]).num_rows
        if not self.manifest.lines and asked < len(self.items):  # Older formats have no counts.
            raise damage(records)
        replies: pd.DataFrame = pa.concat_tables(tables).to_pandas(strings_to_categorical=True)
        pa.default_memory_pool().release_unused()
        return replies

    @cached_property
    def measures(self) -> dict[str, NDArray[np.float32]]:
        """A study's readings by layer, with a first axis that follows `items`."""
        path = self.folder / "measures.safetensors"
        with naming_damage(path):
            return load_file(path) if self.manifest.study else {}

    @cached_property
    def thumbnails(self) -> dict[str, str]:
        """Base64 WebP by the items' `photos`. A run may have few or none."""
        with naming_damage(path := self.folder / "thumbnails.jsonl"):
            return {row["photo"]: row["webp"] for row in self._lines(path)} if path.exists() else {}

    def _lines(self, path: Path) -> list[dict[str, Any]]:
        return msgspec.json.Decoder(dict).decode_lines(path.read_bytes())


def write_run(
    folder: Path,
    manifest: Manifest,
    sample: Sample,
    replies: pd.DataFrame,
    others: Mapping[str, bytes],
) -> None:
    """Marks the run as finished once all its files are written."""
    for name, content in others.items():
        files.write_bytes(folder / name, content)
    files.write_lines(folder / "items.jsonl", (entry.as_row() for entry in sample.entries))
    if sample.thumbnails:
        thumbnails = ({"photo": name, "webp": webp} for name, webp in sample.thumbnails.items())
        files.write_lines(folder / "thumbnails.jsonl", thumbnails)

    items = pd.DataFrame(
        [(e.task, e.item.id, e.item.photo.name, e.item.question, e.split) for e in sample.entries],
        columns=["task", "id", "image", "question", "split"],
    )
    for name in REPLY_FILES:
        lines = items.merge(replies[replies["file"] == Path(name).stem], on=["task", "id"])
        if lines.empty:
            (folder / name).unlink(missing_ok=True)
        elif name == REPLY_FILES[0]:
            _write(folder / name, lines.reindex(columns=RECORD_COLUMNS.names + READABLE))
            _write_submissions(folder, sample, lines)
        else:
            _write(folder / name, lines.reindex(columns=RECORD_COLUMNS.names))
    counted = (folder / name for name in ("items.jsonl", *REPLY_FILES))
    counts = {path.name: files.count_lines(path) for path in counted if path.exists()}
    replace(manifest, finished=True, lines=counts).write(folder)


def _write(path: Path, lines: pd.DataFrame) -> None:
    batches = pa.Table.from_pandas(lines, preserve_index=False).to_batches(10_000)
    files.write_lines(path, (line for batch in batches for line in batch.to_pylist()))


def _write_submissions(folder: Path, sample: Sample, records: pd.DataFrame) -> None:
    for named in sample.tasks:
        if (entry := named.task.submission) is None:
            continue
        mine = records[records["task"] == named.name]
        for (condition, arm), lines in mine.groupby(["condition", "arm"]):
            entries = list(map(entry, lines["id"].tolist(), lines["response"].tolist()))
            name = files.slug(f"{named.name}-{condition}-{arm}")
            files.write_text(folder / "submissions" / f"{name}.json", json.dumps(entries))
