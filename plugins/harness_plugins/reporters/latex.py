"""Tables to `\\input` into an article that loads graphicx. One that is too wide is scaled down."""

import re
import textwrap
import unicodedata

from harness.errors import one_line
from harness.report.blocks import Number, Table
from harness.report.content import Document
from harness_plugins.reporters.examples import examples
from harness_plugins.reporters.text import numeric, typeset

LINES = 20
"""In one float. Each may be two high, with its interval under its value."""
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


def write(document: Document) -> dict[str, str]:
    return {f"tables/{t.name}.tex": as_latex(t) for t in [*document.tables, examples(document)]}


def as_latex(table: Table) -> str:
    caption = escape(f"{table.title.rstrip('.')}. {table.caption}")
    heading = f"\\caption{{{caption}}}\n\\label{{tab:{re.sub('[^a-zA-Z0-9]+', '-', table.name)}}}"
    aligns = "".join("r" if is_number else "l" for is_number in numeric(table))
    header = " & ".join(_stacked(textwrap.wrap(one_line(text), 14), "b") for text in table.headers)
    rows = [" & ".join(map(_entry, line)) + r" \\[2pt]" for line in table.lines]
    floats = []
    for start in range(0, len(rows), LINES):
        parts = [
            rf"\begin{{table}}[htbp]{heading}\centering\footnotesize\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{aligns}@{{}}}}\hline",
            rf"{header} \\ \hline",
            *rows[start : start + LINES],
            r"\hline\end{tabular}}",
            "\\end{table}\n",
        ]
        floats.append("\n".join(parts))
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


def _entry(entry: str | Number) -> str:
    if isinstance(entry, str):
        return _stacked(textwrap.wrap(one_line(entry), 36), "t")
    return _stacked([typeset(part) for part in (entry.text, entry.interval) if part], "t", "r")


def _stacked(lines: list[str], baseline: str, align: str = "l") -> str:
    body = r" \\ ".join(map(escape, lines))
    if not lines[1:]:
        return body
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"
