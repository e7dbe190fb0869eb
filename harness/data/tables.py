"""Reading tables and JSON as people save them. Numbers stay text."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from harness.errors import InputError, listing

DELIMITERS = ",;\t|"
TITLE_LINES = 20
"""How far down a table its header may be."""

_Decoder = partial(
    json.JSONDecoder,
    parse_int=str,
    parse_float=lambda number: number.removesuffix(".0"),  # as pandas writes a whole number
    parse_constant=lambda _: None,
)


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    place: str
    """Such as `line 7`."""
    fields: Mapping[str, Any]
    """By name, in lower case and with underscores for spaces."""

    def text(self, *names: str) -> str:
        """The first of these fields that is filled in, trimmed; empty if none is."""
        for name in names:
            value = self.fields.get(name)
            if isinstance(value, list | dict):
                raise self.error(f"{name!r} holds a list or an object. Give it one value.")
            if value is not None and (text := str(value).replace("\0", "").strip()):
                return text
        return ""

    def need(self, *names: str) -> str:
        if text := self.text(*names):
            return text
        filled = listing([name for name, value in self.fields.items() if value]) or "nothing"
        raise self.error(f"no {names[0]!r}, only {filled}. Fill it in or remove the row.")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {problem}")


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Check the path.")
    return text


def read_json(path: Path, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """One JSON document. `hook` replaces each object as it is read."""
    try:
        return _Decoder(object_hook=hook).decode(read_text(path))
    except json.JSONDecodeError as error:
        raise _not_json(path, error) from None


def read_objects(path: Path) -> Iterator[Row]:
    """The objects of a JSON Lines file or of a JSON array."""
    text, decoder = read_text(path), _Decoder()
    # Joining files leaves their byte-order marks between the objects.
    start, end, line, counted = re.compile(r"[^\s\ufeff]"), 0, 1, 0
    while found := start.search(text, end):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise _not_json(path, error) from None
        if isinstance(value, list):
            for number, entry in enumerate(value, 1):
                yield as_row(path, f"entry {number}", entry)
        else:
            yield as_row(path, f"line {line}", value)


def as_row(path: Path, place: str, value: object) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{path}, {place}: expected a JSON object. Check that it is the file.")
    return Row(path, place, {_name(key): field for key, field in value.items()})


def read_table(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The rows of a CSV or TSV file below its header, the first line that has `columns`."""
    lines = io.StringIO(read_text(path)).readlines()
    top, delimiter, header = _find_header(path, lines, columns)
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for cells in reader:
            fields = {name: cell for name, cell in zip(header, cells, strict=False) if name}
            row = Row(path, f"line {line}", dict.fromkeys(filter(None, header), "") | fields)
            if "".join(cells[len(header) :]).strip():
                raise row.error(f"more cells than columns. Quote text that holds {delimiter!r}.")
            is_header = all(_name(row.text(column)) == column for column in columns)
            if "".join(fields.values()).strip() and not is_header:
                yield row
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {' '.join(str(error).split())}. "
            'Put a cell that holds " in quotes, and double the marks inside it.'
        ) from None


def _find_header(
    path: Path, lines: Sequence[str], columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    candidates = [
        (number, delimiter, [_name(cell) for cell in cells])
        for number, line in enumerate(lines[:TITLE_LINES])
        for delimiter in DELIMITERS
        for cells in csv.reader(
            [line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True
        )
    ]
    top, delimiter, header = max(candidates, key=lambda found: _likeness(found[2], columns))
    names = [name for name in header if name]
    if missing := [repr(column) for column in columns if column not in names]:
        raise InputError(
            f"{path} has no column {' or '.join(missing)}, only {listing(names)[:200]!r}. "
            f"Its header must name {' and '.join(columns)}."
        )
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{path} has more than one column {listing(twice)}. Rename or remove one.")
    return top, delimiter, header[: header.index(names[-1]) + 1]


def _likeness(names: Sequence[str], columns: Sequence[str]) -> tuple[int, bool]:
    """Without any of the columns, the first line of several cells is the likely header."""
    return sum(column in names for column in columns), sum(map(bool, names)) > 1


@lru_cache(1024)
def _name(heading: str) -> str:
    return "_".join(heading.replace("\ufeff", "").lower().split())


def _not_json(path: Path, error: json.JSONDecodeError) -> InputError:
    return InputError(
        f"{path}, line {error.lineno}: not valid JSON ({error.msg.removesuffix(' at')}). "
        "Correct it, or copy the file again if it was cut short."
    )
