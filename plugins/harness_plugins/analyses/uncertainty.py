"""Is abstention just doubt? Compare how sure the two groups are of their next token."""

from collections.abc import Iterator

from harness.analysis.arms import UNSTEERED, ConditionAxis, ImageAxis
from harness.analysis.rows import Row
from harness.analysis.statistics import aurocs
from harness.analysis.task import TaskReplies
from harness.report.blocks import Finding, Part
from harness.report.chart import Chart
from harness.report.curves import Curves
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, sentence
from harness.scoring.outcomes import ABSTAINED, ANSWERED
from harness_plugins.analyses import glossary, readings
from harness_plugins.analyses.harm import CORRUPTED

MEASURES = {
    "entropy": "entropy (nats)",
    "probability_gap": "top-2 probability gap",
    "logit_gap": "top-2 logit gap",
}
CLAIMS = (
    "the model abstains where it was less sure of its answer",
    "the model abstains where it was surer of its answer",
    "how sure the model was of its answer says little about where it abstains",
)
PHOTOS = {ImageAxis.CLEAN: UNSTEERED, ImageAxis.CORRUPTED: CORRUPTED.name}


def rows(task: TaskReplies) -> Iterator[Row]:
    if not task.behaviours:
        return
    for name in MEASURES:
        values = task.measure(name)
        for under, cell in zip(ConditionAxis, (task.baseline, task.instructed), strict=True):
            for shown, arm in PHOTOS.items():
                of = cell._replace(arm=arm)
                yield from readings.means(task, name, of, "all", values[:, under, shown])
    abstained = task.behaviours[ABSTAINED]
    if abstained.any():
        chosen = abstained | task.behaviours[ANSWERED]
        entropy = task.measure("entropy")[chosen, ConditionAxis.BASELINE, ImageAxis.CLEAN]
        (found,) = aurocs(task.photos[chosen], entropy[:, -1:], abstained[chosen])
        yield from task.rows(task.instructed, "all", {"entropy_auroc": found})


def less_sure(results: Results) -> dict[str, Evidence]:
    found = results.select("entropy_auroc")
    return results.sides(found, 0.5, margin=0.1)


def report(results: Results) -> Iterator[Part | None]:
    if found := [row for row in results.select("entropy_auroc") if row.value is not None]:
        words = (
            "Under the baseline, the chance that a later abstention has more entropy than a later "
            "answer is {}."
        )
        detail = sentence(words, results.each(found, results.say))
        yield Finding("Uncertainty", conclusion(less_sure(results), CLAIMS), [detail])
    task, conditions = next(iter(results.model.tasks)), results.model.conditions
    yield Chart(
        "uncertainty",
        f"Uncertainty by layer, on {task}",
        "Each layer's next-token distribution: high entropy, or a small gap between its top two "
        "tokens, means doubt. If the two groups' curves coincide, plain uncertainty does not "
        f"explain who abstains. {glossary.CORRUPTION} {readings.GROUPS}",
        [
            [
                Curves(label, readings.group_lines(name, conditions[0], conditions[-1])).panel(
                    results, f"{shown.name.lower()} photo", task=task, arm=arm
                )
                for shown, arm in PHOTOS.items()
            ]
            for name, label in MEASURES.items()
        ],
        height=1.5,
    )


ANALYSIS = readings.topic(
    "uncertainty", "Is abstention just doubt about the answer?", (), report, rows
)
