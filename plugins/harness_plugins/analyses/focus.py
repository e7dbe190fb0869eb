"""The cell that a model's first screen is about, with its numbers summed over the tasks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.analysis.rows import Cell, Row
from harness.report.blocks import Number, Sentence
from harness.report.wording import listed, sentence
from harness_plugins.analyses import changes, columns

if TYPE_CHECKING:
    from harness.report.results import Results

SPOILT = ("pairs_correct_to_incorrect", "pairs_correct_to_invalid")
MENDED = ("pairs_abstained_to_correct", "pairs_incorrect_to_correct", "pairs_invalid_to_correct")


class Focus:
    def __init__(self, results: Results) -> None:
        self.results = results
        where = {"arm": results.model.main_arms, "split": ("all", "test")}
        paired = changes.by_cell(results.select("abstention_change", **where))
        # A study is about its instruction, and an evaluation about the best of what it tried.
        paired = paired[:1] if results.model.study else paired
        self.compared = max(paired, key=self._merit, default=[])
        self.rivals = len(paired) - 1
        alone = results.select("abstention", **where) or results.select("abstention")
        self.rows = self.compared or changes.by_cell(alone)[0]
        self.cell: Cell = self.rows[0].cell
        self.name = changes.name_of(results, self.rows[0])

    def _merit(self, rows: Sequence[Row]) -> float:
        """The mean gain in reliability over what the cell is paired with."""
        ends = (self.results.beside, self.results.before)
        pairs = ([end(row, "effective_reliability") for end in ends] for row in rows)
        return sum((a.value or 0) - (b.value or 0) for a, b in pairs if a and b) / len(rows)

    def of(self, metric: str) -> list[Row]:
        return [one for row in self.rows if (one := self.results.beside(row, metric)) and one.n]

    def tally(self, metric: str) -> Number:
        return self.results.tally(self.of(metric))

    def tally_before(self, metric: str) -> Number:
        found = (self.results.before(row, metric) for row in self.of(metric))
        return self.results.tally([row for row in found if row])

    def count(self, *metrics: str) -> Number:
        """The sum of these counts, which differ in one cell's outcome alone."""
        rows = [row for metric in metrics for row in self.of(metric)]
        total = sum(row.value or 0 for row in rows)
        return Number(f"{total:,.0f}", value=total, replies=self.results.behind(rows))

    def in_short(self) -> Sentence:
        """What the model does, as the end of a sentence."""
        if self.compared and self.of("broken"):
            parts = [sentence("loses {} right answers", self.tally("broken"))]
            if (won := self.count(*MENDED)).value:
                parts.append(sentence("wins {}", won))
            if self.of("warranted_abstention"):
                refused = self.tally("warranted_abstention")
                parts.append(sentence("refuses {} unanswerable questions", refused))
            elif self.of("avoided"):
                parts.append(sentence("avoids {} wrong ones", self.tally("avoided")))
        elif self.of("warranted_abstention") and self.of("needless_abstention"):
            both = self.tally("needless_abstention"), self.tally("warranted_abstention")
            parts = [sentence("refuses {} answerable questions and {} unanswerable ones", *both)]
        else:
            parts = [sentence("abstains on {} questions", self.tally("abstention"))]
            parts += [sentence("is right on {}", self.tally("correct"))] * bool(self.of("correct"))
        undecided = sum(self.tally(column.metric).value or 0 for column in columns.UNDECIDED)
        return [*listed(parts), f"; {undecided:,} of its replies have no verdict" * bool(undecided)]
