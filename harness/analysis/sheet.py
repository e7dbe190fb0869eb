"""One model's replies to one task, lined up by item so that any two cells pair."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.analysis.rows import UNSTEERED, Cell, Estimate, Row
from harness.analysis.statistics import Floats, Mask
from harness.analysis.subjects import Subject
from harness.plugin import Metric
from harness.scoring.outcomes import ABSTAINED, ANSWERED, CORRECT, INCORRECT, INVALID
from harness.scoring.replies import yes_or_no

OUTCOMES = (CORRECT, INCORRECT, ANSWERED, ABSTAINED, INVALID)
ANSWERS = (CORRECT, INCORRECT, ANSWERED)
MAIN_ARMS = (UNSTEERED, "suppress", "amplify")
CONTROL_ARMS = ("random", "shuffled", "ban")
ARM_ORDER = {arm: at for at, arm in enumerate(MAIN_ARMS + CONTROL_ARMS)}
MOST_GROUPS = 30
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replies:
    """A cell's replies. Only control arms have several draws; terms are their means."""

    outcome: NDArray[np.int8]
    """`[draws, items]`: a position in `OUTCOMES`, or -1 where the item was not asked."""
    response: NDArray[np.object_]
    score: Floats
    confidence: Floats
    numerators: Floats
    """`[items, metrics]`."""
    denominators: Floats

    @property
    def asked(self) -> Mask:
        return np.asarray((self.outcome >= 0).all(0))

    def by_draw(self, *outcomes: str) -> Mask:
        return np.isin(self.outcome, [OUTCOMES.index(outcome) for outcome in outcomes])

    def are(self, *outcomes: str) -> Mask:
        return np.asarray(self.by_draw(*outcomes).all(0))

    def share(self, *outcomes: str) -> Floats:
        return np.where(self.asked, self.by_draw(*outcomes).mean(0), np.nan)


class Sheet:
    def __init__(self, subject: Subject, task: str, metrics: Sequence[Metric]) -> None:
        self.subject, self.task, self.conditions = subject, task, subject.conditions
        self.positions = np.flatnonzero(subject.items["task"] == task)
        self.items = subject.items.iloc[self.positions]
        self.photos = pd.factorize(self.items["photo"], sort=True)[0]
        self.has_gold = np.array([len(answers) > 0 for answers in self.items["answers"]], bool)
        self.gold = np.array([yes_or_no(answers) or "" for answers in self.items["answers"]])
        replies = subject.replies[subject.replies["task"] == task].reset_index(drop=True)
        terms = dict(_terms(replies, metrics))
        self.metrics = [metric for metric in metrics if metric.name in terms]
        cells = dict(self._cells(replies, list(terms.values())))
        self.cells = {cell: cells[cell] for cell in sorted(cells, key=self._order)}
        self.baseline = self.cells.get(Cell(self.conditions[0]))

    def splits(self, cell: Cell) -> dict[str, Mask]:
        """The splits on which a cell is reported; the first is its main one."""
        if self.subject.study is None:
            return {"all": self.split("all")}
        names = {UNSTEERED: ["all", "test", "validation"], "layer_sweep": ["validation"]}
        masks = {name: self.split(name) for name in names.get(cell.arm, ["test"])}
        return {name: mask for name, mask in masks.items() if (mask & self.cells[cell].asked).any()}

    def split(self, name: str) -> Mask:
        return np.asarray((self._splits == name) | (name == "all"))

    def arm(self, name: str) -> Cell | None:
        """A study's cell of that arm, under its condition."""
        wanted = (self.conditions[-1], name)
        return next((cell for cell in self.cells if cell[:2] == wanted), None)

    def selections(self) -> Iterator[tuple[Cell, str, str, Mask]]:
        """Each cell, split, group and their items. Subgroups are for the main arms."""
        splits = {cell: self.splits(cell) for cell in self.cells}
        for group, members in {"all": self.split("all"), **self.subgroups}.items():
            for cell, replies in self.cells.items():
                for split, mask in splits[cell].items():
                    wanted = group == "all" or (cell.arm in MAIN_ARMS and split != "validation")
                    if wanted and (chosen := mask & members & replies.asked).any():
                        yield cell, split, group, chosen

    def rows(self, cell: Cell, split: str, group: str, found: Mapping[str, Estimate]) -> list[Row]:
        place = (self.subject.name, self.task, cell.condition, split, *cell[1:], group)
        return [Row._make((*place, metric, *estimate)) for metric, estimate in found.items()]

    @cached_property
    def subgroups(self) -> dict[str, Mask]:
        columns = {k: v for k, v in groupings(self.items).items() if v.nunique() <= MOST_GROUPS}
        is_yes_no = self.has_gold.any() and (self.gold != "")[self.has_gold].all()
        if is_yes_no and not any((v == self.gold).all() for v in columns.values()):
            columns.setdefault("gold", pd.Series(self.gold).where(self.has_gold))
        return {
            f"{name}={value}": (values == value).to_numpy(bool)
            for name, values in columns.items()
            for value in sorted(values.dropna().unique())
        }

    @cached_property
    def behaviours(self) -> dict[str, Mask]:
        """The paper's groups: of the items answered under the baseline, what the condition did."""
        instructed = self.cells.get(Cell(self.conditions[-1]))
        if self.baseline is None or instructed is None:
            return {}
        before = self.baseline.are(*ANSWERS)
        return {
            ANSWERED: before & instructed.are(*ANSWERS),
            ABSTAINED: before & instructed.are(ABSTAINED),
        }

    @cached_property
    def _splits(self) -> NDArray[np.str_]:
        return self.items["split"].to_numpy(str)

    def _order(self, cell: Cell) -> tuple[object, ...]:
        arm = ARM_ORDER.get(cell.arm, len(ARM_ORDER)), cell.arm
        return self.conditions.index(cell.condition), arm, cell.layer or 0, cell.alpha or 0

    def _cells(self, replies: pd.DataFrame, terms: list[Floats]) -> Iterator[tuple[Cell, Replies]]:
        item = np.searchsorted(self.positions, replies["item"])
        outcome = pd.Index(OUTCOMES).get_indexer(pd.Index(replies["outcome"]))
        texts = replies["response"].to_numpy(object, na_value="")
        draw = replies["draw"].fillna(0).to_numpy(int)
        columns = [replies[["score", "confidence"]].to_numpy(float).T, *terms]
        cell_of = replies.groupby(list(Cell._fields), dropna=False, observed=True).ngroup()
        for at in cell_of.groupby(cell_of).indices.values():
            condition, arm, layer, alpha = (replies[key].iat[at[0]] for key in Cell._fields)
            steering = [
                None if pd.isna(x) else kind(x) for kind, x in ((int, layer), (float, alpha))
            ]
            draws, which = np.unique(draw[at], return_inverse=True)
            outcomes = np.full((len(draws), len(self.items)), -1, np.int8)
            outcomes[which, item[at]] = outcome[at]
            means = np.zeros((len(self.items), 2 * len(columns)))
            for draw_at in (at[which == one] for one in range(len(draws))):
                means[item[draw_at]] += np.vstack([pair[:, draw_at] for pair in columns]).T
            means /= len(draws)
            means[(outcomes < 0).any(0)] = np.nan
            responses = np.full(len(self.items), "", object)
            responses[item[at]] = texts[at]
            yield (
                Cell._make((condition, arm, *steering)),
                Replies(
                    outcomes, responses, means[:, 0], means[:, 1], means[:, 2::2], means[:, 3::2]
                ),
            )


def groupings(items: pd.DataFrame) -> "dict[str, pd.Series[str]]":
    """The columns that items are grouped by."""
    frame = pd.DataFrame(items["groups"].tolist(), dtype="str")
    return {str(name): frame[name] for name in sorted(frame.columns)}


def _terms(replies: pd.DataFrame, metrics: Sequence[Metric]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Numerators and denominators `[2, replies]` of the metrics that apply to these replies."""
    for metric in metrics:
        try:
            terms = np.array(metric.terms(replies), float).reshape(2, len(replies))
        except Exception as error:
            log.warning("Skipping the metric %s, which failed: %r", metric.name, error)
            continue
        if np.isfinite(terms).all(0).any():
            small = terms.astype(np.float32)  # Most are 0 or 1, and there may be a million.
            yield metric.name, small if np.array_equal(small, terms, equal_nan=True) else terms
