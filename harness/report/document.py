"""A report's content, and its forms: terminal text, notebook, Markdown and the page."""

import base64
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from harness.analysis.rows import Row, Rows
from harness.analysis.sheet import Sheet
from harness.plugin import Metric
from harness.report import formats, outline
from harness.report.chart import Chart
from harness.report.examples import script_json
from harness.report.figures import comparison_charts
from harness.report.joint import joint_charts
from harness.report.pivot import Table
from harness.report.study_figures import study_charts
from harness.report.study_findings import findings_of
from harness.report.wording import Finding, counted, series, typeset


class Picture(NamedTuple):
    """One model's drawn chart."""

    model: str
    stem: str
    chart: Chart
    files: dict[str, bytes]

    @property
    def size(self) -> tuple[int, ...]:
        return struct.unpack(">II", self.files["png"][16:24])

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.files["png"]).decode()


@dataclass
class Document:
    models: Sequence[tuple[Sequence[Sheet], Sequence[Row]]]
    """Each model's sheets and rows."""
    extra_metrics: Sequence[Metric]
    pictures: list[Picture] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.subjects = [sheets[0].subject for sheets, _ in self.models]
        self.rows = [row for _, rows in self.models for row in rows]
        self.notes = outline.notes([sheet for sheets, _ in self.models for sheet in sheets])
        self.findings: dict[str, list[Finding]] = {
            subject.name: findings_of(Rows(rows), subject)
            for subject, (_, rows) in zip(self.subjects, self.models, strict=True)
        }
        tasks = {s.task: s for sheets, _ in self.models for s in sheets}
        self.title = f"Abstention of {series(list(self.findings))} on {series(list(tasks))}"
        self.sizes = [
            f"{task}: " * (len(tasks) > 1)
            + f"{counted(len(s.items), 'question')} on {counted(len(set(s.photos)), 'photo')}"
            for task, s in tasks.items()
        ]

    def draw(self) -> None:
        for number, (sheets, rows) in enumerate(self.models, 1):
            model = sheets[0].subject.name
            slug = re.sub(r"[^a-z0-9]+", "-", f"{number} {model}".lower()).strip("-")[:80]
            for chart in _charts(sheets[0], Rows(rows)):
                files = {"png": chart.drawing.png, "pdf": chart.drawing.pdf}
                stem = chart.name if len(self.models) == 1 else f"{chart.name}-{slug}"
                self.pictures.append(Picture(model, stem, chart, files))

    @cached_property
    def _outline(self) -> list[outline.Section]:
        return outline.sections(Rows(self.rows), self.subjects, self.extra_metrics)

    @property
    def sections(self) -> list[outline.Section]:
        drawn = {picture.chart.name for picture in self.pictures}
        kept = [
            replace(s, blocks=[b for b in s.blocks if isinstance(b[0], Table) or b[0] in drawn])
            for s in self._outline
        ]
        return [section for section in kept if section.blocks]

    def tables(self, *reach: str) -> list[Table]:
        blocks = (block for section in self._outline for block in section.blocks)
        return [t for t, at in blocks if isinstance(t, Table) and (at in reach or not reach)]

    def sentences(self) -> list[str]:
        return [
            f"{model}: {finding}" if len(self.findings) > 1 else str(finding)
            for model, findings in self.findings.items()
            for finding in findings
        ]

    def text(self) -> str:
        heading = (
            f"{self.title} ({'; '.join(self.sizes)}). Brackets are 95% intervals over photos; "
            f"the detector is {self.subjects[0].detector}."
        )
        parts = [formats.wrapped(heading), *map(formats.as_text, self.tables("terminal"))]
        # With nothing to compare, the findings would only repeat the first table.
        compares = any(row.metric == "abstention_change" for row in self.rows)
        findings = self.sentences() if compares else []
        for title, lines in (("Findings", findings), ("Notes", self.notes)):
            if lines:
                parts.append("\n".join([title, *(formats.wrapped(line, "- ") for line in lines)]))
        return "\n\n".join(parts)

    def render(self, template: str, **more: Any) -> str:
        return _templates().get_template(f"{template}.jinja").render(report=self, **more)


def _charts(first: Sheet, rows: Rows) -> Iterator[Chart]:
    """The charts that have something to show, without their empty panels."""
    charts = list(comparison_charts(rows, first.subject))
    if first.subject.study is not None:
        charts += [*study_charts(rows, first.subject), *joint_charts(rows, first)]
    for chart in charts:
        grid = [[panel for panel in panels if panel.draw] for panels in chart.grid]
        if any(grid):
            yield replace(chart, grid=[panels for panels in grid if panels])


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "md": formats.escape_markdown,
        "md_table": formats.as_markdown,
        "typeset": typeset,
        "script_json": script_json,
        "origin": outline.origin,
    }
    return environment
