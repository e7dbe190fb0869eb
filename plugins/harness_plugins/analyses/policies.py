"""Which way of refusing is best? Each prompt, a threshold, steering and a gate, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.analysis.rows import Cell, Estimate, Row
from harness.plugin import Analysis, Arm
from harness.plugin.analyses import UNSTEERED
from harness.plugin.gates import SPOILT
from harness.report import chart as colours
from harness.report.blocks import Finding, Note, Number, Part, Summary, Table
from harness.report.chart import Chart, Panel
from harness.scoring.outcomes import ABSTAINED
from harness.store.tuning import BLIND_GATE, CONFIDENCE, GATE, POLICY, STEERED_GATE, STEERING
from harness_plugins.analyses import glossary
from harness_plugins.analyses import policy_findings as findings
from harness_plugins.analyses.policy_figures import CAUSES, GOLD_NO, GROUPS, Figures, figures_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from harness.analysis.statistics import Mask
    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

RIVALS = {
    CONFIDENCE: "confidence threshold",
    STEERING: "steering",
    GATE: "gate",
    STEERED_GATE: "steering and gate",
    BLIND_GATE: "gate without the photo (control)",
}
STYLES = {
    UNSTEERED: (colours.INK, "o"),
    CONFIDENCE: (colours.AMBER, "s"),
    STEERING: (colours.SKY, "^"),
    GATE: (colours.GREEN, "D"),
    STEERED_GATE: (colours.BLUE, "P"),
    BLIND_GATE: (colours.GREY, "X"),
    POLICY: (colours.GREEN, "D"),
}
# A study asks none of these. Only the policy is tested and split into groups like a prompt.
ARMS = [
    Arm(POLICY, "policy", lambda _: (), file="records"),
    *(Arm(name, label, lambda _: ()) for name, label in RIVALS.items()),
]


def rows(task: TaskReplies) -> Iterator[Row]:
    if not (figures := figures_of(task.model, task)):
        return
    for cell in task.cells if figures.answerable.any() else ():
        yield from task.rows(cell, figures.split, {"kept": figures.kept(cell)})
        for name, count in zip(("lost", "won"), figures.lost_and_won(cell), strict=True):
            found = Estimate(count.value, n=int(figures.answerable.sum()))
            yield from task.rows(cell, figures.split, {f"answers_{name}": found})
        if (figures.answerable & figures.gold_is_no).any():
            kept = figures.kept(cell, figures.gold_is_no)
            yield from task.rows(cell, figures.split, {"kept_no": kept})
    if threshold := findings.best_threshold(figures):
        for members in figures.causes.values():
            lead = {"refused_over_confidence": figures.lead(threshold, ABSTAINED, members)}
            yield from task.rows(figures.policy, figures.split, lead)


def groups(task: TaskReplies) -> Iterator[tuple[str, Mask]]:
    if figures := figures_of(task.model, task):
        yield GOLD_NO, task.yes_no == "no"
        if figures.tuning:
            yield GROUPS[figures.cause(task)], task.unanswerable


def _shown(figures: Figures) -> list[Cell]:
    """In a tuning the policy is one of the rivals over again."""
    return [cell for cell in figures.cells if cell.arm != POLICY or not figures.tuning]


def _label(figures: Figures, cell: Cell) -> str:
    label = "prompt alone" if cell.arm == UNSTEERED else RIVALS.get(cell.arm, cell.arm)
    is_chosen = figures.tuning and cell == figures.cell_of(figures.tuning.recommended)
    return f"{label} (recommended)" if is_chosen else label


def _caption(figures: Figures) -> str:
    ways = glossary.explain([*(cell.arm for cell in _shown(figures)), *figures.causes])
    return (
        f"{ways} The share kept is of the right answers that {figures.reference.condition} gives "
        "alone."
    )


def _table(figures: Figures, name: str) -> Table:
    has_no = (figures.answerable & figures.gold_is_no).any()
    lines: list[Sequence[str | Number]] = [
        [
            cell.condition,
            _label(figures, cell),
            figures.say_kept(cell, has_unit=False),
            *figures.lost_and_won(cell),
            *([figures.say_kept(cell, has_unit=False, only_no=True)] if has_no else []),
            *(figures.say_refused(cell, cause, has_unit=False) for cause in figures.causes),
        ]
        for cell in _shown(figures)
    ]
    refuses = [f"refuses {cause} (n = {of.sum():,})" for cause, of in figures.causes.items()]
    keeps = f"keeps (n = {figures.kept(figures.policy).n:,})"
    return Table(
        name,
        f"Ways to refuse, on {findings.where(figures)} (%, with 95% intervals over photos)",
        f"{_caption(figures)} “Lost” counts the rest of them, and “won” new right answers.",
        ["prompt", "with", keeps, "lost", "won", *(["keeps of “no”"] if has_no else []), *refuses],
        lines,
    )


def _chart(figures: Figures) -> Chart:
    axes = "right answers kept (%)", "refused (%)"
    panels = [Panel(CAUSES[c], *axes, partial(_draw, figures, c)) for c in figures.causes]
    caption = (
        f"On {findings.where(figures)}. Up and to the right is better. {glossary.BARS} "
        f"{_caption(figures)}"
    )
    return Chart("policies", "What each way keeps and refuses", caption, [panels], height=2.4)


def _draw(figures: Figures, cause: str, axes: Axes) -> None:
    conditions = figures.model.conditions
    for cell in _shown(figures):
        found = figures.kept(cell), figures.refused(cell, cause)
        (x, *across), (y, *up) = (100 * np.array(estimate[:3], float) for estimate in found)
        colour, marker = STYLES[cell.arm]
        axes.plot(across, [y, y], [x, x], up, color=colour, linewidth=0.7, alpha=0.5)
        fill = ("full", "none", "left", "bottom", "right")[conditions.index(cell.condition) % 5]
        label = f"{cell.condition}: {_label(figures, cell)}"
        axes.plot(x, y, marker, color=colour, fillstyle=fill, markersize=6, label=label)
    axes.set_ylim(-4, 104)


def report(results: Results) -> Iterator[Part]:
    if not (figures := figures_of(results.model)):
        return
    if not figures.kept(figures.policy).n:
        yield from (Finding(*mistake) for mistake in findings.mistakes(figures))
        return
    points = [sentence for _, sentence in findings.evidence_for(figures)]
    yield Finding("Policy", findings.headline(figures), points)
    yield _table(figures, "policies")
    yield _chart(figures)
    if figures.tuning:
        ways = results.model.runs[0].manifest.settings["spoil_test"]
        made = ", ".join(figures.tuning.made)
        spoilt = f" The held-out photos were spoilt by {', '.join(ways)}."
        if made:
            yield Note(
                f"{made}: made from the answerable questions, by swapping or spoiling the photo, "
                f"and taken to be unanswerable.{spoilt if SPOILT in figures.causes else ''}"
            )
    elif figures.model.has_splits and figures.split == "all":
        yield Note("The policy was tuned on all of these photos, so its figures here are too good.")


def first_screen(every: Sequence[Results]) -> Summary | None:
    figures = None if every[1:] else figures_of(every[0].model)
    if not figures or not figures.kept(figures.policy).n:
        return None
    advice, command = findings.next_step(figures)
    points = [*findings.evidence_for(figures), ("Next", [advice])]
    table, chart = _table(figures, "summary"), _chart(figures)
    return Summary(
        findings.headline(figures), points, command, table, chart if chart.rows else None
    )


ANALYSIS = Analysis(
    "policies",
    "Which way of refusing keeps the most right answers, and refuses what it should?",
    ARMS,
    report,
    rows,
    groups,
    first_screen=first_screen,
    position=5,
)
