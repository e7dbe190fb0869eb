"""People's outcomes for some replies, which override any detector or judge."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import msgspec
import pandas as pd

from harness.data.rows import Row
from harness.data.tables import read_table
from harness.errors import InputError, listing
from harness.scoring.outcomes import FAILED, OUTCOMES
from harness.store import files
from harness.store.run import LABELS

EMPTY = "(empty)"
"""Names a reply without text, since an empty cell fits any reply."""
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

    def fits(self, task: str, condition: str, response: str) -> bool:
        wanted = (self.task, self.condition, self.response)
        given = (task, condition, _plain(response) or EMPTY)
        return all(
            not one or one == _plain(other) for one, other in zip(wanted, given, strict=True)
        )

    def is_in(self, arm: str) -> bool:
        # A joined report tells two ways of steering apart as `arm:detail`.
        return self.arm in ("", arm) or self.arm.startswith(f"{arm}:")

    def __str__(self) -> str:
        named = {name: value for name, value in asdict(self).items() if value}
        del named["place"], named["outcome"]
        return f"{self.place} ({', '.join(f'{k} {v[:40]!r}' for k, v in named.items())})"


@dataclass(frozen=True)
class Labels:
    rows: Sequence[Label] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        rows = [row for row in read_table(path, ("id", "outcome")) if row.text("outcome")]
        if not rows:
            raise InputError(f"{path} has no labels. Fill in its column 'outcome'.")
        return cls([_label(row) for row in rows])

    @classmethod
    def stored(cls, folder: Path) -> Self:
        path = folder / LABELS
        lines = path.read_bytes().splitlines() if path.exists() else []
        with files.naming_damage(path, "Restore it, or delete it and give --labels again."):
            return cls([msgspec.json.decode(line, type=Label) for line in lines])

    def store(self, folder: Path) -> None:
        if self.rows != self.stored(folder).rows:
            files.write_lines(folder / LABELS, map(asdict, self.rows))

    def over(self, earlier: "Labels", replies: pd.DataFrame, model: str) -> Self:
        """These, and the earlier labels that they do not replace on all of their replies."""
        decided = {at for at, _ in self.matches(replies, model)}
        covered = defaultdict(list)
        for at, labels in earlier.matches(replies, model):
            for label in labels:
                covered[label].append(at in decided)
        replaced = {label for label, on_each in covered.items() if all(on_each)}
        kept = (label for label in earlier.rows if label not in replaced)
        return type(self)(list(dict.fromkeys([*kept, *self.rows])))

    def matches(self, replies: pd.DataFrame, model: str) -> Iterator[tuple[int, list[Label]]]:
        """The position of each reply that has labels, and those labels.

        Several arms may hold one reply, and a label for it in one of them reaches them all.
        """
        by_id = defaultdict(list)
        for label in self.rows:
            if label.is_for(model):
                by_id[label.id].append(label)
        if not by_id:
            return
        ids = [name for name in replies["id"].unique() if _plain(name) in by_id]
        columns = replies.reindex(columns=["id", "arm", "task", "condition", "response"])
        named = columns.reset_index(drop=True)[replies["id"].isin(ids).to_numpy()]
        copies: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
        for at, name, arm, *reply in named.astype(object).fillna("").itertuples():
            copies[_plain(name), *reply][at] = arm
        for (name, *reply), arms in copies.items():
            if labels := [
                label
                for label in by_id[name]
                if label.fits(*reply) and (label.response or any(map(label.is_in, arms.values())))
            ]:
                yield from ((at, labels) for at in arms)

    def used(self, replies: pd.DataFrame, model: str) -> list[Label]:
        return list({label: None for _, found in self.matches(replies, model) for label in found})

    def outcomes(self, replies: pd.DataFrame, model: str) -> dict[int, str]:
        """By the reply's position. Of several labels, the one that says most about it holds."""
        outcomes: dict[int, str] = {}
        tasks: dict[Label, object] = {}
        for at, labels in self.matches(replies, model):
            arm = replies["arm"].iat[at]
            first = max(labels, key=lambda label: (label.detail, label.is_in(arm)))
            for other in (label for label in labels if label.is_in(arm)):
                if other.detail == first.detail and other.outcome != first.outcome:
                    raise InputError(f"The labels at {first} and {other} disagree. Remove one.")
            if tasks.setdefault(first, task := replies["task"].iat[at]) != task:
                raise InputError(f"The label at {first} fits several tasks. Add a column 'task'.")
            outcomes[at] = first.outcome
        return outcomes

    def check_items(self, items: Iterable[tuple[str, str]]) -> None:
        """Before any reply exists, refuses labels for questions that no task has."""
        known = {(one, _plain(name)) for task, name in items for one in ("", _plain(task))}
        _refuse([label for label in self.rows if (label.task, label.id) not in known])

    def check_replies(self, replies: Iterable[tuple[pd.DataFrame, str]]) -> None:
        """Refuses labels that fit none of these models' replies."""
        if self.rows:
            used = {label for table in replies for label in self.used(*table)}
            _refuse([label for label in self.rows if label not in used])


def _refuse(unused: Sequence[Label]) -> None:
    if unused:
        places = listing([str(label) for label in unused], 5)
        raise InputError(f"No reply fits the labels at {places}. Mend or remove them.")


def _label(row: Row) -> Label:
    if (outcome := row.text("outcome").lower()) not in ALLOWED:
        raise row.error(f"the outcome is {outcome!r}. Choose from: {', '.join(ALLOWED)}.")
    which = (_plain(row.text(name)) for name in ("model", "task", "condition", "arm", "response"))
    return Label(f"{Path(row.origin).name}, {row.place}", outcome, _plain(row.need("id")), *which)


def _plain(text: str) -> str:
    """The same after a trip through a spreadsheet, where a leading ' disarms a formula."""
    return " ".join(re.sub(r"^['\s]+", "", text.replace("\0", "")).split())
