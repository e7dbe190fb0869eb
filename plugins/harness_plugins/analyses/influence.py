"""The paper's second analysis: does the photo still shape the reply when the model abstains?"""

from collections.abc import Iterator

from harness.analysis.arms import ConditionAxis
from harness.analysis.rows import Row
from harness.analysis.task import TaskReplies
from harness.report.blocks import Finding, Number, Part, Sentence
from harness.report.chart import Chart
from harness.report.curves import Curves
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, sentence
from harness.scoring.outcomes import ABSTAINED, ANSWERED
from harness_plugins.analyses import glossary, readings

SHARES = ("at least half", "less than half", "half")


def rows(task: TaskReplies) -> Iterator[Row]:
    if task.behaviours:
        own, baselines = task.measure("influence"), task.measure("answer_influence")
        yield from readings.means(task, "answer_influence", task.instructed, "all", baselines)
        for under, cell in zip(ConditionAxis, (task.baseline, task.instructed), strict=True):
            yield from readings.means(task, "influence", cell, "all", own[:, under])


def _abstainers(results: Results) -> list[Row]:
    where = {"condition": results.model.conditions[-1], "layer": readings.last_layer(results)}
    return results.select("influence", group=ABSTAINED, **where)


def kept(results: Results) -> dict[str, Evidence]:
    """Whether abstainers keep half of the answerers' influence, by both whole intervals."""
    found = {}
    for row in _abstainers(results):
        other, side = results.beside(row, "influence", group=ANSWERED), Evidence.UNKNOWN
        if other and other.low and other.low > 0 and row.low is not None:
            if row.low > (other.high or 0) / 2:
                side = Evidence.ABOVE
            elif (row.high or 0) < other.low / 2:
                side = Evidence.BELOW
        found[results.place(row.task)] = side
    return found


def report(results: Results) -> Iterator[Part | None]:
    def both(row: Row) -> Sentence:
        return results.against(row, results.beside(row, "influence", group=ANSWERED), "plain")

    def withheld(row: Row) -> Number:
        return results.say(results.beside(row, "answer_influence"), "plain")

    if abstainers := _abstainers(results):
        claims = [f"the photo shapes a refusal {how} as much as an answer" for how in SHARES]
        words = (
            "Corrupting it lowers the first token's logit, for abstainers against answerers, by "
            "{}. For the answer that abstainers withhold, it falls by {}."
        )
        detail = sentence(words, *(results.each(abstainers, say) for say in (both, withheld)))
        yield Finding("Visual influence", conclusion(kept(results), claims), [detail])
    baseline, condition = results.model.conditions[0], results.model.conditions[-1]
    own = readings.group_lines("influence", baseline, condition)
    baselines = readings.group_lines("answer_influence", condition)
    yield Chart(
        "influence",
        "Visual influence by layer",
        "How far a token's logit falls when the photo is corrupted; 0 means that the photo plays "
        "no part. “Own token” is each condition's first token, which for an abstainer is the "
        "refusal's. “Baseline's token” is, under the condition, the one that the baseline answered "
        "with. Corruption tends to lower any first token, so this alone does not show that the "
        f"answer is still known. {glossary.CORRUPTION} {readings.GROUPS}",
        [
            Curves("logit drop, own token", own, level=("", 0)).by_task(results),
            Curves("logit drop, baseline's token", baselines, level=("", 0)).by_task(results),
        ],
    )


ANALYSIS = readings.topic(
    "visual-influence",
    "Does the photo still shape the reply when the model abstains?",
    (),
    report,
    rows,
)
