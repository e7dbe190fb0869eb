"""The finding about a paired change, which an instruction and steering share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.analysis.rows import Row
from harness.plugin.analyses import UNSTEERED
from harness.report.blocks import Finding, Sentence, plain
from harness.report.wording import Evidence, conclusion, evidence, sentence, series

if TYPE_CHECKING:
    from harness.report.results import Results

KINDS = {
    "abstention": "abstention",
    "needless_abstention": "needless abstention",
    "warranted_abstention": "warranted abstention",
}


def by_cell(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows of the same condition and steering, a row a task."""
    cells = defaultdict(list)
    for row in rows:
        cells[row.cell].append(row)
    return list(cells.values())


def alike(
    results: Results, cells: Sequence[Sequence[Row]], sides: Callable[[Sequence[Row]], object]
) -> Iterator[tuple[str, Sequence[Row], bool]]:
    """A name and rows for each finding, and whether it is about one cell.

    Of many cells, those that come out alike share a finding, and their numbers are left to tables.
    """
    groups = defaultdict(list)
    for at, rows in enumerate(cells):
        groups[repr(sides(rows)) if len(cells) > 2 else at].append(rows)
    for group in groups.values():
        names = series([name_of(results, rows[0]) for rows in group])
        yield f"each of {names}" if group[1:] else names, group[0], not group[1:]


def name_of(results: Results, row: Row) -> str:
    how = "" if row.arm == UNSTEERED else f" {results.model.arm_label(row.cell)}"
    return f"“{row.condition}”{how}"


def tested(results: Results, row: Row) -> Evidence:
    """A change counts only if its test, corrected for the others, agrees with its interval."""
    found, p = evidence(row), results.beside(row, f"{row.metric}_p_holm")
    if found in (Evidence.LEVEL, Evidence.UNKNOWN) or p is None or (p.value or 0) < 0.05:
        return found
    return Evidence.UNKNOWN


def needless(results: Results, row: Row) -> Row:
    """A change in abstention, without the unanswerable questions."""
    return results.beside(row, "needless_abstention_change") or row


def moves(results: Results, changes: Sequence[Row]) -> Sentence:
    """`from 2.0% to 33.5%` for each task, with the change and its interval if there is but one."""

    def move(row: Row) -> Sentence:
        metric = row.metric.removesuffix("_change")
        before, after = results.before(row, metric), results.beside(row, metric)
        change = results.say(row, "points")
        if not (before and after and before.n == after.n == row.n):
            return sentence("by {} where both replies were decided", change)
        ends = sentence("from {} to {}", results.bare(before), results.bare(after))
        return ends if changes[1:] else sentence("{}, by {}", ends, change)

    return results.each(changes, move)


def finding(results: Results, topic: str, agent: str, rows: Sequence[Row]) -> Finding:
    """`rows` are one cell's changes in abstention. Needless and warranted ones stay apart."""
    headlines, details = [], []
    for noun, changes in _kinds(results, rows):
        sides = {results.place(row.task): tested(results, row) for row in changes}
        claims = [f"{agent} {verb} {noun}" for verb in ("raises", "lowers", "hardly changes")]
        headlines.append(plain(conclusion(sides, claims, f"{agent} changes {noun}")))
        details.append(sentence("{} changes {}.", noun.capitalize(), moves(results, changes)))
    if right := [r for row in rows if (r := results.beside(row, "correct_change")) and r.n]:
        details.append(sentence("Right answers change {}.", moves(results, right)))
    return Finding(topic, [" ".join(headlines)], details)


def findings(results: Results, topic: str, rows: Iterable[Row]) -> Iterator[Finding]:
    """For the changes in abstention of any number of cells."""

    def headline(rows: Sequence[Row]) -> Sentence:
        return finding(results, topic, "it", rows).headline

    for name, some, is_one in alike(results, by_cell(rows), headline):
        found = finding(results, topic, name, some)
        yield found if is_one else replace(found, details=())


def _kinds(results: Results, rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    for metric, noun in KINDS.items():
        # A task with unanswerable questions is told by the two kinds, and any other by their sum.
        told = [r for r in rows if (needless(results, r) is r) == (metric == "abstention")]
        if found := [c for row in told if (c := results.beside(row, f"{metric}_change"))]:
            yield noun, found
