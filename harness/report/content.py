"""A whole report, as reporters get it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from harness.analysis.rows import Row
from harness.analysis.task import ScoredModel
from harness.report.blocks import Finding, Section, Summary, Table
from harness.report.chart import Chart

if TYPE_CHECKING:
    from harness.report.drawing import Drawing

_DRAWN: WeakKeyDictionary[Chart, Drawing] = WeakKeyDictionary()


@dataclass(frozen=True)
class Document:
    title: str
    summary: Summary
    findings: Mapping[str, Sequence[Finding]]
    """By model; those about several models are under the empty name."""
    sections: Sequence[Section]
    notes: Sequence[str]
    """What a reader must know before trusting the numbers."""
    rows: Sequence[Row]
    models: Sequence[ScoredModel]

    @property
    def body(self) -> list[Section]:
        """The sections without what the summary has shown, or what has nothing to show."""
        table, chart = self.summary.table, self.summary.chart

        def is_new(block: Table | Chart) -> bool:
            if isinstance(block, Chart):
                return not (chart and block.name == chart.name)
            return bool(block.lines) and not (table and block.lines == table.lines)

        sections = (replace(s, blocks=list(filter(is_new, s.blocks))) for s in self.sections)
        return [section for section in sections if section.blocks]

    @property
    def tables(self) -> list[Table]:
        """Each once, the summary's included."""
        blocks = [self.summary.table, *(b for section in self.sections for b in section.blocks)]
        return list({block.name: block for block in blocks if isinstance(block, Table)}.values())

    @property
    def charts(self) -> list[Chart]:
        """Each once, the summary's included."""
        blocks = [self.summary.chart, *(b for section in self.sections for b in section.blocks)]
        return list({b.name: b for b in blocks if isinstance(b, Chart)}.values())


def drawing_of(chart: Chart) -> Drawing:
    """Drawn once, however many reporters ask."""
    from harness.report.drawing import render  # Only now: matplotlib loads slowly.

    return _DRAWN.get(chart) or _DRAWN.setdefault(chart, render(chart))
