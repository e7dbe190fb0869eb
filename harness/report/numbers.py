"""How a row's number reads, in a table or a sentence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.analysis.rows import Estimate, Row
from harness.report.blocks import Number

Style = Literal[
    "percent", "exact", "points", "plain", "signed", "tenths", "count", "part", "p", "rank", "n"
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
UNITS = {"percent": "%", "exact": "%", "points": " points"}


@dataclass(frozen=True)
class Column:
    """A table's column: one metric of each line's replies."""

    header: str
    metric: str
    style: Style = "percent"
    """`n` shows the metric's denominator, unless the `n` to its left is the same, and `part`
    its numerator."""
    where: Mapping[str, Any] = field(default_factory=dict)
    """Filters in place of the table's own."""
    hides_zeros: bool = False
    """Whether to leave it out when it holds nothing but zeros."""


def formatted(row: Row | Estimate | None, style: Style, has_unit: bool = False) -> Number:
    if row is not None and style == "n":
        return Number(f"{row.n:,}", value=row.n)
    if row is None or row.value is None:
        return Number()
    if style == "part":
        return formatted(Estimate(round(row.value * row.n)), "count")
    scale, spec = SCALES[style]
    text = format(row.value * scale, spec) + (UNITS.get(style, "") if has_unit else "")
    if style == "p" and row.value < 0.001:
        text = "<0.001"
    if style == "rank":
        text += f" of {row.n}"
    # A bound just under 0 keeps its sign: a finding may rest on it.
    signed = spec.replace("+z", "+")
    bounds = [format(x * scale + 0.0, signed) for x in (row.low, row.high) if x is not None]
    return Number(text, f"[{', '.join(bounds)}]" if bounds else "", row.value, row.low, row.high)
