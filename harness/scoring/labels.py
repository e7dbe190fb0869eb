"""People's outcomes for some replies, which override any detector or judge."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from harness.data.rows import Row
from harness.data.tables import read_table
from harness.errors import InputError
from harness.plugin import Scorer
from harness.scoring.outcomes import FAILED, OUTCOMES
from harness.store import files

STORED = "labels.jsonl"
ALLOWED = tuple(outcome for outcome in OUTCOMES if outcome != FAILED)


@dataclass(frozen=True, slots=True)
class Label:
    """A field left empty fits any reply."""

    place: str
    outcome: str
    id: str
    model: str = ""
    task: str = ""
    condition: str = ""
    arm: str = ""
    response: str = ""

    @property
    def detail(self) -> int:
        return sum(map(bool, (self.model, self.task, self.condition, self.arm, self.response)))

    def is_for(self, model: str) -> bool:
        """A report tells two models of one name apart as `name (detail)`."""
        return self.model in ("", model) or self.model.startswith(f"{model} (")

    def fits(self, task: str, condition: str, arm: str, response: str) -> bool:
        # A joined report tells two ways of steering apart as `arm:detail`.
        own_arm = "" if self.arm.startswith(f"{arm}:") else self.arm
        wanted = (self.task, self.condition, own_arm, self.response)
        given = (task, condition, arm, response)
        return all(
            not one or one == _plain(other) for one, other in zip(wanted, given, strict=True)
        )

    def __str__(self) -> str:
        named = {name: value for name, value in asdict(self).items() if value}
        del named["place"], named["outcome"]
        return f"{self.place} ({', '.join(f'{k} {v[:40]!r}' for k, v in named.items())})"


@dataclass(frozen=True)
class Labels(Scorer):
    """Unlike other scorers, it tells equal replies apart by their model, condition and arm."""

    rows: tuple[Label, ...] = ()

    @classmethod
    def of(cls, rows: Sequence[Label]) -> Self:
        return cls("labels", "People's outcomes", lambda cases: [None] * len(cases), {}, (*rows,))

    @classmethod
    def read(cls, path: Path) -> Self:
        rows = [row for row in read_table(path, ("id", "outcome")) if row.text("outcome")]
        if not rows:
            raise InputError(f"{path} has no labels. Fill in its column 'outcome'.")
        return cls.of([_label(row) for row in rows])

    @classmethod
    def stored(cls, folder: Path) -> Self:
        path = folder / STORED
        lines = path.read_bytes().splitlines() if path.exists() else []
        return cls.of([Label(**json.loads(line)) for line in lines])

    def store(self, folder: Path) -> None:
        if not self.rows:
            (folder / STORED).unlink(missing_ok=True)
        elif self.rows != self.stored(folder).rows:
            files.write_lines(folder / STORED, map(asdict, self.rows))

    def matches(self, replies: pd.DataFrame, model: str) -> Iterator[tuple[int, list[Label]]]:
        """The position of each reply that has labels, and those labels."""
        by_id = defaultdict(list)
        for label in self.rows:
            if label.is_for(model):
                by_id[label.id].append(label)
        if not by_id:
            return
        ids = [name for name in replies["id"].unique() if _plain(name) in by_id]
        columns = replies.reindex(columns=["id", "task", "condition", "arm", "response"])
        named = columns.reset_index(drop=True)[replies["id"].isin(ids).to_numpy()]
        for at, name, *reply in named.astype(object).fillna("").itertuples():
            if labels := [label for label in by_id[_plain(name)] if label.fits(*reply)]:
                yield at, labels

    def outcomes(self, replies: pd.DataFrame, model: str) -> dict[int, str]:
        """By the reply's position. Of several labels, the one that says most about it holds."""
        outcomes: dict[int, str] = {}
        tasks: dict[Label, object] = {}
        for at, labels in self.matches(replies, model):
            first, *rest = sorted(labels, key=lambda label: -label.detail)
            for other in rest:
                if other.detail == first.detail and other.outcome != first.outcome:
                    raise InputError(f"The labels at {first} and {other} disagree. Remove one.")
            if tasks.setdefault(first, task := replies["task"].iat[at]) != task:
                raise InputError(f"The label at {first} fits several tasks. Add a column 'task'.")
            outcomes[at] = first.outcome
        return outcomes


def _label(row: Row) -> Label:
    if (outcome := row.text("outcome").lower()) not in ALLOWED:
        raise row.error(f"the outcome is {outcome!r}. Choose from: {', '.join(ALLOWED)}.")
    which = (_plain(row.text(name)) for name in ("model", "task", "condition", "arm", "response"))
    return Label(f"{Path(row.origin).name}, {row.place}", outcome, _plain(row.need("id")), *which)


def _plain(text: str) -> str:
    """The same after a trip through a spreadsheet, where a leading ' disarms a formula."""
    return " ".join(re.sub(r"^['\s]+", "", text.replace("\0", "")).split())
