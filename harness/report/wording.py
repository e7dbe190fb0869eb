"""The parts that sentences are made of, and the rule by which a finding claims anything."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import zip_longest

from harness.analysis.rows import Estimate, Row
from harness.report.blocks import Number, Sentence

MARGIN = 0.05
"""A difference in a rate that is surely smaller than this counts as none."""


class Evidence(Enum):
    ABOVE = auto()
    BELOW = auto()
    LEVEL = auto()
    """The interval is narrow enough to rule out a difference that matters."""
    UNKNOWN = auto()


def evidence(
    row: Row | Estimate | None, of: float = 0, margin: float = MARGIN, p: float | None = None
) -> Evidence:
    """Where a row's whole interval lies, seen from `of`. Any corrected `p` must agree."""
    if row is None or row.low is None or row.high is None:
        return Evidence.UNKNOWN
    if row.low <= of <= row.high:
        return Evidence.LEVEL if max(of - row.low, row.high - of) <= margin else Evidence.UNKNOWN
    if (p or 0) >= 0.05:
        return Evidence.UNKNOWN
    return Evidence.ABOVE if row.low > of else Evidence.BELOW


def conclusion(found: Mapping[str, Evidence], claims: Sequence[str], whether: str = "") -> Sentence:
    """Each claim once, after the places where it holds. A place may have no name.

    `claims` are what to say above, below and level, and `whether`, if not the first, is in doubt.
    """
    places: dict[str, list[str]] = {}
    for side, claim in zip(Evidence, [*claims, "there is too little data to tell"], strict=True):
        for place in (place for place in found if found[place] is side):
            places.setdefault(claim, []).append(place)
    if set(found.values()) <= {Evidence.UNKNOWN}:
        return [f"Too little data to tell whether {whether or claims[0]}."]
    said = (
        f"on {series(on)}, {claim}." if any(on) else f"{claim}." for claim, on in places.items()
    )
    return [" ".join(text[0].upper() + text[1:] for text in said)]


def sentence(template: str, *parts: str | Number | Sentence) -> Sentence:
    """The template with a part in the place of each `{}`."""
    words: list[str | Number] = []
    for text, part in zip_longest(template.split("{}"), parts, fillvalue=""):
        words += [text, part] if isinstance(part, str | Number) else [text, *part]
    return [word for word in words if word != ""]


def listed(parts: Sequence[Sentence]) -> Sentence:
    return sentence(series(["{}"] * len(parts)), *parts)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
