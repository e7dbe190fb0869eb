"""The rows of a Parquet file, or of any other Arrow table."""

import json
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.items import Photo
from harness.data.json_files import Decoder
from harness.data.rows import Row, column_name, number_text
from harness.errors import InputError


def read_parquet(path: Path) -> Iterator[Row]:
    try:
        with pq.ParquetFile(path) as file:
            table = pa.Table.from_batches(file.iter_batches(256), file.schema_arrow)
    except (OSError, pa.ArrowException) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot read {path}: {cause} Check that it is whole.") from None
    return arrow_rows(table, path)


def arrow_rows(table: pa.Table, origin: Path | str) -> Iterator[Row]:
    columns = {
        column_name(name): _values(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level")  # pandas' row numbers
    }
    for number, values in enumerate(zip(*columns.values(), strict=True), 1):
        yield Row(origin, f"row {number}", dict(zip(columns, values, strict=True)))


def _values(column: pa.ChunkedArray) -> list[Any]:
    if _holds_bytes(column.type):
        return [_photo(cell) for cell in column]
    # By way of JSON, so that numbers at any depth become text, as they do in a JSON file.
    text = json.dumps(column.to_pylist(), default=str)
    return list(Decoder(parse_float=lambda number: number_text(float(number))).decode(text))


def _holds_bytes(kind: pa.DataType) -> bool:
    parts = (kind.field(index).type for index in range(kind.num_fields))
    return kind in (pa.binary(), pa.large_binary()) or any(map(_holds_bytes, parts))


def _photo(cell: Any) -> Any:
    """`datasets` stores a photo as `{bytes, path}`, where either may be missing."""
    if not cell.is_valid:
        return None
    if isinstance(cell, pa.ListScalar):
        return [_photo(part) for part in cell]
    if isinstance(cell, pa.StructScalar):
        stored, path = cell.get("bytes"), cell.get("path")
        return (stored is not None and _photo(stored)) or _at(path and path.as_py())
    return Photo("", cell.as_py)


def _at(path: Any) -> Any:
    """`datasets` leaves the photos of a zipped folder in their archive."""
    zipped = re.fullmatch(r"zip://(.+)::((?!.*://).+)", str(path))
    return Photo("", partial(_unzipped, Path(zipped[2]), zipped[1])) if zipped else path


def _unzipped(archive: Path, member: str) -> bytes:
    try:
        return _opened(archive, archive.stat().st_mtime_ns).read(member)
    except (KeyError, BadZipFile, zlib.error) as error:
        raise OSError(f"{archive}: {error}") from None


@lru_cache(16)
def _opened(archive: Path, modified: int) -> ZipFile:
    """Opening one reads its whole index, which is too slow to do for each photo."""
    return ZipFile(archive)
