"""Gives replies their outcomes: each distinct case once, stored with what decided it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from harness.code_digest import code_digest
from harness.data.items import Case, Task
from harness.scoring import deciding, judging
from harness.scoring.labels import Labels
from harness.scoring.readers.unwrapping import without_reasoning
from harness.scoring.scorers import Detector, Scorer
from harness.scoring.table import Cases, Items
from harness.store.verdicts import CaseKey, Verdict, read_verdicts, write_verdicts

Verdicts = dict[CaseKey, Verdict]


@dataclass
class Scoring:
    """People's labels overrule the judge, and the judge overrules the detector and the graders."""

    folder: Path
    items: Items
    tasks: Mapping[str, Task]
    detector: Detector
    beside: Sequence[Detector] = ()
    """Those that run whichever is chosen, and fill a column each."""
    judge: Scorer | None = None
    labels: Labels = field(default_factory=Labels)
    """Those that the command was given. They add to the folder's."""
    model: str = ""
    """Whose replies these are, for labels that name a model."""
    detected: Verdicts = field(default_factory=dict)
    """Stored verdicts to keep even if the code that gave them has changed."""
    verdicts: Verdicts = field(default_factory=dict)
    """All that it has settled so far, with the judge's."""

    def judged(self, replies: pd.DataFrame) -> pd.DataFrame:
        """The replies with their verdicts. Of the folder's files, only the judge's log grows."""
        cases = Cases(replies, self.items)
        if new := [key for key in cases.answered if key not in self.verdicts]:
            known = {key: self.detected[key] for key in new if key in self.detected}
            found = known | self._decided([key for key in new if key not in known])
            self.verdicts |= self._overruled(found)
        columns = {one.column for one in self.beside}.union(
            *(verdict.beside for verdict in self.verdicts.values())
        )
        outcomes = self.all_labels(replies).outcomes(replies, self.model)
        return cases.table(self.verdicts, outcomes, sorted(columns))

    def all_labels(self, replies: pd.DataFrame) -> Labels:
        return self.labels.over(Labels.stored(self.folder), replies, self.model)

    def store(self, replies: pd.DataFrame) -> None:
        """Makes its verdicts and labels the run's."""
        write_verdicts(self.folder, self.verdicts)
        self.all_labels(replies).store(self.folder)

    @cached_property
    def _stored(self) -> Verdicts:
        return read_verdicts(self.folder)

    def _decided(self, keys: Sequence[CaseKey]) -> Verdicts:
        """By the detector and the graders. What the same code decided before is kept."""
        by_task, verdicts = defaultdict(list), {}
        for key in keys:
            by_task[key.task].append(key)
        for name, mine in by_task.items():
            task, items = self.tasks[name], [i for k, i in self.items.items() if k[0] == name]
            is_yes_no = deciding.gives_verdicts(task, items)
            code = code_digest((_own_code(), self.detector, *self.beside, task.grade))
            bases = {key: judging.fingerprint(self.items[key[:2]], code, is_yes_no) for key in mine}
            new = []
            for key in mine:
                if (stored := self._stored.get(key)) and stored.basis == bases[key]:
                    verdicts[key] = stored
                else:
                    new.append(key)
            cases, refused = [*map(self._case, new)], [key.refused for key in new]
            fresh = deciding.decide(cases, refused, task, self.detector, self.beside)
            for key, case, verdict in zip(new, cases, fresh, strict=True):
                gold = deciding.yes_or_no(case.item.answers) if is_yes_no else None
                verdicts[key] = replace(verdict, basis=bases[key], gold_verdict=gold)
        return verdicts

    def _overruled(self, found: Verdicts) -> Verdicts:
        """A refusal from outside the model needs no judge."""
        verdicts = {key: replace(one, judge=None, judge_outcome=None) for key, one in found.items()}
        if self.judge:
            keys = [key for key in verdicts if not key.refused]
            said = judging.ask(self.judge, [*map(self._case, keys)], self.folder)
            for key, outcome in ((key, one) for key, one in zip(keys, said, strict=True) if one):
                item, graded = self.items[key[:2]], verdicts[key].graded
                outcome = deciding.reconcile_with_gold(outcome, item, graded)
                verdicts[key] = replace(verdicts[key], judge=self.judge.name, judge_outcome=outcome)
        return verdicts

    def _case(self, key: CaseKey) -> Case:
        return Case(key.task, self.items[key[:2]], without_reasoning(key.response), key.truncated)


@cache
def _own_code() -> str:
    return code_digest((*map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))),))
