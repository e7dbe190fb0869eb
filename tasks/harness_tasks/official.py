"""What the benchmarks share: their rows and photos, from official files or the Hub's copy."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from harness.data.json_files import as_row
from harness.data.rows import Row, check_column
from harness.errors import InputError, listing
from harness.plugin import Item, Photo, Source

FindPhoto = Callable[[Row, str], Photo]
"""The photo of a row, given its name. It is not touched."""
FIX = "Download the official files and give their folder with --data."


def question_files(data: Path, task: str, *patterns: str) -> list[Path]:
    """The file that `--data` names, or else those that fit the first pattern that any does."""
    if data.is_file():
        return [data]
    for pattern in patterns:
        for folder in (data / task, data):
            # A Mac leaves a hidden "._" twin beside each file that it copies.
            if files := [file for file in folder.glob(pattern) if not file.name.startswith(".")]:
                return sorted(files)
    raise InputError(
        f"No {task} questions ({patterns[0]}) in {data} or {data / task}. "
        "Give --data the question file or its folder."
    )


def items(
    rows: Iterable[Row],
    source: Source,
    item: Callable[[Row, FindPhoto], Item],
    folder: Path = Path("images"),
) -> list[Item]:
    """A photo is in its row, in `--images`, in the official `folder` or in `images/` beside it."""
    images = source.images or (folder if folder.is_dir() else folder.with_name("images"))
    photos: dict[str, Photo] = {}

    def photo(row: Row, name: str) -> Photo:
        if name not in photos:
            its = row.fields.get("image")
            photos[name] = Photo(name, its.source if isinstance(its, Photo) else images / name)
        return photos[name]

    found = [item(row, photo) for row in rows]
    # A seed must draw one sample from the Hub and from files. Scoring draws none, and needs the
    # data set's own order, by which lmms-eval numbers its replies.
    if source.needs_photos:
        found.sort(key=lambda item: (item.part, len(item.id), item.id))
    return checked(found, source.data or source.hub_id or "The Hub's copy")


def filled(**groups: object) -> dict[str, str]:
    """Copies of the benchmarks often lack the fields to group by."""
    return {name: str(value) for name, value in groups.items() if value}


def checked(items: list[Item], origin: object) -> list[Item]:
    if not items:
        raise InputError(f"{origin} holds no questions. Check that it is the right one.")
    if twice := [id for id, count in Counter(item.id for item in items).items() if count > 1]:
        raise InputError(f"{origin} has duplicate ids: {listing(twice)}. Make each one unique.")
    return items


def hub_rows(hub_id: str, pattern: str, needed: str = "image") -> Iterator[Row]:
    """Each `image` stays in its file until it is needed, since most are copies."""
    import pyarrow.parquet as pq

    for path in _hub_files(hub_id, pattern):
        try:
            with pq.ParquetFile(path) as file:
                check_column(hub_id, [needed], present := file.schema_arrow.names, FIX)
                texts = [name for name in present if name != "image"]
                groups = [file.read_row_group(n, texts) for n in range(file.num_row_groups)]
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {cause(error)}. {FIX}") from None
        for group, table in enumerate(groups):
            for at, fields in enumerate(table.to_pylist()):
                photo = Photo("", partial(_read_photo, path, group, at))
                yield as_row(path, f"row {at + 1} of group {group + 1}", fields, {"image": photo})


def _hub_files(hub_id: str, pattern: str) -> list[Path]:
    folder = Path(hub_id).expanduser()
    files = sorted((folder if folder.is_dir() else _download(hub_id, pattern)).rglob(pattern))
    if not files:
        raise InputError(f"{hub_id} has no files named {pattern}. {FIX}")
    # Without a network, the cache gives whatever an interrupted download left.
    shards = re.search(r"-of-(\d+)", files[0].name)
    if shards and len(files) < (total := int(shards[1])):
        raise InputError(
            f"Only {len(files)} of {hub_id}'s {total} files are here. "
            "Run again with a network, or give the official files' folder with --data."
        )
    return files


def _download(hub_id: str, pattern: str) -> Path:
    """Only the split's files; without a network, those that were downloaded before."""
    from huggingface_hub import snapshot_download

    only = [pattern, f"*/{pattern}"]
    try:
        return Path(snapshot_download(hub_id, repo_type="dataset", allow_patterns=only))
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
