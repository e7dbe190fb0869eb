"""A stored run, scored: for a report, and as `harness.read_run` gives it to a researcher."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from harness.errors import InputError, listing
from harness.options import Options
from harness.plugin import Case, Detector, Grade, Grader, Scorer, Task
from harness.plugin.registry import Registry
from harness.scoring import grading, judging
from harness.scoring.labels import Labels
from harness.scoring.outcomes import ABSTAINED, CORRECT, INCORRECT
from harness.scoring.readers.unwrapping import without_reasoning
from harness.scoring.verdicts import Scoring, Verdicts
from harness.store import upgrade
from harness.store.run import RECORDS, Run, read_lines
from harness.store.verdicts import read_verdicts, recorded_verdicts
from harness.store.work import Readings, Work

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunData:
    """Every array's first axis follows `items`. Each part is read when it is first used."""

    run: Run

    @property
    def items(self) -> pd.DataFrame:
        return self.run.items

    @cached_property
    def replies(self) -> pd.DataFrame:
        """Every reply and its verdicts, in item order. `item` is its position in `items`."""
        about = self.items[["task", "id", "image", "question", "answers", "split"]]
        replies = scored(self.run, scoring_of(self.run, Registry()))
        return about.reset_index(names="item").merge(replies, on=["task", "id"])

    @property
    def measures(self) -> dict[str, NDArray[np.float32]]:
        return self.run.measures

    @cached_property
    def states(self) -> NDArray[np.float32]:
        """`[items, conditions, layers, width]`, at the last prompt position."""
        return self.read("states").numpy()

    def read(self, tensor: str, *index: int | slice) -> Tensor:
        """Part of a stored reading. `index` picks among the axes after the first."""
        folder, name, keys = self.run.folder, self.run.manifest.states, self.items["key"].tolist()
        stored = (
            Work(folder).readings(name) if name else Readings(upgrade.format_1_readings(folder))
        )
        if not stored.places.keys() >= set(keys):
            raise InputError(f"{folder} holds no hidden states. `study` and `tune` keep them.")
        return stored.tensor(tensor, keys, *index)


def read_run(folder: str | Path) -> RunData:
    """A finished run's items, replies, measures and hidden states. It loads no model."""
    return RunData(Run.open(Path(folder).expanduser()))


def scoring_of(
    run: Run,
    registry: Registry,
    detector: str | Detector | None = None,
    judge: Scorer | None = None,
    labels: Labels | None = None,
) -> Scoring:
    """The run's own, but for what is given. It needs none of the run's plugins."""
    settings, stored = run.manifest.settings, read_verdicts(run.folder)
    tasks = {name: registry.tasks.get(task.plugin) for name, task in run.manifest.tasks.items()}
    own = registry.detectors.get(settings["detector"])
    is_installed = own and all(tasks.values())
    known = {} if is_installed else stored or recorded_verdicts(run.folder / RECORDS)
    absent_task, absent_detector = _stand_ins(known, settings["detector"], registry)
    own_judge = settings.get("judge") and judging.logged(settings, run.folder)
    return Scoring(
        run.folder,
        run.item_objects,
        {name: task or absent_task for name, task in tasks.items()},
        registry.detectors[detector or own or absent_detector],
        registry.always_run,
        judge or own_judge,
        labels or Labels(),
        run.manifest.model["name"],
        detected={} if detector else stored,
        verdicts={} if detector or judge else dict(stored),
    )


def scored(run: Run, scoring: Scoring) -> pd.DataFrame:
    """Its replies with their verdicts. Warns of outcomes that were edited in its records."""
    is_own = bool(scoring.verdicts) and not scoring.labels.rows
    replies = scoring.judged(run.replies())
    if is_own:
        written = read_lines(run.folder / RECORDS, pa.schema({"outcome": pa.string()}))["outcome"]
        records = replies.iloc[: len(written)]
        differs = records["outcome"].to_numpy(object) != written.to_numpy()
        if len(edited := records["id"][differs & written.is_valid().to_numpy()].unique()):
            log.warning(
                "The outcomes edited in %s are not used: %s. Give them with --labels FILE.",
                run.folder / RECORDS,
                listing([*map(repr, edited)], 5),
            )
    return replies


def _stand_ins(stored: Verdicts, name: str, registry: Registry) -> tuple[Task, Detector]:
    """For plugins that are not installed: what they once said, or else the built-in ones."""
    said = {(*key[:2], without_reasoning(key.response)): one for key, one in stored.items()}
    rules = registry.detectors[Options.detector]

    def grade(case: Case) -> Grade:
        one = said.get((case.task, case.item.id, case.reply))
        if one and one.graded in (CORRECT, INCORRECT):
            return Grade(one.strict or 0, one.graded == CORRECT, one.verdict)
        return grading.DEFAULT.grades([case])[0]

    def abstains(case: Case) -> bool:
        one = said.get((case.task, case.item.id, case.reply))
        return one.detector_outcome == ABSTAINED if one else rules.abstains(case.reply)

    task = Task("", "", lambda _: (), Grader(lambda cases: [*map(grade, cases)]))
    return task, replace(rules, name=name, detect=lambda cases: [*map(abstains, cases)])
