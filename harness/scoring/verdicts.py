"""Gives replies their outcomes: each distinct case once, stored with what decided it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from harness.errors import InputError
from harness.plugin import Case, Detector, Scorer, Task
from harness.plugin.code import digest
from harness.plugin.registry import Registry
from harness.scoring import deciding, earlier, judging
from harness.scoring.columns import Cases, Items
from harness.scoring.labels import Labels
from harness.scoring.readers.unwrapping import without_reasoning
from harness.scoring.stored import Key, Verdict, read_verdicts, write_verdicts
from harness.store.manifest import Manifest
from harness.store.run import Run

Verdicts = dict[Key, Verdict]


def always_run(registry: Registry) -> list[Detector]:
    return [detector for detector in registry.detectors if detector.column]


@dataclass(frozen=True)
class Scoring:
    detector: Detector
    tasks: Mapping[str, Task]
    overrides: Sequence[Scorer] = ()
    """A judge, labels, or both."""
    beside: Sequence[Detector] = field(default_factory=lambda: always_run(Registry()))
    model: str = ""
    """Whose replies these are, for labels that name a model."""
    verdicts: Verdicts = field(default_factory=dict)
    """All that it has decided so far."""

    def judged(self, items: Items, replies: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """The replies with their verdicts. Of the folder's files, only the judge's log grows."""
        cases = Cases(replies, items)
        if new := [key for key in cases.answered if key not in self.verdicts]:
            verdicts = self.decided(items, new, read_verdicts(folder))
            self.verdicts.update(_with_judges(self.overrides, items, verdicts, folder))
        labels = self.labels(replies, folder).outcomes(replies, self.model)
        return cases.table(self.verdicts, labels, [detector.column for detector in self.beside])

    def labels(self, replies: pd.DataFrame, folder: Path) -> Labels:
        return labels_in(self.overrides).over(Labels.stored(folder), replies, self.model)

    def store(self, replies: pd.DataFrame, folder: Path) -> None:
        """Makes its verdicts and labels the run's."""
        write_verdicts(folder, self.verdicts)
        self.labels(replies, folder).store(folder)

    def decided(self, items: Items, keys: Sequence[Key], stored: Verdicts) -> Verdicts:
        """By the detector and the graders alone. What the same code decided before is kept."""
        by_task = defaultdict(list)
        for key in keys:
            by_task[key.task].append(key)
        verdicts = {}
        for name, mine in by_task.items():
            task, code = self.tasks[name], self._code[name]
            is_yes_no = deciding.gives_verdicts(task, (i for k, i in items.items() if k[0] == name))
            bases = {key: judging.fingerprint(items[key[:2]], code, is_yes_no) for key in mine}
            known = {k: stored[k] for k in mine if k in stored and stored[k].basis == bases[k]}
            new = [key for key in mine if key not in known]
            cases, refused = [_case(key, items) for key in new], [key.refused for key in new]
            fresh = deciding.decide(cases, refused, task, self.detector, self.beside)
            for key, case, verdict in zip(new, cases, fresh, strict=True):
                gold = deciding.yes_or_no(case.item.answers) if is_yes_no else None
                verdicts[key] = replace(verdict, basis=bases[key], gold_verdict=gold)
            verdicts |= _without_judge(known)
        return verdicts

    @cached_property
    def _code(self) -> dict[str, str]:
        """By task, a digest of all the code that decides its verdicts."""
        readers = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
        shared = digest((*readers, self.detector, *self.beside))
        return {name: digest((shared, task.grade)) for name, task in self.tasks.items()}


def scored(
    run: Run,
    registry: Registry,
    detector: str | Detector | None = None,
    overrides: Sequence[Scorer] = (),
) -> pd.DataFrame:
    """A finished run's replies with their verdicts.

    A detector or a judge takes the place of the run's own, and labels add to its own. Its stored
    verdicts stay as they are.
    """
    items, replies, stored = run.item_objects, run.replies(), read_verdicts(run.folder)
    cases, beside = Cases(replies, items), always_run(registry)
    verdicts = {key: stored[key] for key in cases.answered if key in stored}
    if unread := [key for key in cases.answered if detector or key not in stored]:
        tasks = earlier.tasks_of(run, registry)
        chosen = earlier.detector_of(run, registry, detector)
        fresh = Scoring(chosen, tasks, beside=beside).decided(items, unread, stored)
        verdicts |= earlier.mended(run, registry, fresh, stored, keep_detector=not detector)
        lost = {key: verdicts[key] for key in unread if key not in stored}
        verdicts |= _with_logged_judge(run, lost)
    model = earlier.model_of(run)
    if any(not isinstance(scorer, Labels) for scorer in overrides):
        verdicts = _with_judges(overrides, items, _without_judge(verdicts), run.folder)
    labels = labels_in(overrides).over(Labels.stored(run.folder), replies, model)
    columns = {detector.column for detector in beside}.union(*(v.beside for v in stored.values()))
    table = cases.table(verdicts, labels.outcomes(replies, model), sorted(columns))
    if not detector and not overrides:
        earlier.warn_of_edits(run, table)
    return table


def check_edits(folder: Path, stored: Manifest | None, registry: Registry) -> None:
    """Warns of outcomes edited in a folder's records, before a command writes them again."""
    if stored and stored.finished:
        with suppress(InputError):  # The command mends a damaged file.
            scored(Run(folder, stored), registry)


def check_labels(overrides: Sequence[Scorer], runs: Sequence[Run]) -> None:
    """Refuses labels that fit no reply of any of the runs."""
    labels_in(overrides).check_replies((run.replies(), earlier.model_of(run)) for run in runs)


def _case(key: Key, items: Items) -> Case:
    return Case(key.task, items[key[:2]], without_reasoning(key.response), key.truncated)


def labels_in(overrides: Sequence[Scorer]) -> Labels:
    return Labels.of([row for one in overrides if isinstance(one, Labels) for row in one.rows])


def _without_judge(verdicts: Verdicts) -> Verdicts:
    return {key: replace(one, judge=None, judge_outcome=None) for key, one in verdicts.items()}


def _with_judges(
    overrides: Sequence[Scorer], items: Items, verdicts: Verdicts, folder: Path
) -> Verdicts:
    for judge in (scorer for scorer in overrides if not isinstance(scorer, Labels)):
        verdicts = _overruled(verdicts, items, judge.name, partial(judging.ask, judge), folder)
    return verdicts


def _with_logged_judge(run: Run, verdicts: Verdicts) -> Verdicts:
    """Puts back what the run's judge said, where its file of verdicts has lost that."""
    settings = run.manifest.settings
    if not (settings.get("judge") and verdicts):
        return verdicts
    name = judging.judge_name(settings["judge"], settings["judge_args"])
    return _overruled(verdicts, run.item_objects, name, partial(judging.recall, name), run.folder)


def _overruled(
    verdicts: Verdicts,
    items: Items,
    name: str,
    judge: Callable[[Sequence[Case], Path], Sequence[str | None]],
    folder: Path,
) -> Verdicts:
    """A provider's own refusal needs no judge."""
    verdicts, keys = dict(verdicts), [key for key in verdicts if not key.refused]
    cases = [_case(key, items) for key in keys]
    for key, case, outcome in zip(keys, cases, judge(cases, folder), strict=True):
        if outcome:
            outcome = deciding.fitted(outcome, case.item, verdicts[key].graded)
            verdicts[key] = replace(verdicts[key], judge=name, judge_outcome=outcome)
    return verdicts
