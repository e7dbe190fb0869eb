"""Scoring a finished run again, perhaps without the plugins that it was made with."""

import json
import logging
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from harness.errors import listing
from harness.options import Options
from harness.plugin import Detector, Task
from harness.plugin.registry import Registry
from harness.scoring import grading
from harness.scoring.outcomes import ANSWERS, CORRECT, INCORRECT, UNJUDGED
from harness.scoring.stored import Key, Verdict
from harness.store.run import Run, read_lines

RECORDS = "records.jsonl"

log = logging.getLogger(__name__)


def model_of(run: Run) -> str:
    return str(run.manifest.model["name"])


def _plugins(run: Run) -> tuple[str, dict[str, str]]:
    tasks = {name: task.plugin for name, task in run.manifest.tasks.items()}
    return run.manifest.settings["detector"], tasks


def tasks_of(run: Run, registry: Registry) -> dict[str, Task]:
    absent = Task("", "Stands in for a task that is not installed", lambda _: (), grading.DEFAULT)
    plugins = _plugins(run)[1]
    installed = {name: registry.tasks[p] for name, p in plugins.items() if p in registry.tasks}
    return dict.fromkeys(plugins, absent) | installed


def detector_of(run: Run, registry: Registry, asked: str | Detector | None) -> Detector:
    own = _plugins(run)[0]
    return registry.detectors[asked or (own if own in registry.detectors else Options.detector)]


def mended(
    run: Run,
    registry: Registry,
    fresh: Mapping[Key, Verdict],
    stored: Mapping[Key, Verdict],
    keep_detector: bool,
) -> dict[Key, Verdict]:
    """Fresh verdicts, with what the run's judge and its absent plugins said put back."""
    detector, plugins = _plugins(run)
    absent = {name for name, plugin in plugins.items() if plugin not in registry.tasks}
    keeps_all = keep_detector and detector not in registry.detectors
    known = stored or (_recorded(run, detector) if absent or keeps_all else {})
    verdicts = dict(fresh)
    for key in fresh.keys() & known.keys():
        new, old = fresh[key], known[key]
        if keeps_all or (keep_detector and key.task in absent):
            new = replace(new, detector=old.detector, detector_outcome=old.detector_outcome)
        if key.task in absent and old.graded != UNJUDGED:
            outcome = old.graded if new.detector_outcome in ANSWERS else new.detector_outcome
            new = replace(new, detector_outcome=outcome, graded=old.graded, strict=old.strict)
        if key.task in absent and stored:
            new = replace(new, verdict=old.verdict, gold_verdict=old.gold_verdict)
        verdicts[key] = replace(new, judge=old.judge, judge_outcome=old.judge_outcome)
    return verdicts


def warn_of_edits(run: Run, replies: pd.DataFrame) -> None:
    """The outcomes in records.jsonl are a copy, for reading."""
    written = read_lines(run.folder / RECORDS, pa.schema({"outcome": pa.string()}))["outcome"]
    records = replies.iloc[: len(written)]
    differs = records["outcome"].to_numpy(object) != written.to_numpy()
    differs &= written.is_valid().to_numpy()
    if differs.any():
        log.warning(
            "%s has other outcomes than these replies get, which are not used: %s. "
            "To correct an outcome, give it with --labels FILE.",
            run.folder / RECORDS,
            listing([repr(name) for name in records["id"][differs].unique()], 5),
        )


def _recorded(run: Run, detector: str) -> dict[Key, Verdict]:
    """What a run of format 1, which has no file of verdicts, says in its records."""
    verdicts = {}
    for line in map(json.loads, (run.folder / RECORDS).read_bytes().splitlines()):
        key = Key(
            line["task"], line["id"], line["response"], *(bool(line[n]) for n in Key._fields[3:])
        )
        graded = line["outcome"] if line["outcome"] in (CORRECT, INCORRECT) else UNJUDGED
        verdicts[key] = Verdict(detector, line["outcome"], graded, line["score"])
    return verdicts
