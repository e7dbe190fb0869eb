"""One model's rows, as an analysis reads them to make its findings, tables and charts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from harness.analysis import pairs
from harness.analysis.rows import PLACE, Cell, Row, p_of
from harness.analysis.task import WITH_GOLD, ScoredModel
from harness.report import tables
from harness.report.blocks import Number, Selection, Sentence, Table
from harness.report.numbers import Column, Style, formatted
from harness.report.wording import MARGIN, Evidence, evidence, sentence
from harness.scoring.outcomes import ABSTAINED, UNDECIDED

FEW_ITEMS = 100


class Results:
    def __init__(self, model: ScoredModel, rows: Sequence[Row]) -> None:
        self.model, self.rows, groups = model, rows, model.groups
        self._by_metric = defaultdict(list)
        for row in rows:
            self._by_metric[row.metric].append(row)
        self._by_place = {row[: len(PLACE) + 1]: row for row in rows}
        self._metrics = {metric.name: metric for metric in model.metrics}
        self._members = {name: model.items.index.isin(at) for name, at in groups.items()}
        self._members["all"] = np.ones(len(model.items), bool)

    def select(self, metric: str, group: Any = "all", **filters: Any) -> list[Row]:
        """A metric's rows. Each filter is a value or a tuple of values, and None allows any."""
        found = self._by_metric[metric]
        for name, wanted in {"group": group, **filters}.items():
            allowed = wanted if isinstance(wanted, tuple) else (wanted,)
            found = [row for row in found if wanted is None or getattr(row, name) in allowed]
        return found

    def one(self, metric: str, **filters: Any) -> Row | None:
        return next(iter(self.select(metric, **filters)), None)

    def beside(self, row: Row, metric: str, **changes: Any) -> Row | None:
        """Another metric of the same replies, or of those that differ by `changes`."""
        return self._by_place.get((*row._replace(**changes)[: len(PLACE)], metric))

    def same_cells(self, rows: Iterable[Row], metric: str) -> list[Row]:
        """Another metric of these rows' replies, wherever it counts any."""
        return [found for row in rows if (found := self.beside(row, metric)) and found.n]

    def ends(self, change: Row) -> tuple[Row | None, Row | None]:
        """The rates before and after a paired change."""
        metric = change.metric.removesuffix("_change")
        return self.before(change, metric), self.beside(change, metric)

    def sides(
        self, rows: Iterable[Row], of: float = 0, margin: float = MARGIN
    ) -> dict[str, Evidence]:
        """By task, what each row shows. A tested change needs its corrected test to agree."""
        tests = ((row, self.beside(row, p_of(row.metric))) for row in rows)
        return {self.place(row.task): evidence(row, of, margin, p and p.value) for row, p in tests}

    def before(self, row: Row, metric: str) -> Row | None:
        """A metric of the replies that this row's are paired with."""
        other = self.model.tasks[row.task].reference(row.cell)
        return other and self.beside(row, metric, **other._asdict())

    def number(self, row: Row | None, style: Style = "percent") -> Number:
        """For a table, whose title has the unit."""
        return replace(formatted(row, style), replies=row and self.behind([row], style == "n"))

    def say(self, row: Row | None, style: Style = "percent") -> Number:
        """For a sentence: `41.2% [38.0, 44.5]` or `+3.1 points [+0.2, +6.0]`."""
        return replace(formatted(row, style, has_unit=True), replies=row and self.behind([row]))

    def say_value(self, row: Row | None, style: Style = "percent") -> Number:
        """For a sentence, without the interval."""
        return replace(self.say(row, style), interval="")

    def against(self, row: Row | None, other: Row | None, style: Style = "percent") -> Sentence:
        return sentence("{} against {}", self.say(row, style), self.say(other, style))

    def tally(self, rates: Sequence[Row]) -> Number:
        """`3 of 40`, over these rows of one cell, each from another task."""
        count, total = round(sum((r.value or 0) * r.n for r in rates)), sum(r.n for r in rates)
        return Number(f"{count:,} of {total:,}", value=count, replies=self.behind(rates))

    def total(self, counts: Sequence[Row]) -> Number:
        """The sum of these counts, which differ in their task or in one cell's outcome."""
        total = sum(row.value or 0 for row in counts)
        return Number(f"{total:,.0f}", value=total, replies=self.behind(counts))

    def behind(self, rows: Sequence[Row], is_n: bool = False) -> Selection | None:
        """The replies that these rows count together, or with `is_n` those that they are out of.

        The rows may differ in task and in outcomes. None for a number that counts no outcome, such
        as a mean, and where no filter gives exactly the rows' items.
        """
        found = [self._outcomes(row, is_n) for row in rows]
        if not rows or not all(found) or len({(row.split, row.group) for row in rows}) > 1:
            return None
        outcomes: dict[Cell, tuple[str, ...]] = defaultdict(tuple)
        for cell, wanted in (pair for one in found for pair in one.items()):
            outcomes[cell] = tuple(dict.fromkeys(outcomes[cell] + wanted))
        first, sizes = rows[0], {row.task: row.n for row in rows}
        task = first.task if len(sizes) == 1 else None
        changed = "" if is_n else pairs.CHANGES.get(first.metric, "")
        metric = self._metrics.get(first.metric)
        among = metric.among if metric else pairs.AMONG.get(first.metric, "all")
        kinds = (among, "all", WITH_GOLD)
        # From the widest to the narrowest, so that the first of the right size is the right one.
        for without, kind in product(((), UNDECIDED, (ABSTAINED, *UNDECIDED)), kinds):
            group = ", ".join(name for name in (first.group, kind) if name != "all") or "all"
            one = Selection(
                first.model, task, (*outcomes.items(),), first.split, group, (*without,), changed
            )
            if group in self._members and self._size(one, first.metric) == sum(sizes.values()):
                return one
        return None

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

        def line(row: Row) -> tuple[Any, ...]:
            named = {"arm": self.model.arm_label(row.cell), "split": tables.SPLITS.get(row.split)}
            return tuple(named.get(field) or getattr(row, field) for field in by)

        found = ((c, self.select(c.metric, **{**filters, **c.where})) for c in columns)
        numbers = [
            (c, {line(r): self.number(r, c.style) for r in rows}) for c, rows in found if rows
        ]
        empty = Table(name, title, caption, (), (), is_folded)
        return tables.filled(empty, tables.pivot(by, numbers))

    def _outcomes(self, row: Row, is_n: bool) -> dict[Cell, tuple[str, ...]]:
        """The cells that a row is about, each with the outcomes that it counts there."""
        task, cell = self.model.tasks[row.task], row.cell
        if cell not in task.cells or not row.n:
            return {}
        # An analysis names a metric within its own group after both, as `recovered_correct`.
        if metric := self._metrics.get(row.metric.removeprefix(f"{row.group}_")):
            return {cell: ()} if is_n else {cell: metric.outcomes} if metric.outcomes else {}
        paired = pairs.TRANSITIONS | pairs.SHARES | dict.fromkeys(pairs.CHANGES, ((), ()))
        if row.metric in paired and (other := task.reference(cell)):
            before, after = paired[row.metric]
            return {other: before, cell: () if is_n else after}
        return {}

    def _size(self, selection: Selection, metric: str) -> int:
        """How many items the page counts the selection's replies out of."""
        size, (first, given) = 0, selection.outcomes[0]
        for name, task in self.model.tasks.items():
            cells = [task.cells.get(cell) for cell, _ in selection.outcomes]
            if selection.task not in (None, name) or not all(cells):
                continue
            chosen = task.split(selection.split) & self._members[selection.group][task.positions]
            for replies in filter(None, cells):
                chosen &= replies.asked & ~replies.by_draw(*selection.without).any(0)
            if metric in pairs.SHARES:
                chosen &= task.cells[first].are(*given)
            size += int(chosen.sum())
        return size
