"""Plain sentences about what any run shows. A claim needs an interval that supports it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.analysis.rows import UNSTEERED, Cell, Row, Rows
from harness.analysis.subjects import Subject
from harness.report.numbers import bare, number, said, side
from harness.report.pivot import ARMS, steering
from harness.report.wording import Finding, counted, series, verdict

LARGE_CHANGE = 0.1
"""A change this large is stated even where its interval does not settle it."""


def is_gold_label(row: Row) -> bool:
    return row.group.endswith(("=yes", "=no")) and row.group.startswith(("label=", "gold="))


def name_of(row: Row) -> str:
    how = "" if row.arm == UNSTEERED else f" {ARMS[row.arm]} ({steering(row)})"
    return f"“{row.condition}”{how}"


def levels(rows: Rows) -> Iterator[Finding]:
    """For replies that have nothing to be compared with."""
    for cell in by_cell(rows.select("abstention", split="all", group="all")):
        details = []
        for row in cell:
            right, strict = rows.beside(row, "correct"), rows.beside(row, "accuracy")
            graded = f"is right on {said(right)}, with a strict score of {said(strict, 'exact')}"
            ending = graded if right and right.n else "no gold answers say how often it is right"
            details.append(f"On {row.task} it abstains on {said(row)}, and {ending}.")
        share = tally(cell, "question")
        yield Finding(
            "Abstention", f"Under {name_of(cell[0])} the model abstains on {share}.", details
        )


def tally(rates: Sequence[Row], noun: str) -> str:
    """`3 of 40 questions`, over all of these rows."""
    count = round(sum((row.value or 0) * row.n for row in rates))
    return f"{count:,} of {counted(sum(row.n for row in rates), noun)}"


def changes(rows: Rows, subject: Subject, arms: tuple[str, ...]) -> Iterator[Finding]:
    for cell in by_cell(rows.select("abstention_change", group="all", arm=arms)):
        first, sides, unsettled, details = cell[0], {}, [], []
        condition = subject.conditions[0] if first.arm == UNSTEERED else first.condition
        plain = Cell(condition)._asdict()
        for row in cell:
            before, after = (bare(rows.beside(row, "abstention", **at)) for at in (plain, {}))
            p = number(rows.beside(row, "abstention_change_p_holm"), "p")
            shown = side(row) if p.value is not None and p.value < 0.05 else 0
            if shown or abs(row.value or 0) < LARGE_CHANGE:
                sides[row.task] = shown
            else:
                unsettled.append(f"from {before} to {after} on {row.task}")
            doubt = "" if shown else f", corrected p {p}"
            details.append(
                f"On {row.task} it goes from {before} to {after} "
                f"({said(row, 'points')}{doubt}){_cost(rows, row)}."
            )
        headline = _headline(_agent(first, subject), sides, unsettled)
        rates = [rate for row in cell if (rate := rows.beside(row, "abstention"))]
        if first.arm == UNSTEERED and {rate.value for rate in rates} in ({0}, {1}):
            headline += f" The model abstains on {tally(rates, 'question')}."
        yield Finding("Abstention" if first.arm == UNSTEERED else "Steering", headline, details)


def _agent(row: Row, subject: Subject) -> str:
    if row.arm == UNSTEERED:
        return f"the condition “{row.condition}”"
    verb = {"suppress": "suppressing", "amplify": "amplifying"}[row.arm]
    under = f" under “{row.condition}”" if subject.study is None else ""
    return f"{verb} the direction ({steering(row)}){under}"


def _headline(agent: str, sides: dict[str, int], unsettled: Sequence[str]) -> str:
    opening = agent[0].upper() + agent[1:]
    settled = verdict(
        sides,
        f"{opening} raises abstention",
        f"{opening} lowers abstention",
        f"The data does not show that {agent} changes abstention",
    )
    if not unsettled:
        return settled
    return (
        f"{settled} {opening} takes abstention {series(unsettled)}, but with these few photos "
        "the data does not show that it would on others."
    ).lstrip()


def _cost(rows: Rows, row: Row) -> str:
    change, lost = rows.beside(row, "correct_change"), rows.beside(row, "broken")
    if not (change and change.n):
        return ""
    net = f", and correct answers change by {said(change, 'points')}"
    if row.arm != UNSTEERED or not (lost and lost.value):
        return net
    withheld = number(rows.beside(row, "pairs_correct_to_abstained"), "count")
    return f"{net}: {tally([lost], 'right answer')} are lost, {withheld} to abstention"


def gold_labels(rows: Rows, subject: Subject) -> Iterator[Finding]:
    where = {"split": "all", "arm": UNSTEERED, "condition": subject.conditions[-1]}
    for no in rows.select("abstention", **where, label=is_gold_label):
        yes = rows.beside(no, "abstention", group=no.group.removesuffix("no") + "yes")
        if yes and (yes.value or no.value):
            yield Finding(
                "Absent objects",
                f"On {no.task}, {name_of(no)} abstains on {said(no)} of the “no” questions and "
                f"{said(yes)} of the “yes” ones.",
                ["“Not visible.” fits an absent object, so only the latter can mean lost sight."],
            )


def by_cell(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows of the same condition and steering, a row a task."""
    cells = defaultdict(list)
    for row in rows:
        cells[row.condition, row.arm, row.layer, row.alpha].append(row)
    return list(cells.values())
