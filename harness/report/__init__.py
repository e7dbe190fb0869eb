"""From stored runs to what people read. Nothing here loads a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import UnfinishedError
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
    `overrides` are a judge and labels, in place of the runs' own. If a metric, analysis, figure or
    reporter fails, the rest is written, and an `UnfinishedError` holds it.
    """
    # Imported here, so that importing this package costs a command nothing.
    from harness.analysis.joining import open_models
    from harness.report.document import compose
    from harness.report.output import describe_failures, write

    asked = [replace(registry.metrics[metric], is_listed=True) for metric in metrics or ()]
    every = list({metric.name: metric for metric in (*registry.metrics, *asked)}.values())
    models = open_models(folders, registry, every, detector, overrides)
    document = compose(models, registry.analyses)
    failures = {name: error for model in models for name, error in model.failures.items()}
    result = write(document, models[0].detector, list(registry.reporters), output, failures)
    if failures:
        raise UnfinishedError(describe_failures(failures), result)
    return result
