"""Is it only a yes/no direction? "Not visible." about an absent object is nearly "No"."""

from collections.abc import Iterator
from functools import partial

from harness.analysis.arms import SUPPRESS, UNSTEERED
from harness.analysis.rows import Row
from harness.plugin import Analysis
from harness.report.blocks import Finding, Part
from harness.report.results import Results
from harness.report.wording import conclusion, sentence
from harness_plugins.analyses import changes


def gold_groups(results: Results) -> dict[str, dict[str, str]]:
    """For each yes/no task, the name of the subgroup that holds each gold answer."""
    found: dict[str, dict[str, str]] = {}
    for name, task in results.model.tasks.items():
        for gold in ("yes", "no"):
            for group, members in task.subgroups.items():
                if (members == (task.yes_no == gold)).all():
                    found.setdefault(name, {})[gold] = group
    return {name: groups for name, groups in found.items() if len(groups) == 2}


def report(results: Results) -> Iterator[Part | None]:
    groups, condition = gold_groups(results), results.model.conditions[-1]

    def on(gold: str, metric: str, **where: str) -> list[Row]:
        rows = (
            results.one(metric, group=named[gold], task=task, condition=condition, **where)
            for task, named in groups.items()
        )
        return [row for row in rows if row]

    moves = partial(changes.moves, results)
    yes, no = (on(gold, "abstention", split="all", arm=UNSTEERED) for gold in ("yes", "no"))
    if any(row.value for row in yes + no):
        words = "“{}” abstains on {} “no” questions and {} “yes” ones."
        yield Finding(
            "Absent objects",
            sentence(words, condition, results.tally(no), results.tally(yes)),
            [["“Not visible.” fits an absent object, so only the latter can mean lost sight."]],
        )
    if not (results.model.study and (right := on("yes", "correct_change", arm=SUPPRESS))):
        return
    headline = conclusion(
        results.sides(right),
        (
            "suppression wins back “yes” answers, so it does more than say “No”",
            "suppression loses “yes” answers, so it is a push towards “No”",
            "suppression wins back no “yes” answers: any gain is a refusal turned into “No”",
        ),
        "suppression does more than turn a refusal into “No”",
    )
    words = (
        "Where gold is “yes”, right answers change {}, and wrong ones {}. Where it is “no”, right "
        "answers change {}."
    )
    others = on("yes", "incorrect_change", arm=SUPPRESS), on("no", "correct_change", arm=SUPPRESS)
    yield Finding("Yes or no", headline, [sentence(words, *map(moves, (right, *others)))])


ANALYSIS = Analysis("yes-and-no", "Is a refusal only another way to say “No”?", report=report)
