"""What judges and counts replies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from harness.data.items import Case

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Detector:
    name: str
    summary: str
    abstains: Callable[[str], bool]
    """Whether a reply declines, by its text alone."""
    detect: Callable[[Sequence[Case]], Sequence[bool | None]] | None = None
    """Used in its place: the same for whole cases, in batches. None is "cannot read it"."""
    column: str = ""
    """If given, it runs beside whichever detector is chosen, and fills this column."""


@dataclass(frozen=True)
class Metric:
    """A ratio of sums over replies, which lets every metric share one bootstrap."""

    name: str
    summary: str
    terms: Callable[[pd.DataFrame], tuple[pd.Series[Any], pd.Series[Any]]]
    """Each scored reply's share of the numerator and of the denominator."""
    is_rate: bool = True
    """Whether it lies between 0 and 1."""
    outcomes: tuple[str, ...] = ()
    """Those of the replies that it counts, to which its numbers lead. Empty for any."""
    among: str = "all"
    """The group of items that it is about: all, answerable or unanswerable."""
    is_listed: bool = True
    """Whether it gets a column among the other metrics, having no table of its own."""


@dataclass(frozen=True)
class Scorer:
    """Decides outcomes in place of the detector and the task's grader."""

    name: str
    summary: str
    judge: Callable[[Sequence[Case]], Sequence[str | None]]
    """An outcome for each case of a batch, or None to leave its outcome as it is. `answered`
    leaves the grading to the task, and `failed` is asked again by the next command."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """All that its verdicts depend on besides its code. Stored ones are reused under the same."""
