"""One reader for every table that users bring: CSV, TSV, .xlsx, Parquet, JSON and JSON Lines."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from harness.data import sample_logs
from harness.data.json_files import read_objects, read_text
from harness.data.rows import Column, MissingColumnError, Row, column_name, lacking
from harness.errors import InputError, listing, unknown

__all__ = ["Row", "columns_of", "read_table"]

DELIMITERS = ",;\t|"
TITLE_LINES = 20
"""How far down a table its header may be."""


class Header(NamedTuple):
    line: int
    """From 0."""
    names: list[str]
    where: str
    """The delimiter, or the sheet, in which it was found."""


def read_table(path: Path, columns: Sequence[Column], sheet: str | None = None) -> list[Row]:
    """The rows of a file that must have `columns`, which also tell its header from a title."""
    if not path.is_file():
        raise InputError(f"Cannot read {path}: No such file. Check the path.")
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            return list(_workbook(path, columns, sheet))
        case ".xls" | ".xlsb" | ".ods" | ".numbers":
            raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
        case ".parquet":
            from harness.data.arrow import read_parquet

            rows = list(read_parquet(path))
        case suffix if "json" in suffix or _first_mark(path) in (b"{", b"[{"):
            rows = sample_logs.flatten(list(read_objects(path)))
        case _:
            return list(_delimited(path, columns))
    if rows and (missing := lacking(columns, present := columns_of(rows))):
        raise MissingColumnError(path, missing, present)
    return rows


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list({name: None for row in rows for name in row.fields})


def _first_mark(path: Path) -> bytes:
    """Scripts write JSON Lines under any name, such as `answers.txt`."""
    with path.open("rb") as file:
        start = b"".join(file.read(100).removeprefix(b"\xef\xbb\xbf").split())
    return start.partition(b'"')[0]


def _delimited(path: Path, columns: Sequence[Column]) -> Iterator[Row]:
    lines = [f"{line}\n" for line in read_text(path).split("\n")]
    csv.field_size_limit(2**31 - 1)  # A cell may hold a photo.
    candidates = (
        _header(number, cells, delimiter)
        for number, line in enumerate(lines[:TITLE_LINES])
        for delimiter in DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    )
    top, names, delimiter = _likeliest(path, candidates, columns)
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for cells in reader:
            if "".join(cells[len(names) :]).strip():
                raise InputError(
                    f"{path}, line {line}: more cells than columns. "
                    f"Quote text that holds {delimiter!r}."
                )
            yield from _row(path, f"line {line}", names, cells)
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {' '.join(str(error).split())}. "
            'Put a cell that holds " in quotes, and double the marks inside it.'
        ) from None


def _workbook(path: Path, columns: Sequence[Column], sheet: str | None) -> Iterator[Row]:
    from harness.data.workbooks import read_sheets

    sheets = read_sheets(path)
    if sheet and sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    candidates = [
        _header(number - 1, list(cells.values()), name)
        for name in ([sheet] if sheet else sheets)
        for number, cells in islice(sheets[name].items(), TITLE_LINES)
    ]
    fitting = {found.where: None for found in candidates if not lacking(columns, found.names)}
    if len(fitting) > 1:
        raise InputError(
            f"{path} has such a table on more than one sheet: {listing(list(fitting))}. "
            "Hide the others or, for questions and answers, add --task-args sheet=NAME."
        )
    top, names, sheet = _likeliest(path, candidates, columns)
    grid = sheets.get(sheet, {})
    for number, cells in grid.items():
        if number > top + 1:
            under_header = [cells.get(column, "") for column in grid[top + 1]]
            yield from _row(path, f"sheet {sheet}, row {number}", names, under_header)


def _header(line: int, cells: Sequence[Any], where: str) -> Header:
    names = [column_name(cell[:200]) if isinstance(cell, str) else "" for cell in cells]
    while names and not names[-1]:
        names.pop()
    return Header(line, names, where)


def _likeliest(path: Path, candidates: Iterable[Header], columns: Sequence[Column]) -> Header:
    """The first line with the most of `columns`; without any, the first of several cells."""
    header = min(
        candidates,
        key=lambda found: (len(lacking(columns, found.names)), sum(map(bool, found.names)) < 2),
        default=Header(0, [], ""),
    )
    names = [name for name in header.names if name]
    if missing := lacking(columns, names):
        raise MissingColumnError(path, missing, names)
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{path} has more than one column {listing(twice)}. Rename or remove one.")
    return header


def _row(path: Path, place: str, names: Sequence[str], cells: Sequence[Any]) -> Iterator[Row]:
    """Nothing for an empty row, or for the header, which joined files repeat."""
    padded = [*cells, *[""] * (len(names) - len(cells))]
    fields = {name: cell for name, cell in zip(names, padded, strict=False) if name}
    is_header = all(column_name(str(cell)[:200]) == name for name, cell in fields.items())
    if not is_header and any(str(cell).strip() for cell in fields.values()):
        yield Row(path, place, fields)
