"""Tables for a spreadsheet or a script: unrounded, with bounds in columns of their own."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from harness.report.blocks import Number, Table
from harness.report.content import Document
from harness_plugins.reporters.examples import examples
from harness_plugins.reporters.text import columns


def write(document: Document) -> dict[str, str]:
    return {f"tables/{t.name}.csv": as_csv(t) for t in [*document.tables, examples(document)]}


def as_csv(table: Table) -> str:
    named = zip(table.headers, columns(table), strict=True)
    fields = [field for header, column in named for field in _fields(header, column)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*fields, strict=True))
    return text.getvalue()


def escape(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def _fields(header: str, column: Sequence[str | Number]) -> Iterator[list[str | float]]:
    yield [escape(header), *map(_value, column)]
    numbers = [entry if isinstance(entry, Number) else Number() for entry in column]
    if any(number.interval for number in numbers):
        yield [escape(f"{header} low"), *("n/a" if n.low is None else n.low for n in numbers)]
        yield [escape(f"{header} high"), *("n/a" if n.high is None else n.high for n in numbers)]


def _value(entry: str | Number) -> str | float:
    if isinstance(entry, str):
        return escape(entry)
    return escape(entry.text) if entry.value is None else entry.value
