"""From stored runs to what people read. Nothing here loads a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.plugin import Detector, Metric, Scorer
from harness.plugin.registry import Registry
from harness.report.result import Result


def publish(
    folders: Sequence[Path],
    output: Path,
    registry: Registry,
    *,
    detector: str | Detector | None = None,
    metrics: Sequence[str | Metric] | None = None,
    overrides: Sequence[Scorer] = (),
) -> Result:
    """Scores the runs' replies, and writes `results.json` and every reporter's files to `output`.

    Every installed metric is computed; `metrics` adds others, or asks for some in a table.
    `overrides` are a judge and labels, in place of the runs' own.
    """
    # Imported here, so that importing this package costs a command nothing.
    from harness.analysis.joining import open_models
    from harness.report.blocks import plain
    from harness.report.document import compose
    from harness.report.output import sentences, write

    asked = [replace(registry.metrics[metric], is_listed=True) for metric in metrics or ()]
    every = list({metric.name: metric for metric in (*registry.metrics, *asked)}.values())
    models = open_models(folders, registry, every, detector, overrides)
    document, reporters = compose(models, registry.analyses), list(registry.reporters)
    write(document, models[0].detector, reporters, output)
    text = "\n\n".join(filter(None, (reporter.text(document) for reporter in reporters)))
    html = "".join(reporter.html(document) for reporter in reporters)
    headline = plain(document.summary.headline)
    return Result(output, document.rows, sentences(document), text, html, headline)
