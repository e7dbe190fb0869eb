"""Where does steering work, and how hard must it push? One layer, and one strength, at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.analysis.arms import AMPLIFY, SUPPRESS, UNSTEERED, Study
from harness.analysis.rows import Cell, Row
from harness.analysis.statistics import Floats, differences
from harness.analysis.task import TaskReplies
from harness.plugin import Analysis, Arm
from harness.report.blocks import Part
from harness.report.chart import COLOURS, INK, SKY, Chart
from harness.report.curves import Curves, Line
from harness.report.results import Results
from harness.requests import Variant
from harness.scoring.outcomes import ABSTAINED
from harness_plugins.analyses import columns, glossary

PERCENT = (-2, 102)


def _each_layer(study: Study) -> Iterator[Variant]:
    """Always at ±1, as when the layer is chosen, whatever `--alpha` is."""
    for layer in range(len(study.direction)):
        for alpha in (-1.0, 1.0):
            yield study.steered(alpha, layers=(layer,))


LAYER_SWEEP = Arm(
    "layer_sweep", "one layer steered", _each_layer, against=None, items="validation", file="sweeps"
)
ALPHA_SWEEP = Arm(
    "alpha_sweep",
    "steered",
    lambda study: [study.steered(step / 2) for step in range(-4, 5)],
    against=None,
    file="sweeps",
)


def rows(task: TaskReplies) -> Iterator[Row]:
    """Two summaries of the sweeps, for the paper's claims about depth and about strength."""

    def abstentions(cells: Sequence[Cell]) -> Floats:
        shares = np.array([task.cells[cell].share(ABSTAINED) for cell in cells])
        return np.where(task.unanswerable, np.nan, shares)

    layers = [cell for cell in task.cells if cell.arm == LAYER_SWEEP.name and cell.alpha == -1]
    if task.model.study and layers[1:]:
        early, late = (half.mean(0) for half in np.array_split(abstentions(layers), 2))
        (lead,) = differences(task.photos, early - late)
        yield from task.rows(task.instructed, "validation", {"late_over_early": lead})
    strengths = [cell for cell in task.cells if cell.arm == ALPHA_SWEEP.name]
    if task.model.study and strengths[1:]:
        swept = abstentions(strengths)
        steps = differences(task.photos, np.diff(swept, axis=0).T)
        for cell, step in zip(strengths[1:], steps, strict=True):
            yield from task.rows(cell, "test", {"abstention_step": step})
        (span,) = differences(task.photos, swept[-1] - swept[0])
        yield from task.rows(strengths[-1], "test", {"abstention_span": span})


def report(results: Results) -> Iterator[Part | None]:
    yield _layers(results)
    yield _strengths(results)
    yield results.table(
        "sweeps",
        "Steering by layer and by strength (%)",
        "Negative α suppresses. A study steers each layer on validation photos, and then tries "
        "each strength on test photos.",
        ("task", "split", "layer", "alpha"),
        columns.outcomes(results),
        is_folded=True,
        arm=(LAYER_SWEEP.name, ALPHA_SWEEP.name),
        split=("validation", "test", "all"),
    )


def _layers(results: Results) -> Chart | None:
    if not (first := results.one("abstention", arm=LAYER_SWEEP.name)):
        return None
    steered, panels = (results.model.study and results.model.study.layers) or (), []
    where = {"task": first.task, "condition": first.condition, "split": first.split}
    for metric, title in {
        **columns.abstentions(results.model.has_unanswerable),
        "correct": "correct",
    }.items():
        lines = [
            Line("suppressed", COLOURS[SUPPRESS], metric, {"alpha": -1}),
            Line("amplified", COLOURS[AMPLIFY], metric, {"alpha": 1}, "--"),
        ]
        plain = results.one(metric, arm=UNSTEERED, **where)
        level = (UNSTEERED, plain.value if plain else None)
        curves = Curves("% of items", lines, "layer", 100, PERCENT, level, steered)
        panels.append(curves.panel(results, title, arm=LAYER_SWEEP.name, **where))
    return Chart(
        "layer-sweep",
        f"Steering one layer at a time, on {first.task}",
        "Validation photos. A layer matters where its curves leave the unsteered line. "
        f"{glossary.SUPPRESSION}",
        [panels],
    )


def _strengths(results: Results) -> Chart:
    hues = zip(
        columns.abstentions(results.model.has_unanswerable).items(),
        (COLOURS["abstained"], SKY),
        strict=False,
    )
    outcomes = [
        *(Line(label, colour, metric) for (metric, label), colour in hues),
        Line("correct", COLOURS["correct"], "correct", dashes="--"),
        Line("incorrect", COLOURS["incorrect"], "incorrect", dashes="-."),
        Line("invalid", COLOURS["invalid"], "invalid", dashes=":", has_band=False),
    ]
    sureness = [Line("first-token probability", INK, "first_token_probability")]
    strips = (
        Curves("% of items", outcomes, "alpha", 100, PERCENT),
        Curves("mean probability", sureness, "alpha", limits=(0, 1)),
    )
    return Chart(
        "alpha-sweep",
        "Steering strength",
        f"Test photos. {glossary.DIRECTION} α is how much of it is added to the hidden state, so 0 "
        "is unsteered and a negative α suppresses it. Suppression helps where falling abstention "
        "turns into correct answers, not into incorrect or invalid ones. The mean probability of "
        "each reply's first token shows how sure the model is of whatever it says, a refusal "
        "included.",
        [curves.by_task(results, arm=ALPHA_SWEEP.name) for curves in strips],
        height=1.7,
    )


ANALYSIS = Analysis(
    "sweeps",
    "At which layers does steering work, and how hard must it push?",
    (LAYER_SWEEP, ALPHA_SWEEP),
    report,
    rows,
)
