"""One reader for every table that users bring: CSV, TSV, .xlsx, Parquet, JSON and JSON Lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from harness.data.json_files import read_objects, read_text
from harness.data.rows import Row, check_column, column_name
from harness.errors import InputError, listing, unknown

DELIMITERS = ",;\t|"
TITLE_LINES = 20
"""How far down a table its header may be."""
_JSON = re.compile(r'[\s\[]*\{\s*"')  # Scripts write JSON Lines under any name.

Top = dict[tuple[str, int], list[str]]
"""A table's first lines as names of columns, by delimiter or sheet and by number."""


def read_table(
    path: Path, wanted: Sequence[str], sheet: str | None = None, fix: str = ""
) -> list[Row]:
    """The rows of a file that has one of the `wanted` columns, which tell a header from a title."""
    if not path.is_file():
        raise InputError(f"Cannot read {path}: No such file. Check the path.")
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            return list(_workbook(path, wanted, sheet, fix))
        case ".xls" | ".xlsb" | ".ods" | ".numbers":
            raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
        case ".parquet":
            from harness.data.arrow import read_parquet

            rows = list(read_parquet(path))
        case suffix if "json" in suffix or _JSON.match(text := read_text(path)):
            rows = list(read_objects(path, wanted))
        case _:
            return list(_delimited(path, text, wanted, fix))
    if rows:
        check_column(path, wanted, columns_of(rows), fix)
    return rows


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list({name: None for row in rows for name in row.fields})


def _delimited(path: Path, text: str, wanted: Sequence[str], fix: str) -> Iterator[Row]:
    lines = [f"{line}\n" for line in text.split("\n")]
    csv.field_size_limit(2**31 - 1)  # A cell may hold a photo.
    first_lines = {
        (delimiter, number): _names(cells)
        for number, line in enumerate(lines[:TITLE_LINES])
        for delimiter in DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    }
    delimiter, top, names = _header(path, first_lines, wanted, fix)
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


def _workbook(path: Path, wanted: Sequence[str], sheet: str | None, fix: str) -> Iterator[Row]:
    from harness.data.workbooks import read_sheets

    sheets = read_sheets(path)
    if sheet and sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    first_rows = {
        (name, number): _names(cells.values())
        for name in ([sheet] if sheet else sheets)
        for number, cells in islice(sheets[name].items(), TITLE_LINES)
    }
    fitting = {name: None for (name, _), names in first_rows.items() if {*names} & {*wanted}}
    if len(fitting) > 1:
        raise InputError(
            f"{path} has such a table on more than one sheet: {listing(list(fitting))}. "
            "Hide the others or, for questions and answers, add --task-args sheet=NAME."
        )
    sheet, top, names = _header(path, first_rows, wanted, fix)
    for number, cells in sheets[sheet].items():
        if number > top:
            under_header = [cells.get(column, "") for column in sheets[sheet][top]]
            yield from _row(path, f"sheet {sheet}, row {number}", names, under_header)


def _names(cells: Iterable[Any]) -> list[str]:
    names = [column_name(cell[:200]) if isinstance(cell, str) else "" for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _header(path: Path, lines: Top, wanted: Sequence[str], fix: str) -> tuple[str, int, list[str]]:
    """The first line with a wanted column and, if there is one such, with several cells."""
    fits = {at: (bool({*its} & {*wanted}), sum(map(bool, its)) > 1) for at, its in lines.items()}
    place = max(fits, key=fits.__getitem__, default=("", 0))
    names = [name for name in lines.get(place, ()) if name]
    check_column(path, wanted, names, fix)
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{path} has more than one column {listing(twice)}. Rename or remove one.")
    return *place, lines[place]


def _row(path: Path, place: str, names: Sequence[str], cells: Sequence[Any]) -> Iterator[Row]:
    """Nothing for an empty row, or for the header, which joined files repeat."""
    padded = [*cells, *[""] * (len(names) - len(cells))]
    fields = {name: cell for name, cell in zip(names, padded, strict=False) if name}
    is_header = all(column_name(str(cell)[:200]) == name for name, cell in fields.items())
    if not is_header and any(str(cell).strip() for cell in fields.values()):
        yield Row(path, place, fields)
