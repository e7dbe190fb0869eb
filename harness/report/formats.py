"""A table as text, Markdown, LaTeX and CSV. Whatever a model or a user wrote stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Sequence

from tabulate import tabulate

from harness.report.numbers import UNDEFINED, Number
from harness.report.pivot import Table

WIDTH = 110
_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # After `\\`, a bracket or a star would be read as its argument.
        "]": "{]}",
        "*": "{*}",
        "α": r"$\alpha$",
        "→": r"$\rightarrow$",
        "−": "$-$",
        "×": r"$\times$",
    }
)
# An underscore inside a word is plain in Markdown, and `]` and `(` are harmless without `[`.
_MARKDOWN = re.compile(r"[\\`*|~$#]|\[(?![-+\d., ]+\](?!\())|(?<![^\W_])_|_(?![^\W_])|^[-+=]")


def one_line(text: str) -> str:
    """Without line breaks, or control characters that a terminal would obey."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def escape_markdown(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN.sub(r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def escape_csv(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def wrapped(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(one_line(text), WIDTH, initial_indent=bullet, subsequent_indent=indent)


def as_text(table: Table) -> str:
    columns, headers = [], []
    for header, entries in zip(table.headers, zip(*table.lines, strict=True), strict=True):
        numbers = [entry for entry in entries if isinstance(entry, Number)]
        room = 0 if header in table.brief else max((len(n.interval) for n in numbers), default=0)
        # Intervals are padded so that the values before them line up.
        texts = [f"{n.text} {n.interval:>{room}}" if room else n.text for n in numbers]
        columns.append(texts or [one_line(str(entry)) for entry in entries])
        width = max(10, *map(len, columns[-1]))
        headers.append(textwrap.fill(one_line(header), width, break_long_words=False))
    depth = max(header.count("\n") for header in headers)
    headers = ["\n" * (depth - header.count("\n")) + header for header in headers]
    grid = _tabulate(table, list(zip(*columns, strict=True)), headers, "simple")
    return f"{one_line(table.title)}\n{grid}"


def as_markdown(table: Table) -> str:
    return _escaped(table, escape_markdown, "pipe") + "\n"


def as_latex(table: Table) -> str:
    def with_signs(number: Number) -> str:
        return re.sub("[-<]", r"$\g<0>$", str(number))

    return _escaped(table, escape_latex, "latex_raw", with_signs) + "\n"


def as_csv(table: Table) -> str:
    """Numbers are unrounded fractions, with their bounds in columns of their own."""
    columns: list[list[object]] = []
    for at, entries in enumerate(zip(*table.lines, strict=True)):
        name = escape_csv(table.headers[at])
        if not isinstance(entries[0], Number):
            columns.append([name, *map(escape_csv, entries)])
            continue
        for part in ("value", "low", "high") if table.has_intervals[at] else ("value",):
            values = (getattr(entry, part) for entry in entries)
            label = name if part == "value" else f"{name} {part}"
            columns.append([label, *(UNDEFINED if x is None else x for x in values)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue()


FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}


def _escaped(
    table: Table, escape: Callable[[str], str], style: str, show: Callable[[Number], str] = str
) -> str:
    lines = [
        [show(e) if isinstance(e, Number) else escape(e) for e in line] for line in table.lines
    ]
    return _tabulate(table, lines, [escape(header) for header in table.headers], style)


def _tabulate(table: Table, lines: Sequence[Sequence[str]], headers: list[str], style: str) -> str:
    align = ["right" if numeric else "left" for numeric in table.numeric]
    return tabulate(lines, headers, style, disable_numparse=True, colalign=align)
