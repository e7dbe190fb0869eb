"""From stored runs to what people read. Nothing here loads a model."""

from collections.abc import Sequence
from pathlib import Path

from harness.plugin import Detector, Metric
from harness.plugin.registry import Registry
from harness.report.result import Result


def publish(
    folders: Sequence[Path],
    output: Path,
    registry: Registry,
    *,
    detector: str | Detector | None = None,
    metrics: Sequence[str | Metric] | None = None,
    page: bool = True,
) -> Result:
    """Scores the runs' replies, and writes `results.json` and the report to `output`.

    Every installed metric is computed; `metrics` adds others, or asks for some in a table.
    Without `page`, neither `report.html` nor the figures are made.
    """
    # Imported here, so that importing this package costs a command nothing.
    from harness.analysis.sheet import Sheet
    from harness.analysis.subjects import open_subjects
    from harness.analysis.tidy import analyse
    from harness.report.document import Document
    from harness.report.output import write
    from harness.report.tables import KNOWN_METRICS

    asked = {metric.name: metric for metric in (registry.metrics[m] for m in metrics or ())}
    every = list(({metric.name: metric for metric in registry.metrics} | asked).values())
    models = []
    for subject in open_subjects(folders, registry, detector):
        sheets = [Sheet(subject, task, every) for task in subject.merged("tasks")]
        models.append((sheets, analyse(sheets)))
    document = Document(
        models, [m for m in every if m.name in asked or m.name not in KNOWN_METRICS]
    )
    write(document, output, page)
    notebook = document.render("notebook.html")
    return Result(output, document.rows, document.sentences(), document.text(), notebook)
