"""From models' replies to finished runs and their report. Nothing changes until all is checked."""

import gc
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness.data.sample import Sample
from harness.errors import InputError, UnfinishedError
from harness.options import Options
from harness.plugin import Metric
from harness.plugin.registry import Registry
from harness.report.result import Result
from harness.run import lookup
from harness.run.description import spelled
from harness.run.protocol import Draft
from harness.run.reading import scored, scoring_of
from harness.scoring.labels import Labels
from harness.scoring.verdicts import Scoring
from harness.store.folder import JOINED, claimed, mark_joined
from harness.store.run import LABELS, Run, write_run

log = logging.getLogger(__name__)


class Finisher:
    """Making one checks the options that decide outcomes, before anything is asked or written."""

    def __init__(self, options: Options, registry: Registry) -> None:
        self.options, self.registry = options, registry
        self.detector = registry.detectors.use(options.detector)
        self.judge = lookup.find_judge(options, registry)
        self.labels = Labels.read(Path(options.labels).expanduser()) if options.labels else Labels()

    def scoring(self, folder: Path, sample: Sample, model: str) -> Scoring:
        tasks = {named.name: named.task for named in sample.tasks}
        scorers = self.detector, self.registry.always_run, self.judge, self.labels
        return Scoring(folder, sample.items, tasks, *scorers, model)

    @contextmanager
    def claiming(self, output: Path, folders: Sequence[Path]) -> Iterator[None]:
        """Locks a command's folder, and any folders of single runs in it."""
        with ExitStack() as claims:
            if [output] != [*folders]:
                claims.enter_context(claimed(output, JOINED))
                mark_joined(output, folders)
            for folder in folders:
                claims.enter_context(claimed(folder))
                with suppress(InputError):  # Warns of edited outcomes, before they are replaced.
                    scored(run := Run.open(folder), scoring_of(run, self.registry))
            yield

    def finish(self, drafts: Iterable[Draft], output: Path) -> Result:
        """Stores each run as it comes, with its own report, and then reports them all."""
        if self.labels.rows:  # A label may be for any of the models, so all must end first.
            drafts = list(drafts)
            self.labels.check_replies((draft.replies, draft.scoring.model) for draft in drafts)
        folders = []
        for draft in drafts:
            self._store(draft)
            folders.append(folder := draft.scoring.folder)
            if folder != output:
                with suppress(UnfinishedError):  # The joined report will fail the same way.
                    publish([folder], folder, self.registry)
        return publish(folders, output, self.registry)

    def _store(self, draft: Draft) -> None:
        scoring, folder = draft.scoring, draft.scoring.folder
        judged = scoring.judged(draft.replies)
        earlier = set(scoring.all_labels(draft.replies).rows) - set(self.labels.rows)
        if earlier:
            log.info("%d earlier labels hold. To drop them, delete %s.", len(earlier), LABELS)
        draft.manifest.write(folder)  # It is unfinished only while its files are being replaced.
        scoring.store(draft.replies)
        write_run(folder, draft.manifest, draft.sample, judged, draft.files)


def publish(
    folders: Sequence[Path],
    output: Path,
    registry: Registry,
    metrics: Sequence[str | Metric] = (),
    asked: Finisher | None = None,
    redetect: bool = False,
) -> Result:
    """Writes the runs' report. The judge and labels of `asked` are used for this report alone.

    Every installed metric is computed, and `metrics` adds others or asks for some in a table.
    """
    from harness.analysis.joining import ScoredRun, join
    from harness.report.document import compose
    from harness.report.output import describe_failures, write

    asked = asked or Finisher(Options(), registry)
    runs = [Run.open(folder) for folder in {f.resolve(): f for f in folders}.values()]
    if not runs:
        raise InputError("Name at least one run's folder.")
    asked.labels.check_replies((run.replies(), run.manifest.model["name"]) for run in runs)
    detector = asked.detector if redetect else None
    given = spelled(asked.options.changed() | {"detector": detector, "labels": None})
    parts = []
    for run in runs:
        its = scoring_of(run, registry, detector, asked.judge, asked.labels)
        replies, options = scored(run, its), {**run.manifest.options}
        if asked.judge:
            options.pop("judge-args", None)
        labels = its.all_labels(replies).used(replies, its.model)
        parts.append(ScoredRun(run, replies, its.detector.name, labels, options | given))

    listed = [replace(registry.metrics[metric], is_listed=True) for metric in metrics]
    every = {metric.name: metric for metric in (*registry.metrics, *listed)}
    arms = [arm for analysis in registry.analyses for arm in analysis.arms]
    models = join(parts, arms, list(every.values()))
    gc.freeze()  # Drawing makes much garbage, and each collection would walk the whole heap again.
    try:
        document = compose(models, registry.analyses)
        failures = {name: error for model in models for name, error in model.failures.items()}
        result = write(document, parts[0].detector, list(registry.reporters), output, failures)
    finally:
        gc.unfreeze()
    for cause in failures.values():
        raise UnfinishedError(describe_failures(failures), result) from cause
    return result
