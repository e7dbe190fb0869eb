"""One model's rows, as an analysis reads them to make its findings, tables and charts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.analysis import pairs
from harness.analysis.model import ScoredModel
from harness.analysis.rows import PLACE, Cell, Row
from harness.report import tables
from harness.report.blocks import Number, Selection, Sentence, Table
from harness.report.numbers import Column, Style, formatted
from harness.report.wording import sentence

FEW_ITEMS = 100


class Results:
    def __init__(
        self, model: ScoredModel, rows: Sequence[Row], groups: Mapping[str, Sequence[int]]
    ) -> None:
        self.model, self.rows, self.groups = model, rows, groups
        self.frame = pd.DataFrame(rows, columns=Row._fields)
        places = self.frame[list(PLACE)].astype(object)
        self._by_metric = dict(list(places.groupby(self.frame["metric"])))
        self._by_place = {row[: len(PLACE) + 1]: row for row in rows}
        self._metrics = {metric.name: metric for metric in model.metrics}

    def select(self, metric: str, group: Any = "all", **filters: Any) -> list[Row]:
        """A metric's rows. Each filter is a value or a tuple of values, and None allows any."""
        if (places := self._by_metric.get(metric)) is None:
            return []
        fits = np.ones(len(places), bool)
        for name, wanted in {"group": group, **filters}.items():
            if wanted is not None:
                fits &= places[name].isin(wanted if isinstance(wanted, tuple) else [wanted])
        return [self.rows[at] for at in places.index[fits]]

    def one(self, metric: str, **filters: Any) -> Row | None:
        return next(iter(self.select(metric, **filters)), None)

    def beside(self, row: Row, metric: str, **changes: Any) -> Row | None:
        """Another metric of the same replies, or of those that differ by `changes`."""
        return self._by_place.get((*row._replace(**changes)[: len(PLACE)], metric))

    def before(self, row: Row, metric: str) -> Row | None:
        """A metric of the replies that this row's are paired with."""
        other = self.model.tasks[row.task].reference(row.cell)
        return other and self.beside(row, metric, **other._asdict())

    def number(self, row: Row | None, style: Style = "percent") -> Number:
        """For a table, whose title has the unit."""
        return replace(formatted(row, style), replies=row and self._replies(row, style != "n"))

    def say(self, row: Row | None, style: Style = "percent") -> Number:
        """For a sentence: `41.2% [38.0, 44.5]` or `+3.1 points [+0.2, +6.0]`."""
        return replace(formatted(row, style, has_unit=True), replies=row and self._replies(row))

    def bare(self, row: Row | None, style: Style = "percent") -> Number:
        """For a sentence, without the interval."""
        return replace(self.say(row, style), interval="")

    def tally(self, rates: Sequence[Row]) -> Number:
        """`3 of 40`, over these rows of one cell, each from another task."""
        count, total = round(sum((r.value or 0) * r.n for r in rates)), sum(r.n for r in rates)
        return Number(f"{count:,} of {total:,}", value=count, replies=self.behind(rates))

    def behind(self, rows: Sequence[Row]) -> Selection | None:
        """The replies of these rows together, which may differ in task and in outcomes."""
        if not (found := list(filter(None, map(self._replies, rows)))):
            return None
        outcomes: dict[Cell, dict[str, None]] = defaultdict(dict)
        for cell, wanted in (pair for one in found for pair in one.outcomes):
            outcomes[cell] |= dict.fromkeys(wanted)
        task = found[0].task if len({one.task for one in found}) == 1 else None
        merged = tuple((cell, tuple(wanted)) for cell, wanted in outcomes.items())
        return replace(found[0], task=task, outcomes=merged)

    def place(self, task: str) -> str:
        """The task's name, or nothing where there is no other."""
        return task if len(self.model.tasks) > 1 else ""

    def each(self, rows: Iterable[Row], words: Callable[[Row], Sentence | Number]) -> Sentence:
        """A list of the words for each row, with its task and, where that is small, its n."""
        parts: list[str | Number] = []
        for row in rows:
            place = self.place(row.task) and f" on {row.task}"
            few = f" (n = {row.n})" if row.n < FEW_ITEMS else ""
            parts += sentence("{}{}{}{}", "; " if parts else "", words(row), place, few)
        return parts

    def table(
        self,
        name: str,
        title: str,
        caption: str,
        by: Sequence[str],
        columns: Sequence[Column],
        is_folded: bool = False,
        **filters: Any,
    ) -> Table | None:
        """A line for each value of the fields in `by`. None if no row fits the filters."""
        found = {c.header: self.select(c.metric, **{**filters, **c.where}) for c in columns}
        lines = tables.pivot(self, by, [c for c in columns if found[c.header]], found)
        return tables.from_frame(Table(name, title, caption, (), (), is_folded), lines)

    def _replies(self, row: Row, is_numerator: bool = True) -> Selection | None:
        task, cell, group = self.model.tasks[row.task], row.cell, row.group
        if cell not in task.cells:  # A reading by layer, where `layer` is the one read.
            cell = Cell(row.condition)
        if cell not in task.cells or (group != "all" and group not in self.groups):
            return None
        metric, outcomes = self._metrics.get(row.metric), dict[Cell, tuple[str, ...]]()
        if metric:
            outcomes[cell], among = metric.outcomes * is_numerator, metric.among
        else:
            before, after = (pairs.TRANSITIONS | pairs.SHARES).get(row.metric, ((), ()))
            if other := task.reference(cell):
                outcomes[other] = before
            outcomes[cell] = after * is_numerator
            among = pairs.AMONG.get(row.metric, "all") if "unanswerable" in self.groups else "all"
        narrower = among if group == "all" else f"{group}, {among}"
        group = narrower if narrower in self.groups else group
        return Selection(row.model, row.task, tuple(outcomes.items()), row.split, group)
