"""Tables to `\\input` into an article. They need no package, and fit its width and its page.

TeX measures only when it runs, so widths are estimated here, on the generous side. A table first
puts intervals under their values, then wraps its text, and at last continues in another float.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.report.blocks import Number, Table
from harness.report.content import Document
from harness_plugins.reporters.examples import examples
from harness_plugins.reporters.text import columns, numeric, one_line, typeset

WIDTH, GAP, LINES = 345, 7, 36
"""The `article` class's text width and the space between columns, in points; lines in a float."""
_EM = 8.5  # Points, at \footnotesize.
_WIDTHS = {
    mark: ems
    for marks, ems in (
        ("ijl.,:;![]'’‘", 0.29),
        ("frst()-I ", 0.4),
        ("0123456789acegoz/", 0.5),
        ("bdhknpquvxy", 0.56),
        ("+−wABCDEFGHJKLNOPQRSTUVXYZ", 0.8),
        ("…", 1.5),
    )
    for mark in marks
}
"""In ems. No other character is wider than 1.05."""
_MARKS = {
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
    "κ": r"$\kappa$",
    "τ": r"$\tau$",
    "Δ": r"$\Delta$",
    "→": r"$\rightarrow$",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    **{mark: mark for mark in "“”‘’–—…·°ßæÆøØ"},
}
_ACCENTED = re.compile(r"[a-zA-Z][\u0300-\u0303\u0308\u030a\u030c\u0327]")


class Column(NamedTuple):
    """Each entry is a list of lines."""

    header: list[str]
    entries: list[list[str]]
    align: str

    @property
    def width(self) -> float:
        lines = [line for entry in (self.header, *self.entries) for line in entry]
        return GAP + _EM * max((sum(_WIDTHS.get(c, 1.05) for c in x) for x in lines), default=0)


def write(document: Document) -> dict[str, str]:
    return {f"tables/{t.name}.tex": as_latex(t) for t in [*document.tables, examples(document)]}


def as_latex(table: Table) -> str:
    for is_stacked, longest in ((False, 44), (True, 44), (True, 28), (True, 18)):
        laid = list(_columns(table, is_stacked, longest))
        if _fits(laid):
            break
    caption = escape(f"{table.title.rstrip('.')}. {table.caption}")
    heading = f"\\caption{{{caption}}}\n\\label{{tab:{re.sub('[^a-zA-Z0-9]+', '-', table.name)}}}"
    floats = []
    for part in _parts(laid):
        for tabular in _tabulars(part):
            floats.append(
                f"\\begin{{table}}[htbp]\n{heading}\n\\centering\\footnotesize\\smallskip\n"
                f"\\setlength{{\\tabcolsep}}{{{GAP / 2}pt}}\n"
                f"\\renewcommand{{\\arraystretch}}{{1.15}}\n{tabular}\n\\end{{table}}\n"
            )
            heading = f"\\caption{{{escape(table.title)}, continued.}}"
    return "\n".join(floats)


def escape(text: str) -> str:
    return "".join(map(_character, one_line(text)))


def _character(mark: str) -> str:
    if mark in _MARKS:
        return _MARKS[mark]
    if mark.isascii() or (mark < "ƀ" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", mark))):
        return mark
    # pdfLaTeX would stop at other scripts, which XeLaTeX and LuaLaTeX can set.
    return rf"\ifdefined\Umathchar {mark}\else?\fi{{}}"


def _columns(table: Table, is_stacked: bool, longest: int) -> Iterator[Column]:
    def lines(entry: str | Number) -> list[str]:
        if isinstance(entry, str):
            return textwrap.wrap(one_line(entry), longest, max_lines=LINES // 2, placeholder="…")
        parts = [entry.text, entry.interval] if is_stacked else [str(entry)]
        return [typeset(part) for part in parts if part]

    for header, column, is_number in zip(
        table.headers, columns(table), numeric(table), strict=True
    ):
        entries = list(map(lines, column))
        room = max([10, *(len(line) for entry in entries for line in entry)])
        words = re.findall(r"\S{1,16}", one_line(header))
        wrapped = textwrap.wrap(one_line(header), max([room, *map(len, words)]))
        yield Column(wrapped, entries, "r" if is_number else "l")


def _fits(laid: Sequence[Column]) -> bool:
    return sum(column.width for column in laid) - GAP <= WIDTH


def _parts(laid: Sequence[Column]) -> Iterator[list[Column]]:
    """As many columns as fit. Each part repeats the first ones, which say what a line is about."""
    keys: list[Column] = []
    for column in laid:
        names = {str(entries) for entries in zip(*(key.entries for key in keys), strict=True)}
        is_needed = column.align == "l" or len(names) < len(column.entries)
        if not is_needed or sum(c.width for c in [*keys, column]) > 0.55 * WIDTH:
            break
        keys.append(column)
    part = list(keys)
    for column in laid[len(keys) :]:
        if not _fits([*part, column]) and len(part) > len(keys):
            yield part
            part = list(keys)
        part.append(column)
    yield part


def _tabulars(part: Sequence[Column]) -> Iterator[str]:
    depth = max(len(column.header) for column in part)
    header = _lines([[""] * (depth - len(column.header)) + column.header for column in part])
    pages: list[list[str]] = [[]]
    for entries in zip(*(column.entries for column in part), strict=True):
        lines = _lines(entries)
        if len(lines) > 1:
            lines[-1] += "[2pt]"
        if pages[-1] and depth + len(pages[-1]) + len(lines) > LINES:
            pages.append([])
        pages[-1] += lines
    start = f"\\begin{{tabular}}{{@{{}}{''.join(column.align for column in part)}@{{}}}}"
    for page in pages:
        yield "\n".join([start, r"\hline", *header, r"\hline", *page, r"\hline", r"\end{tabular}"])


def _lines(entries: Sequence[list[str]]) -> list[str]:
    return [
        " & ".join(escape(entry[at]) if at < len(entry) else "" for entry in entries) + r" \\"
        for at in range(max(map(len, entries)))
    ]
