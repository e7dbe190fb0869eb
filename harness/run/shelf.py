"""A unit's files under `work/`: its replies, and any tensors beside them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jsonlines

from harness.data.sample import Entry
from harness.requests import Reply
from harness.run.plan import Variant
from harness.store import files

if TYPE_CHECKING:
    from torch import Tensor

Key = tuple[str, str, str]
Row = dict[str, Any]


def key(entry: Entry, variant: Variant) -> Key:
    return entry.task, entry.item.id, variant.key


def as_row(key: Key, reply: Reply) -> Row:
    task, id, variant = key
    return {
        "task": task,
        "id": id,
        "variant": variant,
        "response": reply.text,
        "confidence": None if reply.confidence is None else round(reply.confidence, 5),
        "truncated": reply.truncated,
        "refused": reply.refused,
        "first_token": reply.tokens[0] if reply.tokens else None,
    } | ({"was_split": True} if reply.was_split else {})


@dataclass(frozen=True)
class Shelf:
    replies: Path

    @property
    def tensors(self) -> Path:
        return self.replies.with_suffix(".safetensors")

    def read(self) -> dict[Key, Row]:
        """A damaged file counts as absent, so that the unit runs again as it first did."""
        try:
            with jsonlines.open(self.replies) as rows:
                return {(row["task"], row["id"], row["variant"]): row for row in rows}
        except (FileNotFoundError, ValueError):
            return {}

    def write(self, rows: Mapping[Key, Row], tensors: Mapping[str, Tensor]) -> None:
        """The replies go last: they mark the unit as done."""
        if tensors:
            from safetensors.torch import save

            files.write_bytes(self.tensors, save({k: v.contiguous() for k, v in tensors.items()}))
        files.write_lines(self.replies, rows.values())
