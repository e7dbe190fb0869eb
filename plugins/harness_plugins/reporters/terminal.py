"""The summary, its table and the notes. The rest is for the page."""

import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from harness.errors import one_line
from harness.report.blocks import Number, Summary, Table, plain
from harness.report.content import Document
from harness_plugins.reporters.text import columns, numeric, unbroken

WIDTH = 110


def text(document: Document) -> str:
    summary = document.summary
    parts = [
        f"{_wrapped(document.title)}\n{_wrapped(plain(summary.headline))}",
        _points(summary),
        _table(summary.table) if summary.table else "",
        "\n".join(_wrapped(note, "Note: ") for note in document.notes),
    ]
    return "\n\n".join(filter(None, parts))


def _wrapped(words: str, label: str = "") -> str:
    return textwrap.fill(
        one_line(words),
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
    )


def _points(summary: Summary) -> str:
    indent = max((len(label) for label, _ in summary.points), default=0) + 2
    lines = [_wrapped(plain(said), one_line(label).ljust(indent)) for label, said in summary.points]
    if summary.command:
        lines.append(" " * indent + one_line(summary.command))  # Unbroken, so that it pastes.
    return "\n".join(lines)


def _table(table: Table) -> str:
    """Intervals go under their values where they would not fit beside them."""
    grid = _grid(table, [_beside(column) for column in columns(table)])
    if max(map(len, grid.splitlines())) > WIDTH:
        grid = _grid(table, [list(map(_stacked, column)) for column in columns(table)])
    return f"{_wrapped(table.title)}\n{grid}"


def _beside(column: Sequence[str | Number]) -> list[str]:
    """Intervals are padded, so that the values before them line up."""
    room = max((len(e.interval) for e in column if isinstance(e, Number)), default=0)
    if not room:
        return [one_line(str(entry)) for entry in column]
    numbers = (entry if isinstance(entry, Number) else Number(entry) for entry in column)
    return [f"{one_line(number.text)} {number.interval:>{room}}" for number in numbers]


def _stacked(entry: str | Number) -> str:
    if isinstance(entry, Number):
        return f"{one_line(entry.text)}\n{entry.interval}".strip()
    return textwrap.fill(one_line(entry), 28)


def _grid(table: Table, laid: Sequence[Sequence[str]]) -> str:
    """`laid` has each column's entries."""
    headers = [textwrap.fill(unbroken(text), 12, break_long_words=False) for text in table.headers]
    align = ["right" if is_number else "left" for is_number in numeric(table)]
    lines = zip(*laid, strict=True)
    return tabulate(lines, headers, colalign=align, disable_numparse=True, preserve_whitespace=True)
