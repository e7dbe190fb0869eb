"""An analysis, with the arms that a study asks for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from harness.data.conditions import UNSTEERED as UNSTEERED

if TYPE_CHECKING:
    from harness.analysis.rows import Row
    from harness.analysis.statistics import Mask
    from harness.analysis.task import TaskReplies
    from harness.report.blocks import Part, Summary
    from harness.report.results import Results
    from harness.requests import Variant
    from harness.studies.found import Study

# The arms that an evaluation has too. Any other belongs to the analysis that declares it.
SUPPRESS, AMPLIFY = "suppress", "amplify"


@dataclass(frozen=True)
class Arm:
    """One way in which a study asks its items, under a name that the rows carry."""

    name: str
    label: str
    """As tables and figures call it."""
    variants: Callable[[Study], Iterable[Variant]]
    against: str | None = UNSTEERED
    """The arm that it is paired with, under the same condition."""
    items: Literal["test", "validation", "abstained"] = "test"
    """Test items, the first task's validation items, or the test items of the abstained group."""
    file: Literal["records", "sweeps", "controls"] = "controls"
    needs_direction: bool = True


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
