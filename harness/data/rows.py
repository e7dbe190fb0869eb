"""One row of a user's file, whatever its format."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.errors import InputError, listing

Column = str | tuple[str, ...]
"""A column's name, or the names that it may go by."""


@dataclass(frozen=True, slots=True)
class Embedded:
    """A photo that is stored in a table. It stays there until it is needed."""

    read: Callable[[], bytes]


@dataclass(frozen=True, slots=True)
class Unclear:
    """A workbook's cell that no longer says what was typed into it. Using it is an error."""

    problem: str
    label: str = ""
    """Good enough to name a group."""


@dataclass(frozen=True, slots=True)
class Row:
    origin: Path | str
    place: str
    """Such as `line 7`."""
    fields: Mapping[str, Any]
    """By `column_name`. Numbers are text, so that `007` and `2.50` stay as they were written."""

    def value(self, name: str) -> Any:
        if isinstance(value := self.fields.get(name), Unclear):
            raise self.error(f"{name!r} {value.problem}")
        return value

    def text(self, *names: str) -> str:
        """The first of these fields that is filled in, trimmed; empty if none is."""
        for name in names:
            value = self.value(name)
            if isinstance(value, list | dict | Embedded):
                raise self.error(f"{name!r} holds a list or an object. Give it one value.")
            if value is not None and (text := str(value).replace("\0", "").strip()):
                return well_formed(text)
        return ""

    def need(self, *names: str) -> str:
        if text := self.text(*names):
            return text
        filled = listing([name for name, value in self.fields.items() if value]) or "nothing"
        raise self.error(f"no {names[0]!r}, only {filled}. Fill it in or remove the row.")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}, {self.place}: {problem}")


@lru_cache(1024)
def column_name(heading: str) -> str:
    """In lower case, with underscores for spaces."""
    return "_".join(heading.replace("\ufeff", "").lower().split())


def number_text(number: float) -> str:
    """Tables store whole numbers as floats too, and a missing one as NaN."""
    if isinstance(number, int) or number.is_integer():
        return str(int(number))
    return f"{number:.15g}".replace("nan", "")


def well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no file or terminal can hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def lacking(columns: Sequence[Column], present: Collection[str]) -> list[str]:
    spellings = ((column,) if isinstance(column, str) else column for column in columns)
    return [names[0] for names in spellings if not any(name in present for name in names)]


class MissingColumnError(InputError):
    def __init__(self, origin: object, missing: Sequence[str], present: Collection[str]) -> None:
        wanted, found = " or ".join(map(repr, missing)), listing(list(present), 40)[:600]
        super().__init__(f"{origin} has no column {wanted}, only {found!r}.")
        self.missing = missing
