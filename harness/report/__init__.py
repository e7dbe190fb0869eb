"""From stored runs to what people read. Nothing here loads a model."""

from collections.abc import Sequence
from pathlib import Path

from harness.plugin import Detector, Metric
from harness.registry import Registry
from harness.result import Result


def publish(
    folders: Sequence[Path],
    output: Path,
    registry: Registry,
    *,
    detector: str | Detector | None = None,
    metrics: Sequence[str | Metric] | None = None,
    page: bool = True,
) -> Result:
    import json

    from harness.analysis.rows import Rows
    from harness.analysis.sheet import Sheet
    from harness.analysis.subjects import open_subjects
    from harness.analysis.tidy import analyse
    from harness.files import write_text
    from harness.report import formats, tables

    chosen = {m.name: m for m in [*registry.metrics, *(registry.metrics[m] for m in metrics or ())]}
    rows = []
    for subject in open_subjects(folders, registry, detector):
        rows += analyse([Sheet(subject, t, list(chosen.values())) for t in subject.merged("tasks")])
    write_text(output / "results.json", json.dumps({"rows": [row._asdict() for row in rows]}))
    index, groups = Rows(rows), tuple({row.group for row in rows})
    found = [p.table(index) for p in (tables.ABSTENTION, tables.DIFFERENCES, tables.TRANSITIONS)]
    found += [p.table(index, group=groups) for p in (tables.SCORES, tables.YES_NO)]
    return Result(output, rows, [], "\n\n".join(formats.as_text(t) for t in found if t), "")
