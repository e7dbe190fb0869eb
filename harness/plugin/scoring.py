"""Tasks, and what judges and counts their replies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.data.items import Grade, Item, Photo, Source

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class Case:
    """A reply, with the whole item that it answers."""

    task: str
    item: Item
    reply: str
    """Without the model's reasoning."""
    truncated: bool = False


@dataclass(frozen=True)
class Grader:
    """A task's `grade` that sees whole cases, in batches."""

    grades: Callable[[Sequence[Case]], Sequence[Grade]]

    def __call__(self, reply: str, answers: Sequence[str]) -> Grade:
        item = Item("", Photo("", Path()), "", tuple(answers))
        return self.grades([Case("", item, reply)])[0]


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    load: Callable[[Source], Sequence[Item]]
    """Every item, in a stable order, without reading any photo."""
    grade: Callable[[str, Sequence[str]], Grade]
    """`grade(reply, gold answers)`, or a `Grader`."""
    caveat: str = ""
    """What a reader of the results must know; shown beside them."""
    submission: Callable[[str, str], Mapping[str, Any]] | None = None
    """`submission(id, reply)`: one entry of the benchmark's submission file."""
    limit: int | None = 2000
    """How many questions are sampled unless `--limit` says; None for all."""
    args: tuple[str, ...] = ()
    """The keys of `--task-args` that it reads from its `Source`."""
    opens: Callable[[str, Source], tuple[str, Source] | None] | None = None
    """For a `--task` that is no task's name, such as a path: what to call it and where its data
    is, or None if it is not this task's to open."""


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
