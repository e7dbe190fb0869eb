"""The paper's fourth analysis: does pushing against the refusal direction bring answers back?"""

from collections.abc import Iterator

from harness.analysis.arms import AMPLIFY, POLICY, SUPPRESS, UNSTEERED
from harness.plugin import Analysis
from harness.report.blocks import Note, Part
from harness.report.results import Results
from harness.report.wording import counted
from harness_plugins.analyses import behaviour, changes, columns, glossary

AGENTS = {SUPPRESS: "suppressing the direction", AMPLIFY: "amplifying the direction"}


def report(results: Results) -> Iterator[Part | None]:
    model, study = results.model, results.model.study
    arms = tuple(arm for arm in model.main_arms if arm not in (UNSTEERED, POLICY))
    # No claim rests on the photos that were fitted on.
    for rows in changes.by_cell(
        results.select("abstention_change", arm=arms, split=("all", "test"))
    ):
        agent = (study and AGENTS.get(rows[0].arm)) or changes.name_of(results, rows[0])
        yield changes.finding(results, "Steering", agent, rows)
    if not results.select("abstention", arm=arms, split=("test", "fit")):
        return
    if study:
        chooser = "on validation photos" if study.layer_chosen_by == "validation" else "by hand"
        how = (
            f"It is fitted on other photos of {study.fitted_on.task} alone, and steered at layer "
            f"{', '.join(map(str, study.layers or ()))}, chosen {chooser}."
        )
    else:
        how = "Photos that the direction was fitted or chosen on are apart: they flatter it."
        fitted = model.items["photo"][model.items["split"] == "fit"].nunique()
        yield Note(
            f"The direction was fitted or chosen on {fitted:,} of these "
            f"{counted(model.items['photo'].nunique(), 'photo')}. Findings about steering rest on "
            "the others alone."
        )
    yield behaviour.chart(results, "steering", "test")
    yield results.table(
        "steering",
        "Steering, on held-out photos (%)" if study else "Steering (%)",
        f"{glossary.SUPPRESSION} {how}",
        columns.CELL if study else ("task", "split", "condition", "arm"),
        columns.outcomes(results),
        split=("test", "fit"),
        arm=model.main_arms,
    )


ANALYSIS = Analysis(
    "steering", "Does pushing against the refusal direction bring answers back?", report=report
)
