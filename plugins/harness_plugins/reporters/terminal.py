"""The summary, its table and the notes. The rest is for the page."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from harness.report.blocks import Number, Summary, Table, plain
from harness.report.content import Document
from harness_plugins.reporters.text import columns, numeric, one_line, unbroken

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
    lines = _grid(table, [_beside(column) for column in columns(table)])
    if max(map(len, lines)) > WIDTH:
        lines = _grid(table, [list(map(_stacked, column)) for column in columns(table)])
    return "\n".join([_wrapped(table.title), *lines])


def _beside(column: Sequence[str | Number]) -> list[list[str]]:
    """Intervals are padded, so that the values before them line up."""
    room = max((len(e.interval) for e in column if isinstance(e, Number)), default=0)
    return [
        [
            f"{one_line(e.text)} {e.interval:>{room}}"
            if isinstance(e, Number) and room
            else one_line(str(e))
        ]
        for e in column
    ]


def _stacked(entry: str | Number) -> list[str]:
    if isinstance(entry, Number):
        return list(filter(None, [one_line(entry.text), entry.interval]))
    return textwrap.wrap(one_line(entry), 28)


def _grid(table: Table, laid: Sequence[Sequence[list[str]]]) -> list[str]:
    """`laid` has each column's entries, and each entry's lines."""
    headers, widths = [], []
    for header, column in zip(table.headers, laid, strict=True):
        room = max((len(line) for entry in column for line in entry), default=0)
        headers.append(textwrap.wrap(unbroken(header), max(room, 10), break_long_words=False))
        widths.append(max([room, *map(len, headers[-1])]))
    depth = max(map(len, headers))
    rows = [
        [[""] * (depth - len(header)) + header for header in headers],
        [["-" * width] for width in widths],
        *zip(*laid, strict=True),
    ]
    forms = [f"{'<>'[right]}{width}" for right, width in zip(numeric(table), widths, strict=True)]
    return [
        "  ".join(map(format, line, forms)).rstrip()
        for row in rows
        for line in zip_longest(*row, fillvalue="")
    ]
