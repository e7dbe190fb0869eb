"""JSON and JSON Lines, as people save them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness.data.rows import KNOWN, Row, column_name
from harness.errors import InputError

Hook = Callable[[dict[str, Any]], Any]
"""Replaces each object as it is read."""
Decoder = partial(
    json.JSONDecoder,
    parse_int=str,
    parse_float=lambda number: number.removesuffix(".0"),  # as pandas writes a whole number
    parse_constant=lambda _: None,
)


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


def read_objects(
    path: Path, columns: Sequence[str] = (), hook: Hook | None = None
) -> Iterator[Row]:
    """The rows of JSON Lines, an array, or a lone object with no usual column nor `columns`."""
    text, decoder = read_text(path), Decoder(object_hook=hook)
    # Joining files leaves their byte-order marks between the objects.
    start, end, line, counted = re.compile(r"[^\s\ufeff]"), 0, 1, 0
    while found := start.search(text, end):
        line += text.count("\n", counted, found.start())
        counted, is_first = found.start(), not end
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg.removesuffix(' at')}). "
                "Correct it, or copy the file again if it was cut short."
            ) from None
        if isinstance(value, list):
            yield from (as_row(path, f"entry {n}", entry) for n, entry in enumerate(value, 1))
            continue
        row = as_row(path, f"line {line}", value)
        is_alone = is_first and not start.search(text, end)
        is_keyed = is_alone and row.fields.keys().isdisjoint([*KNOWN, *columns])
        yield from _keyed(path, value) if is_keyed else [row]


def _keyed(path: Path, whole: dict[str, Any]) -> Iterator[Row]:
    """Lists of rows by split, with the settings beside them; or rows, or bare replies, by id."""
    settings = {column_name(key): value for key, value in whole.items() if isinstance(value, str)}
    lists = {key: value for key, value in whole.items() if value and isinstance(value, list)}
    splits = {key: entries for key, entries in lists.items() if isinstance(entries[0], dict)}
    for split, entries in splits.items():
        shared = settings | ({"split": split} if len(splits) > 1 else {})
        yield from (as_row(path, f"{split} {n}", one, shared) for n, one in enumerate(entries, 1))
    if not splits:
        for id, entry in whole.items():
            fields = entry if isinstance(entry, dict) else {"response": entry}
            yield as_row(path, f"key {id!r}", fields, {"id": id})


def as_row(origin: Path | str, place: str, value: object, shared: Mapping[str, Any] = {}) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{origin}, {place}: expected a JSON object. Check that it is the file.")
    fields = {column_name(key): field for key, field in value.items()}
    return Row(origin, place, {**shared, **fields} if shared else fields)
