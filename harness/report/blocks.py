"""What an analysis says: numbers, sentences and tables. Reporters only lay them out."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.rows import Cell
from harness.report.chart import Chart


@dataclass(frozen=True)
class Selection:
    """The replies behind a number."""

    model: str
    task: str | None
    """None for all of the model's tasks."""
    outcomes: tuple[tuple[Cell, tuple[str, ...]], ...]
    """The cells to show, each with the outcomes that an item must have there; empty for any."""
    split: str = "all"
    group: str = "all"
    without: tuple[str, ...] = ()
    """An item that has one of these outcomes in any of the cells is not counted at all."""
    changed: str = ""
    """An outcome that an item must have in one of two cells, and not in the other."""


@dataclass(frozen=True)
class Number:
    text: str = "n/a"
    interval: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    replies: Selection | None = None

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


Sentence = Sequence[str | Number]
"""Its parts are joined without spaces. Numbers stay apart, so that a page can link them."""


def plain(sentence: Sentence) -> str:
    return "".join(map(str, sentence))


@dataclass(frozen=True)
class Finding:
    topic: str
    headline: Sentence
    details: Sequence[Sentence] = ()
    section: str = ""
    """The title of the section with its tables and figures. The report fills it in."""

    def __str__(self) -> str:
        return " ".join(map(plain, [self.headline, *self.details]))


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    """With the unit of its numbers."""
    caption: str
    headers: Sequence[str]
    lines: Sequence[Sequence[str | Number]]
    is_folded: bool = False
    """Whether it is for look-up, and so starts closed."""


@dataclass(frozen=True)
class Note:
    """What a reader must know before trusting the numbers."""

    text: str


Part = Finding | Table | Chart | Note


@dataclass(frozen=True)
class Section:
    title: str
    lead: str
    blocks: Sequence[Table | Chart]


@dataclass(frozen=True)
class Summary:
    """The first screen, for a reader who has a minute and must decide."""

    headline: Sentence
    points: Sequence[tuple[str, Sentence]]
    """Each under a word or two: what was asked, what it cost, what it gained, what to do next."""
    command: str = ""
    """What to run next, if anything."""
    table: Table | None = None
    chart: Chart | None = None
