"""JSON and JSON Lines, as people save them."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness.data.rows import Row, column_name
from harness.errors import InputError

_Decoder = partial(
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


def as_row(origin: Path | str, place: str, value: object) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{origin}, {place}: expected a JSON object. Check that it is the file.")
    return Row(origin, place, {column_name(key): field for key, field in value.items()})


def _not_json(path: Path, error: json.JSONDecodeError) -> InputError:
    return InputError(
        f"{path}, line {error.lineno}: not valid JSON ({error.msg.removesuffix(' at')}). "
        "Correct it, or copy the file again if it was cut short."
    )
