"""Writes a run's items and judged replies as the files that users and the report read."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from harness.data.sample import Sample
from harness.store import files
from harness.store.manifest import Manifest
from harness.store.run import RECORD_COLUMNS, REPLY_FILES

READABLE = ["image", "question", "split", "outcome", "score", "scorer"]
"""What `records.jsonl` adds, so that it can be read alone."""


def finish(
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
            _write(folder / name, lines[RECORD_COLUMNS.names + READABLE])
            _write_submissions(folder, sample, lines)
        else:
            _write(folder / name, lines[RECORD_COLUMNS.names])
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
