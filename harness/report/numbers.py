"""How a row's number reads, in a table or a sentence."""

from typing import Literal, NamedTuple

from harness.analysis.rows import Row

Style = Literal[
    "percent", "exact", "points", "plain", "signed", "tenths", "count", "p", "rank", "n"
]
SCALES: dict[Style, tuple[int, str]] = {
    "percent": (100, "z.1f"),
    "exact": (100, "z.2f"),
    "points": (100, "+z.1f"),
    "plain": (1, "z.2f"),
    "signed": (1, "+z.2f"),
    "tenths": (1, "z,.1f"),
    "count": (1, ",.0f"),
    "p": (1, ".3f"),
    "rank": (1, ".0f"),
}
UNDEFINED = "n/a"


class Number(NamedTuple):
    text: str = UNDEFINED
    interval: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


def number(row: Row | None, style: Style = "percent") -> Number:
    if row is not None and style == "n":
        return Number(f"{row.n:,}", value=row.n)
    if row is None or row.value is None:
        return Number()
    scale, spec = SCALES[style]
    text = format(row.value * scale, spec)
    if style == "p" and row.value < 0.001:
        text = "<0.001"
    if style == "rank":
        text += f" of {row.n}"
    # A bound just under 0 keeps its sign: a finding may rest on it.
    bounds = [
        format(x * scale + 0.0, spec.replace("+z", "+"))
        for x in (row.low, row.high)
        if x is not None
    ]
    return Number(text, f"[{', '.join(bounds)}]" if bounds else "", row.value, row.low, row.high)


def said(row: Row | None, style: Style = "percent") -> str:
    """For a sentence: `41.2% [38.0, 44.5]` or `+3.1 points [+0.2, +6.0]`."""
    found = number(row, style)
    unit = {"percent": "%", "exact": "%", "points": " points"}.get(style, "")
    return UNDEFINED if found.value is None else f"{found.text}{unit} {found.interval}".rstrip()


def bare(row: Row | None, style: Style = "percent") -> str:
    """For a sentence, without the interval."""
    return said(row and row._replace(low=None, high=None), style)


def side(row: Row | None, of: float = 0) -> int:
    """1 or -1 if the whole interval lies above or below `of`, else 0."""
    if row is None or row.low is None or row.high is None:
        return 0
    return (row.low > of) - (row.high < of)
