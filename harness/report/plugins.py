"""What a plugin adds to the report: a topic, or an output format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.analysis.arms import Arm

if TYPE_CHECKING:
    from harness.analysis.rows import Row
    from harness.analysis.statistics import Mask
    from harness.analysis.task import TaskReplies
    from harness.report.blocks import Part, Summary
    from harness.report.content import Document
    from harness.report.results import Results


def _nothing(_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Analysis:
    """One topic of the report, from the requests that it needs to its finding."""

    name: str
    """Also the title of its section."""
    summary: str
    """The question that it answers, which leads its section."""
    arms: Sequence[Arm] = ()
    """Each gets every metric, and its changes from the arm that it is paired with."""
    report: Callable[[Results], Iterable[Part | None]] = _nothing
    """Findings, tables, charts and notes about one model. Tables of one name are joined over
    the models, and None is skipped."""
    rows: Callable[[TaskReplies], Iterable[Row]] = _nothing
    """Numbers beyond the metrics and the paired changes, for one model and task."""
    groups: Callable[[TaskReplies], Iterable[tuple[str, Mask]]] = _nothing
    """The items of each group that its rows name, so that their numbers lead to replies."""
    compare: Callable[[Sequence[Results]], Iterable[Part | Row | None]] = _nothing
    """What it says about several models together."""
    first_screen: Callable[[Sequence[Results]], Summary | None] = lambda _: None
    """The first analysis that gives one, by `position`, has the report's first screen."""
    position: int = 100
    """Its place in the report. The built-in topics lie below 100."""
    commands: Sequence[str] = ("evaluate", "study", "tune", "score")
    """Those whose runs it is about."""


@dataclass(frozen=True)
class Reporter:
    """It gives only the forms that it has. What several reporters give is put together."""

    name: str
    summary: str
    write: Callable[[Document], Mapping[str, str | bytes]] = lambda document: {}
    """The content of each file, by its path in the report's folder."""
    text: Callable[[Document], str] = lambda document: ""
    """What a command prints, and `str()` of a `Result`."""
    html: Callable[[Document], str] = lambda document: ""
    """What a notebook shows for a `Result`."""
