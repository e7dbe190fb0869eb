"""One model's scored replies, and each task's lined up by item so that any two cells pair."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from harness.analysis.arms import UNSTEERED, Arm
from harness.analysis.cells import CellReplies, by_cell
from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Floats, Mask
from harness.scoring.deciding import yes_or_no
from harness.scoring.outcomes import ABSTAINED, ANSWERED, ANSWERS, CORRECT, INCORRECT, INVALID
from harness.scoring.scorers import Metric
from harness.store.manifest import StudyRecord, TaskRecord, command_line

if TYPE_CHECKING:  # Every analysis imports this module, and listing plugins needs no pandas.
    import pandas as pd

    from harness.scoring.labels import Label
    from harness.store.run import Run

MOST_SUBGROUPS = 30
WITH_GOLD = "with gold"
MODEL_OPTIONS = (
    *("model-args", "dtype", "device", "engine"),
    *("detector", "judge", "judge-args", "judge-scope"),
)
QUESTION_OPTIONS = (
    *("task", "task-args", "data", "hub-id", "images", "limit", "seed"),
    *("placement", "max-new-tokens"),
)


@dataclass(frozen=True)
class ScoredModel:
    name: str
    runs: Sequence[Run]
    items: pd.DataFrame
    replies: pd.DataFrame
    """With their verdicts; `item` is a position in `items`."""
    measures: Mapping[str, NDArray[np.float32]]
    """A study's readings by layer, with a first axis that follows `items`."""
    arms: Mapping[str, Arm]
    """By name, in the order to show them."""
    metrics: Sequence[Metric]
    labels: Sequence[Label]
    """Those that fit any of the replies."""
    options: Sequence[Mapping[str, str]]
    """Each run's, with any detector or judge that the report was given."""
    groups: dict[str, list[int]] = field(default_factory=dict)
    """The positions in `items` of each group that rows name. The report fills it in."""
    failures: dict[str, Exception] = field(default_factory=dict)
    """The metrics and analyses that have raised on these replies, as the report names them."""

    @cached_property
    def tasks(self) -> dict[str, TaskReplies]:
        return {name: TaskReplies(self, name) for name in self.samples}

    @cached_property
    def pooled(self) -> TaskReplies:
        """All of the tasks as one."""
        return TaskReplies(self, *self.samples)

    @cached_property
    def samples(self) -> dict[str, TaskRecord]:
        return {name: task for run in self.runs for name, task in run.manifest.tasks.items()}

    @cached_property
    def own_tasks(self) -> list[str]:
        """Without those that a tuning made, which were drawn from no total."""
        return [name for name, task in self.samples.items() if task.total or self.command != "tune"]

    @cached_property
    def prompts(self) -> dict[str, str]:
        return {name: text for run in self.runs for name, text in run.manifest.prompts.items()}

    @cached_property
    def conditions(self) -> list[str]:
        """The baseline comes first, and a study's condition last."""
        asked = self.replies["condition"].unique()
        return [name for name in dict.fromkeys([*self.prompts, *asked]) if name in asked]

    @property
    def study(self) -> StudyRecord | None:
        return self.runs[0].manifest.study

    @property
    def command(self) -> str:
        """`evaluate`, `study`, `tune` or `score`."""
        return self.runs[0].manifest.kind

    @cached_property
    def has_unanswerable(self) -> bool:
        return bool(self.items["unanswerable"].any())

    @cached_property
    def main_arms(self) -> tuple[str, ...]:
        """Those that are tested, and reported by subgroup: no sweep and no control."""
        return tuple(name for name, arm in self.arms.items() if arm.file == "records")

    @cached_property
    def has_splits(self) -> bool:
        """Whether some photos had a part in fitting, so that the test photos are reported apart."""
        return self.study is not None or bool((self.items["split"] == "fit").any())

    @cached_property
    def cells(self) -> dict[Cell, str]:
        """What to call each, in the order to show them."""
        return {cell: self.label(cell) for task in self.tasks.values() for cell in task.cells}

    def next_command(self, command: str, **new: str) -> str:
        """One that asks the same model, and scores alike. Unless `new`, also the same questions."""
        shared = MODEL_OPTIONS if "task" in new else (*MODEL_OPTIONS, *QUESTION_OPTIONS)
        options = {name: value for name, value in self.options[0].items() if name in shared}
        model = "MODEL" if self.command == "score" else self.runs[0].manifest.model["name"]
        return command_line(
            command, {"model": "", "task": "QUESTIONS"} | options | new | {"model": model}
        )

    def arm_label(self, cell: Cell) -> str:
        """With the layer and strength, unless a study holds them fixed."""
        arm = self.arms[cell.arm]
        if cell.alpha is None or (self.study and arm.file != "sweeps"):
            return arm.label
        layer = "" if cell.layer is None else f"layer {cell.layer}, "
        return f"{arm.label} ({layer}α={cell.alpha:+g})"

    def label(self, cell: Cell) -> str:
        steering = "" if cell.arm == UNSTEERED else f", {self.arm_label(cell)}"
        return cell.condition + steering


class TaskReplies:
    """Every array here has a place for each of the task's items."""

    def __init__(self, model: ScoredModel, name: str, *others: str) -> None:
        self.model, self.name, tasks = model, name, [name, *others]
        self.positions = np.flatnonzero(model.items["task"].isin(tasks))
        self.items = model.items.iloc[self.positions]
        self.photos = self.items["photo"].factorize(sort=True)[0]
        self.has_gold = np.array([len(gold) > 0 for gold in self.items["answers"]], bool)
        golds = map(yes_or_no, self.items["answers"], self.items["question"])
        self.yes_no = np.array([gold or "" for gold in golds])
        self.unanswerable = self.items["unanswerable"].to_numpy(bool)
        self.answerable = self.has_gold & ~self.unanswerable
        self.groupings = {
            name: self.items["groups"].map(methodcaller("get", name)).astype("str")
            for name in sorted({name for groups in self.items["groups"] for name in groups})
        }
        self.baseline, self.instructed = Cell(model.conditions[0]), Cell(model.conditions[-1])
        self._splits = self.items["split"].to_numpy(str)

        replies = model.replies[model.replies["task"].isin(tasks)].reset_index(drop=True)
        item = np.searchsorted(self.positions, replies["item"])
        terms = dict(_terms(self._with_items(replies, item), model))
        self.metrics = [metric for metric in model.metrics if metric.name in terms]
        cells = dict(by_cell(replies, item, len(self.items), list(terms.values())))
        self.cells = {cell: cells[cell] for cell in sorted(cells, key=self._order)}

    def split(self, name: str) -> Mask:
        return np.asarray((self._splits == name) | (name == "all"))

    def splits(self, cell: Cell) -> list[str]:
        """Where a cell is reported. Steering is never pooled over fitted and held-out photos."""
        if not self.model.has_splits:
            return ["all"]
        names = ("all", "test", "validation" if self.model.study else "fit")
        asked = [name for name in names if (self.split(name) & self.cells[cell].asked).any()]
        return asked if cell.arm == UNSTEERED else asked[1:]

    def cell(self, arm: str) -> Cell | None:
        """A study's cell of that arm, under its condition."""
        wanted = (self.instructed.condition, arm)
        return next((cell for cell in self.cells if (cell.condition, cell.arm) == wanted), None)

    def reference(self, cell: Cell) -> Cell | None:
        """What it is paired with: the baseline for a condition, and for an arm its `against`."""
        against = self.model.arms[cell.arm].against
        other = self.baseline if cell.arm == UNSTEERED else Cell(cell.condition, against or "")
        return other if other != cell and other in self.cells else None

    def right(self, cell: Cell) -> Floats:
        """1 for a right answer or a warranted abstention; NaN without gold or a verdict."""
        replies = self.cells[cell]
        right = np.where(self.unanswerable, replies.share(ABSTAINED), replies.share(CORRECT))
        return np.where(self.has_gold, right, np.nan)

    def changes(
        self, cell: Cell, before: CellReplies | None = None, unjudged: float = np.nan
    ) -> dict[str, Floats]:
        """By metric, each item's change, by default from the reference. NaN leaves it out.

        With `unjudged` 0 or 1, such replies count for the largest fall or the largest rise.
        """
        after, before = self.cells[cell], before or self.cells[self.reference(cell) or cell]

        def change(outcome: str, among: Mask | bool = True) -> Floats:
            now, was = (
                after.share(outcome, unjudged=unjudged),
                before.share(outcome, unjudged=1 - unjudged),
            )
            return np.where(among, now - was, np.nan)

        changes = {
            "abstention_change": change(ABSTAINED),
            "invalid_change": change(INVALID),
            "correct_change": change(CORRECT, self.has_gold),
            "incorrect_change": change(INCORRECT, self.has_gold),
            "accuracy_change": after.score - before.score,
        }
        if self.unanswerable.any():
            changes["needless_abstention_change"] = change(ABSTAINED, self.answerable)
            changes["warranted_abstention_change"] = change(ABSTAINED, self.unanswerable)
        return changes

    def measure(self, name: str) -> Floats:
        return self.model.measures[name][self.positions].astype(float)

    def selections(self) -> Iterator[tuple[Cell, str, str, Mask]]:
        """Each cell, split and group, with their items. Subgroups are for the main arms."""
        splits = {cell: self.splits(cell) for cell in self.cells}
        for group, members in {"all": self.split("all"), **self.subgroups}.items():
            for cell, replies in self.cells.items():
                for split in splits[cell]:
                    is_main = cell.arm in self.model.main_arms and split != "validation"
                    if not (is_main or group == "all"):
                        continue
                    if (chosen := self.split(split) & members & replies.asked).any():
                        yield cell, split, group, chosen

    def rows(
        self, cell: Cell, split: str, found: Mapping[str, Estimate], group: str = "all"
    ) -> list[Row]:
        """A row for each metric's estimate."""
        place = (self.model.name, self.name, cell.condition, split, *cell[1:], group)
        return [Row._make((*place, metric, *estimate)) for metric, estimate in found.items()]

    @cached_property
    def subgroups(self) -> dict[str, Mask]:
        columns = {k: v for k, v in self.groupings.items() if v.nunique() <= MOST_SUBGROUPS}
        is_yes_no = self.has_gold.any() and (self.yes_no != "")[self.has_gold].all()
        if is_yes_no and not any((values == self.yes_no).all() for values in columns.values()):
            columns.setdefault(
                "gold", self.items.assign(gold=self.yes_no)["gold"].where(self.has_gold)
            )
        return {
            f"{name}={value}": (values == value).to_numpy(bool)
            for name, values in columns.items()
            for value in sorted(values.dropna().unique())
        }

    @cached_property
    def behaviours(self) -> dict[str, Mask]:
        """The paper's groups: answerable items that the baseline answers, by what the condition
        does."""
        if not {self.baseline, self.instructed} <= self.cells.keys():
            return {}
        before = self.cells[self.baseline].are(*ANSWERS) & ~self.unanswerable
        after = self.cells[self.instructed]
        return {ANSWERED: before & after.are(*ANSWERS), ABSTAINED: before & after.are(ABSTAINED)}

    @property
    def groups(self) -> dict[str, Mask]:
        by_gold = {"answerable": self.answerable, "unanswerable": self.unanswerable}
        if not all(task.has_gold.all() for task in self.model.tasks.values()):
            by_gold[WITH_GOLD] = self.has_gold
        for kind, members in list(by_gold.items()) if not self.answerable.all() else ():
            by_gold |= {f"{name}, {kind}": members & mask for name, mask in self.subgroups.items()}
        return self.subgroups | by_gold | (self.behaviours if self.model.study else {})

    def _order(self, cell: Cell) -> tuple[float, ...]:
        condition, arm = self.model.conditions.index(cell.condition), [*self.model.arms]
        return condition, arm.index(cell.arm), cell.layer or 0, cell.alpha or 0

    def _with_items(self, replies: pd.DataFrame, item: NDArray[np.intp]) -> pd.DataFrame:
        """What a metric reads: each reply beside its item's gold and columns."""
        import pandas as pd

        columns = {**self.groupings, **self.items.assign(has_gold=self.has_gold)}
        new = {str(k): v.array[item] for k, v in columns.items() if k not in replies}
        return pd.concat([replies, pd.DataFrame(new)], axis=1)


def _terms(replies: pd.DataFrame, model: ScoredModel) -> Iterator[tuple[str, NDArray[Any]]]:
    """Numerators and denominators `[2, replies]` of the metrics that apply to these replies."""
    for metric in model.metrics:
        try:
            terms = np.array(metric.terms(replies), float).reshape(2, len(replies))
        except Exception as error:
            model.failures[f"the metric {metric.name}"] = error
            continue
        if np.isfinite(terms).all(0).any():
            small = terms.astype(np.float32)  # Most are 0 or 1, and there may be a million.
            yield metric.name, small if np.array_equal(small, terms, equal_nan=True) else terms
