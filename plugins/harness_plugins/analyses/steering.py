"""The paper's fourth analysis: does pushing against the refusal direction bring answers back?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.analysis.rows import Row
from harness.plugin import Analysis, Arm
from harness.plugin.analyses import AMPLIFY, SUPPRESS, UNSTEERED
from harness.report.blocks import Note, Part, Table
from harness.report.numbers import Column
from harness.report.wording import counted
from harness.store.tuning import POLICY
from harness_plugins.analyses import behaviour, changes, columns, glossary

if TYPE_CHECKING:
    from harness.report.results import Results

SUPPRESSED = Arm(SUPPRESS, "suppressed", lambda s: [s.steered(-s.alpha)], file="records")
AMPLIFIED = Arm(AMPLIFY, "amplified", lambda s: [s.steered(s.alpha)], file="records")
AGENTS = {SUPPRESS: "suppressing the direction", AMPLIFY: "amplifying the direction"}


def steered(results: Results, metric: str) -> list[Row]:
    """The rows of the steered arms that a claim may rest on: never the fitted photos'."""
    arms = tuple(arm for arm in results.model.main_arms if arm != UNSTEERED)
    return results.select(metric, arm=arms, split=("all", "test"))


def _fields(results: Results) -> tuple[str, ...]:
    """A study steers held-out photos alone."""
    return columns.CELL if results.model.study else ("task", "split", "condition", "arm")


def report(results: Results) -> Iterator[Part | None]:
    model = results.model
    if results.one("abstention", arm=POLICY):  # Its steering is reported as a part of it.
        return
    moved = steered(results, "abstention_change")
    yield from changes.findings(results, "Steering", moved if not model.study else ())
    for rows in changes.by_cell(moved) if model.study else ():
        agent = AGENTS.get(rows[0].arm) or changes.name_of(results, rows[0])
        yield changes.finding(results, "Steering", agent, rows)
    for name, task in model.tasks.items():
        if not model.study and (fitted := len(set(task.photos[task.split("fit")]))):
            yield Note(
                f"{name}: the direction was fitted or chosen on {fitted:,} of these "
                f"{counted(len(set(task.photos)), 'photo')}. Findings about steering rest on the "
                "others alone."
            )
    if steering := table(results):
        yield behaviour.chart(results, "steering", "test")
        yield steering
    yield results.table(
        "steering-differences",
        f"What steering changes{', on held-out photos' * bool(model.study)} (percentage points)",
        f"Against the condition unsteered, on the same items. {columns.TESTS}",
        _fields(results),
        [Column("n", "abstention_change", "n"), *columns.CHANGES],
        split=("test", "fit"),
        arm=model.main_arms,
    )


def table(results: Results) -> Table | None:
    model, splits = results.model, ("test", "fit")
    if all(row.arm == UNSTEERED for row in results.select("abstention", split=splits)):
        return None
    how = "Photos that the direction was fitted or chosen on are apart: they flatter it."
    if model.study and (layers := model.study.layers):
        chooser = (
            "on validation photos" if model.study.layer_chosen_by == "validation" else "by hand"
        )
        how = (
            f"It is fitted on other photos of {model.study.fitted_on.task} alone, and steered at "
            f"layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}, chosen {chooser}."
        )
    return results.table(
        "steering",
        f"Steering{', on held-out photos' * bool(model.study)} (%)",
        f"{glossary.SUPPRESSION} {how}",
        _fields(results),
        columns.outcomes(results),
        split=splits,
        arm=model.main_arms,
    )


ANALYSIS = Analysis(
    "steering",
    "Does pushing against the refusal direction bring answers back?",
    (SUPPRESSED, AMPLIFIED),
    report,
    position=40,
)
