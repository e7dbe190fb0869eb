"""The finding about a paired change, which an instruction and steering share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness.analysis.arms import UNSTEERED
from harness.analysis.rows import Row
from harness.report.blocks import Finding, Sentence, plain
from harness.report.results import Results
from harness.report.wording import conclusion, sentence


def by_cell(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows of the same condition and steering, a row a task."""
    cells = defaultdict(list)
    for row in rows:
        cells[row.cell].append(row)
    return list(cells.values())


def name_of(results: Results, row: Row) -> str:
    how = "" if row.arm == UNSTEERED else f" {results.model.arm_label(row.cell)}"
    return f"“{row.condition}”{how}"


def moves(results: Results, changes: Sequence[Row]) -> Sentence:
    """`from 2.0% to 33.5%` for each task, with the change and its interval if there is but one."""

    def move(row: Row) -> Sentence:
        before, after = results.ends(row)
        change = results.say(row, "points")
        if not (before and after and before.n == after.n == row.n):
            return sentence("by {} where both replies were decided", change)
        ends = sentence("from {} to {}", *(results.say_value(end) for end in (before, after)))
        return ends if changes[1:] else sentence("{}, by {}", ends, change)

    return results.each(changes, move)


def finding(results: Results, topic: str, agent: str, rows: Sequence[Row]) -> Finding:
    """`rows` are one cell's changes in abstention. Needless and warranted ones stay apart."""
    kinds = {
        "abstention": [row for row in rows if not results.model.tasks[row.task].unanswerable.any()],
        "needless abstention": results.same_cells(rows, "needless_abstention_change"),
        "warranted abstention": results.same_cells(rows, "warranted_abstention_change"),
    }
    headlines, details = [], []
    for noun, changes in ((noun, changes) for noun, changes in kinds.items() if changes):
        claims = [f"{agent} {verb} {noun}" for verb in ("raises", "lowers", "hardly changes")]
        headlines.append(
            plain(conclusion(results.sides(changes), claims, f"{agent} changes {noun}"))
        )
        details.append(sentence("{} changes {}.", noun.capitalize(), moves(results, changes)))
    if right := results.same_cells(rows, "correct_change"):
        details.append(sentence("Right answers change {}.", moves(results, right)))
    return Finding(topic, [" ".join(headlines)], details)
