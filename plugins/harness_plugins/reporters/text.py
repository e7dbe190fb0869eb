"""What all formats need to know about text and columns."""

import re

from harness.errors import one_line
from harness.report.blocks import Number, Table


def unbroken(header: str) -> str:
    """So that no line ends within "n = 36"."""
    return one_line(header).replace(" = ", "=")


def typeset(text: str) -> str:
    """A number's text with true minus signs."""
    return re.sub(r"(?<![\w.])-(?=\d)", "−", text)


def columns(table: Table) -> list[list[str | Number]]:
    return [[line[at] for line in table.lines] for at in range(len(table.headers))]


def numeric(table: Table) -> list[bool]:
    """For each column, whether it holds numbers."""
    return [any(isinstance(entry, Number) for entry in column) for column in columns(table)]
