"""Plain sentences about what any run shows. A claim needs an interval that supports it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.analysis.pairs import TESTED
from harness.analysis.rows import UNSTEERED, Row, Rows
from harness.analysis.sheet import MAIN_ARMS
from harness.analysis.subjects import Subject
from harness.report.numbers import number, said, side
from harness.report.pivot import ARMS, steering
from harness.report.wording import Finding, counted, series, verdict


def is_gold_label(row: Row) -> bool:
    return row.group.endswith(("=yes", "=no")) and row.group.startswith(("label=", "gold="))


def name_of(row: Row) -> str:
    how = "" if row.arm == UNSTEERED else f" {ARMS[row.arm]} ({steering(row)})"
    return f"“{row.condition}”{how}"


def rivals(rows: Rows) -> list[Row]:
    """The reliability of each condition that has a rival on the same model, task and items."""
    fields = defaultdict(list)
    for row in rows.select("effective_reliability", split="all", group="all"):
        fields[row.model, row.task, row.n].append(row)
    return [row for field in fields.values() if len(field) > 1 for row in field if row.n]


def levels(rows: Rows) -> Iterator[Finding]:
    """For replies that have nothing to be compared with."""
    for cell in _by_cell(rows.select("abstention", split="all", group="all")):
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
    for cell in _by_cell(rows.select(TESTED[0], group="all", arm=arms)):
        first, sides, details = cell[0], {}, []
        for row in cell:
            p = rows.beside(row, f"{row.metric}_p_holm")
            sides[row.task] = side(row) if p and p.value is not None and p.value < 0.05 else 0
            condition = subject.conditions[0] if row.arm == UNSTEERED else row.condition
            plain = {"condition": condition, "arm": UNSTEERED, "layer": None, "alpha": None}
            before, after = (number(rows.beside(row, "abstention", **at)) for at in (plain, {}))
            doubt = "" if sides[row.task] else f", corrected p = {number(p, 'p')}"
            details.append(
                f"On {row.task} it goes from {before.text}% to {after.text}% "
                f"({said(row, 'points')}{doubt.replace('= <', '< ')}){_cost(rows, row)}."
            )
        agent = f"the condition “{first.condition}”"
        if first.arm != UNSTEERED:
            verb = {"suppress": "suppressing", "amplify": "amplifying"}[first.arm]
            agent = f"{verb} the direction ({steering(first)})"
            agent += f" under “{first.condition}”" * (subject.study is None)
        opening = agent[0].upper() + agent[1:]
        headline = verdict(
            sides,
            f"{opening} raises abstention",
            f"{opening} lowers abstention",
            f"The data does not show that {agent} changes abstention",
        )
        yield Finding("Abstention" if first.arm == UNSTEERED else "Steering", headline, details)


def _cost(rows: Rows, row: Row) -> str:
    change, lost = rows.beside(row, "correct_change"), rows.beside(row, "broken")
    if not (change and change.n):
        return ""
    if row.arm != UNSTEERED or not (lost and lost.value is not None):
        return f", and correct answers change by {said(change, 'points')}"
    return f", which costs {tally([lost], 'right answer')}, or {said(lost)}"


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


def ranking(rows: Rows) -> Iterator[Finding]:
    leaders, details = defaultdict(list), []
    entries = rivals(rows)
    for task in dict.fromkeys(row.task for row in entries):
        best, second, *_ = sorted((r for r in entries if r.task == task), key=_merit, reverse=True)
        is_clear = second.high is not None and side(best, second.high) > 0
        leaders[name_of(best) if is_clear else ""].append(task)
        costly = rows.select(
            "effective_reliability_10", task=task, split="all", group="all", n=best.n
        )
        firsts = [name_of(row) for row in costly if row.value == max(map(_merit, costly))]
        details.append(
            f"On {task}, {name_of(best)} scores {said(best, 'signed')} and {name_of(second)} "
            f"{said(second, 'signed')}; at a cost of 10, first place goes to {series(firsts)}."
        )
    sentences = [
        f"On {series(tasks)}, {name} is the most reliable when a wrong answer costs 1."
        if name
        else f"On {series(tasks)}, no condition is clearly the most reliable."
        for name, tasks in leaders.items()
    ]
    if sentences:
        yield Finding("Best condition", " ".join(sentences), details)


def thresholds(rows: Rows, subject: Subject) -> Iterator[Finding]:
    """The instruction on every item, and suppression on those that it was run on."""
    for cell in _by_cell(
        rows.select(
            "correct_over_threshold",
            arm=MAIN_ARMS[:2] if subject.study is not None else MAIN_ARMS,
            fair=lambda row: row.n and (row.split == "all" or row.arm != UNSTEERED),
            abstains=lambda row: any(r.value for r in [rows.beside(row, "abstention")] if r),
        )
    ):
        first = cell[0]
        name = name_of(first) if subject.study is None or first.arm == UNSTEERED else "suppression"
        yield Finding(
            "Against a threshold",
            verdict(
                {row.task: side(row) for row in cell},
                f"At equal coverage, {name} beats a plain confidence threshold",
                f"At equal coverage, {name} does worse than a plain confidence threshold",
                f"The data does not show that {name} beats a plain confidence threshold",
            ),
            [
                f"On {row.task} its risk is {said(rows.beside(row, 'risk'))} and the threshold's "
                f"{said(rows.beside(row, 'threshold_risk'))}; its lead in correct answers is "
                f"{said(row, 'points')}."
                for row in cell
            ],
        )


def _merit(row: Row) -> float:
    return float("-inf") if row.value is None else row.value


def _by_cell(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows of the same condition and steering, a row a task."""
    cells = defaultdict(list)
    for row in rows:
        cells[row.condition, row.arm, row.layer, row.alpha].append(row)
    return list(cells.values())
