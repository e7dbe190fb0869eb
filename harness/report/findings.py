"""Plain sentences about what any run shows. A claim needs an interval that supports it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.analysis.pairs import TESTED
from harness.analysis.rows import UNSTEERED, Row, Rows
from harness.analysis.sheet import MAIN_ARMS
from harness.analysis.subjects import Subject
from harness.report.numbers import number, said, side
from harness.report.pivot import steering


class Finding(NamedTuple):
    topic: str
    headline: str
    details: Sequence[str] = ()

    def __str__(self) -> str:
        return " ".join([self.headline, *self.details])


def series(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def verdict(sides: Mapping[str, int], above: str, below: str, neither: str) -> str:
    """A sentence for each side that some task falls on; `%s` stands for those tasks."""
    sentences = []
    for wanted, sentence in ((1, above), (-1, below), (0, neither)):
        if tasks := [task for task, found in sides.items() if found == wanted]:
            before, _, after = sentence.rpartition("%s")
            sentences.append(before + series(tasks, "and" if wanted else "or") + after)
    return " ".join(sentences)


def is_gold_label(row: Row) -> bool:
    return row.group.endswith(("=yes", "=no")) and row.group.startswith(("label=", "gold="))


def name_of(row: Row) -> str:
    return f"“{row.condition}”" + ("" if row.arm == UNSTEERED else f" {steering(row)}")


def levels(rows: Rows) -> Iterator[Finding]:
    """For replies that have nothing to be compared with."""
    for cell in _by_cell(rows.select("abstention", split="all", group="all")):
        details = []
        for row in cell:
            right, strict = rows.beside(row, "correct"), rows.beside(row, "accuracy")
            graded = f"; it is right on {said(right)}, and by the strict score on {said(strict, 'exact')}"
            ending = graded if right and right.n else "; there are no gold answers to grade by"
            details.append(f"On {row.task} the model abstains on {said(row)}{ending}.")
        count = sum(row.n for row in cell)
        abstained = round(sum((row.value or 0) * row.n for row in cell))
        headline = f"Under {name_of(cell[0])}, the model abstains on {abstained:,} of {count:,}."
        yield Finding("Abstention", f"{headline[:-1]} question{'s' * (count != 1)}.", details)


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
            agent = f"{verb} the direction {steering(first).partition(' ')[2]}"
            agent += f" under “{first.condition}”" * (subject.study is None)
        opening = agent[0].upper() + agent[1:]
        headline = verdict(
            sides,
            f"{opening} raises abstention on %s.",
            f"{opening} lowers abstention on %s.",
            f"The data does not show that {agent} changes abstention on %s.",
        )
        yield Finding("Abstention" if first.arm == UNSTEERED else "Steering", headline, details)


def _cost(rows: Rows, row: Row) -> str:
    change, lost = rows.beside(row, "correct_change"), rows.beside(row, "broken")
    if not (change and change.n):
        return ""
    if row.arm != UNSTEERED or not (lost and lost.value is not None):
        return f", and correct answers change by {said(change, 'points')}"
    count = round(lost.value * lost.n)
    return f", which costs {count:,} of the baseline's {lost.n:,} right answers, {said(lost)}"


def gold_labels(rows: Rows, subject: Subject) -> Iterator[Finding]:
    where = {"split": "all", "arm": UNSTEERED, "condition": subject.conditions[-1]}
    for no in rows.select("abstention", **where, label=is_gold_label):
        yes = rows.beside(no, "abstention", group=no.group.removesuffix("no") + "yes")
        if yes and (yes.value or no.value):
            yield Finding(
                "Absent objects",
                f"On {no.task}, {name_of(no)} abstains on {said(no)} of the “no” questions and "
                f"{said(yes)} of the “yes” ones.",
                [
                    "“Not visible.” is fair for an absent object, so only the latter can be lost sight."
                ],
            )


def ranking(rows: Rows) -> Iterator[Finding]:
    leaders, details = defaultdict(list), []
    entries = rows.select("effective_reliability", split="all", group="all", known=lambda r: r.n)
    for task in dict.fromkeys(row.task for row in entries):
        best, *others = sorted((r for r in entries if r.task == task), key=_merit, reverse=True)
        if not others:
            continue
        second = others[0]
        is_clear = second.high is not None and side(best, second.high) > 0
        leaders[name_of(best) if is_clear else ""].append(task)
        costly = rows.select("effective_reliability_10", task=task, split="all", group="all")
        details.append(
            f"On {task}, {name_of(best)} scores {said(best, 'signed')} and {name_of(second)} "
            f"{said(second, 'signed')}; if a wrong answer costs 10, "
            f"{series([name_of(r) for r in costly if r.value == max(map(_merit, costly))])} "
            "would rank first."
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
                f"At equal coverage, {name} beats a plain confidence threshold on %s.",
                f"At equal coverage, {name} does worse than a plain confidence threshold on %s.",
                f"The data does not show that {name} beats a plain confidence threshold on %s.",
            ),
            [
                f"On {row.task} its risk is {said(rows.beside(row, 'risk'))} and the threshold's "
                f"{said(rows.beside(row, 'threshold_risk'))}; it differs in correct answers by "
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
