"""One split of a Hub data set, or of a local folder of Parquet files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.plugin import Photo

FIX = "Download the official files and give their folder with --data."


class Split:
    """The text is read through `datasets`; the photos stay in the Parquet files.

    Loading them too would copy a photo into the cache once for each of its questions.
    """

    def __init__(self, hub_id: str, pattern: str) -> None:
        self.hub_id = hub_id
        folder = Path(hub_id).expanduser()
        if not folder.is_dir():
            folder = _download(hub_id, pattern)
        self.files = sorted(folder.rglob(pattern))
        if not self.files:
            raise InputError(f"{hub_id} has no files named {pattern}. {FIX}")
        # Without a network, the cache gives whatever an interrupted download left.
        shards = re.search(r"-of-(\d+)", self.files[0].name)
        if shards and len(self.files) < (total := int(shards[1])):
            raise InputError(
                f"Only {len(self.files)} of {hub_id}'s {total} files are here. "
                "Run again with a network, or give the official files' folder with --data."
            )

    def rows(self, needed: Sequence[str], optional: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        import datasets

        present = self._columns(needed)
        columns = [*needed, *(name for name in optional if name in present)]
        files = [str(file) for file in self.files]
        table = datasets.Dataset.from_parquet(files, split="text", columns=columns)
        for batch in table.data.to_batches():
            yield from batch.to_pylist()

    def photos(self, names: Sequence[str]) -> dict[str, Photo]:
        """Each photo by name, given the name of every row's."""
        import pyarrow.parquet as pq

        self._columns(["image"])
        places = (
            (file, group, row)
            for file in self.files
            for metadata in [pq.read_metadata(file)]
            for group in range(metadata.num_row_groups)
            for row in range(metadata.row_group(group).num_rows)
        )
        found = dict(zip(names, places, strict=True))
        return {name: Photo(name, partial(_read_photo, *place)) for name, place in found.items()}

    def _columns(self, needed: Sequence[str]) -> set[str]:
        import pyarrow.parquet as pq

        try:
            present = set.intersection(*(set(pq.read_schema(file).names) for file in self.files))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {self.hub_id}: {cause(error)}. {FIX}") from None
        if missing := [name for name in needed if name not in present]:
            raise InputError(f"{self.hub_id} has no column {', '.join(missing)}. {FIX}")
        return present


def _download(hub_id: str, pattern: str) -> Path:
    """Only the split's files; without a network, those that were downloaded before."""
    import huggingface_hub

    try:
        return Path(
            huggingface_hub.snapshot_download(
                hub_id, repo_type="dataset", allow_patterns=[pattern, f"*/{pattern}"]
            )
        )
    except Exception as error:  # its HTTP client's errors share no base with its own
        raise InputError(f"Cannot download {hub_id}: {cause(error)}. {FIX}") from None


def _read_photo(file: Path, group: int, row: int) -> bytes:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
        batches = table.iter_batches(1, [group], ["image"], use_threads=False)
        image = next(islice(batches, row, None))["image"][0].as_py()
    return (image.get("bytes") if isinstance(image, dict) else image) or b""


def cause(error: Exception) -> str:
    return str(error).strip().split("\n")[0].split(". ")[0].rstrip(".") or type(error).__name__
