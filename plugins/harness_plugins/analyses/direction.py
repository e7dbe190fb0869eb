"""The paper's third analysis: can refusal be read from the hidden state, on held-out photos?"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harness.analysis.arms import ConditionAxis
from harness.analysis.rows import Row
from harness.analysis.statistics import aurocs
from harness.analysis.task import TaskReplies
from harness.report.blocks import Finding, Part
from harness.report.chart import COLOURS, INK, Axes, Chart, Panel
from harness.report.curves import Curves, Line
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, sentence
from harness.scoring.outcomes import ABSTAINED, ANSWERED
from harness_plugins.analyses import readings

PROJECTION = (
    "At each layer the refusal direction points from the answered group's mean hidden state to "
    "the abstained group's, and an item's projection is how far along it the item's state lies."
)
AUROC = "AUROC is how often an abstained item lies further along than an answered one."
VERBS = ("tells", "does not tell", "does not tell")


def rows(task: TaskReplies) -> Iterator[Row]:
    """Held-out photos only: the fit photos separate even under random labels."""
    if not (task.behaviours and "projection" in task.model.measures):
        return
    projection, abstained = task.measure("projection"), task.behaviours[ABSTAINED]
    before, after = projection[:, ConditionAxis.BASELINE], projection[:, ConditionAxis.CONDITION]
    yield from readings.means(task, "projection_change", task.instructed, "test", after - before)
    grouped = (abstained | task.behaviours[ANSWERED]) & np.isfinite(after).all(1)
    for split in ("validation", "test"):
        if (chosen := grouped & task.split(split)).any():
            found = aurocs(task.photos[chosen], after[chosen], abstained[chosen])
            yield from readings.by_layer(task, "auroc", task.instructed, split, "all", found)


def _at_best_layer(results: Results) -> list[Row]:
    """Validation photos pick the layer to test, so trying every layer proves nothing by luck."""
    tried = [row for row in results.select("auroc", split="validation") if row.value is not None]
    best = max(tried, key=lambda row: (row.n, row.value), default=None)
    found = results.select("auroc", split="test", layer=best.layer) if best else []
    return [row for row in found if row.value is not None]


def readable(results: Results) -> dict[str, Evidence]:
    found = _at_best_layer(results)
    return results.sides(found, 0.5, margin=0.1)


def report(results: Results) -> Iterator[Part | None]:
    study = results.model.study
    if not (study and results.select("auroc")):
        return
    best = _at_best_layer(results)
    words = "On held-out photos its AUROC at layer {}, where 0.5 is chance, is {}."
    values = results.each(best, lambda row: results.say(row, "plain"))
    claims = [f"a direction in the hidden state {verb} refusals from answers" for verb in VERBS]
    yield Finding(
        "Direction",
        conclusion(readable(results), claims),
        [sentence(words, str(row.layer), values) for row in best[:1]],
    )
    held_out = [Line("test photos", INK, "auroc", {"split": "test"})]
    steered, fit = study.layers or (), study.fitted_on
    curves = Curves("AUROC", held_out, limits=(0, 1.02), level=("chance", 0.5), steered=steered)
    yield Chart(
        "auroc",
        "Where refusal can be read",
        f"{PROJECTION} {AUROC} It is fitted on {fit.abstained:,} abstained and {fit.answered:,} "
        f"answered items of {fit.task}, and read here on other photos.",
        [curves.by_task(results)],
    )
    shift = readings.group_lines("projection_change", results.model.conditions[-1])
    yield Chart(
        "projection",
        "The shift along the refusal direction",
        f"{PROJECTION} This is the projection under the condition minus that under the baseline, "
        "on test photos. Where the curves part, the instruction moves abstainers further. "
        f"{readings.GROUPS}",
        [Curves("change in projection", shift, level=("", 0)).by_task(results)],
    )
    task, depth = next(iter(results.model.tasks.values())), readings.last_layer(results) + 1
    labels = "visual influence", "refusal projection"
    layers = sorted({depth // 4, depth * 5 // 8, depth - 1})
    yield Chart(
        "joint",
        f"Seeing against refusing, on {task.name}",
        "Test photos under the condition; a dot is an item. Groups that part upwards but not "
        "sideways differ in refusal and not in seeing. Visual influence is how far the first "
        f"token's logit falls when the photo is corrupted. {PROJECTION} {readings.GROUPS}",
        [[Panel(f"layer {at}", *labels, partial(_dots, task, at)) for at in layers]],
        share_y=False,
    )


def _dots(task: TaskReplies, layer: int, axes: Axes) -> None:
    measures = (task.measure(name) for name in ("influence", "projection"))
    x, y = (values[:, ConditionAxis.CONDITION, layer] for values in measures)
    for group, members in task.behaviours.items():
        some = np.flatnonzero(members & task.split("test"))[:300]
        axes.plot(x[some], y[some], ".", color=COLOURS[group], alpha=0.5, label=f"{group} group")


ANALYSIS = readings.topic(
    "direction", "Can refusal be read from the hidden state?", (), report, rows
)
