"""`work/`: every reply that a run ever got, found again by its request.

A unit adds one file of replies, and one of tensors if it read hidden states. Files are only
added, so a run can resume, grow or change its steering, and ask for nothing twice.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError, safe_open

from harness.data.sample import digest
from harness.errors import InputError
from harness.requests import Reply
from harness.store import files
from harness.store.run import REPLY_COLUMNS, read_lines, reply_columns

if TYPE_CHECKING:
    from torch import Tensor

RequestKey = tuple[str, str]
"""A request, as the digests of its item and of its variant."""

COLUMNS = pa.schema(
    {"item": pa.string(), "variant": pa.string(), "first_token": pa.int32()}
    | REPLY_COLUMNS
    | {"confidence": pa.float64()}
)


@dataclass(frozen=True)
class Readings:
    """The tensors that one observer stored, with a row for each item."""

    places: Mapping[str, tuple[Path, int]]
    """By an item's digest, its file and its row there."""

    def by_file(self, items: Sequence[str]) -> Iterator[tuple[Any, list[int], list[int]]]:
        """Each open file, its rows of `items`, and their positions in `items`."""
        wanted = defaultdict(list)
        for position, item in enumerate(items):
            path, row = self.places[item]
            wanted[path].append((row, position))
        for path, pairs in wanted.items():
            with safe_open(path, "pt") as file:
                yield file, [row for row, _ in pairs], [position for _, position in pairs]

    def tensor(self, name: str, items: Sequence[str], *index: int | slice) -> Tensor:
        """In float32 and in the order of `items`. `index` picks among the axes after the first."""
        import torch

        whole = torch.empty(0)
        for file, rows, positions in self.by_file(items):
            part = file.get_slice(name)[:, *index][rows].float()
            if not whole.numel():
                whole = torch.empty(len(items), *part.shape[1:])
            whole[positions] = part
        return whole


@dataclass(frozen=True)
class Work:
    folder: Path
    """The run's."""

    def replies(self) -> pd.DataFrame:
        """A row a request, with `COLUMNS`. A reply takes the place of an earlier failure."""
        tables = [COLUMNS.empty_table()]
        for path in sorted(self.folder.glob("work/*.jsonl")):
            with suppress(InputError):  # What a damaged file held is asked again.
                tables.append(read_lines(path, COLUMNS))
        stored: pd.DataFrame = pa.concat_tables(tables).to_pandas(strings_to_categorical=True)
        stored = stored.sort_values("failure", na_position="first", kind="stable")
        return stored.drop_duplicates(["item", "variant"])

    def readings(self, observer: str) -> Readings:
        places: dict[str, tuple[Path, int]] = {}
        for path in sorted(self.folder.glob(f"work/*-{observer}.safetensors")):
            with suppress(SafetensorError), safe_open(path, "np") as file:
                items = json.loads(file.metadata()["items"])
                places |= {item: (path, row) for row, item in enumerate(items)}
        return Readings(places)

    def add_replies(self, stage: str, results: Mapping[RequestKey, Reply]) -> None:
        path = self.folder / "work" / f"{stage}-{digest([list(results)])}.jsonl"
        files.write_lines(path, (_line(key, result) for key, result in results.items()))

    def add_readings(
        self, observer: str, items: Sequence[str], tensors: Mapping[str, Tensor]
    ) -> None:
        from safetensors.torch import save

        contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        path = self.folder / "work" / f"{digest([items])}-{observer}.safetensors"
        files.write_bytes(path, save(contiguous, {"items": json.dumps(items)}))


def _line(key: RequestKey, reply: Reply) -> dict[str, Any]:
    line = {"item": key[0], "variant": key[1], "first_token": next(iter(reply.tokens), None)}
    return line | reply_columns(reply) | ({"was_split": True} if reply.was_split else {})
