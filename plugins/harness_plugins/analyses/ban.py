"""Is the direction only the refusal's first word? Forbid that word, and steer nothing."""

import json
from collections.abc import Iterator, Sequence

from harness.analysis.arms import SUPPRESS
from harness.analysis.rows import Row
from harness.analysis.statistics import differences
from harness.analysis.task import TaskReplies
from harness.plugin import Arm
from harness.report.blocks import Finding, Number, Part, Table
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import conclusion, sentence
from harness.requests import Variant
from harness_plugins.analyses import columns, readings

BAN = Arm(
    "ban",
    "first token banned",
    lambda study: [Variant(study.condition, banned=study.refusal_tokens)],
)


def rows(task: TaskReplies) -> Iterator[Row]:
    steered, banned = task.cell(SUPPRESS), task.cell(BAN.name)
    if steered and banned:
        (lead,) = differences(task.photos, task.right(steered) - task.right(banned))
        yield from task.rows(steered, "test", {"correct_over_ban": lead})


def _quoted(tokens: Sequence[str]) -> str:
    """In quotes, since a token's leading space matters."""
    return ", ".join(json.dumps(token, ensure_ascii=False) for token in tokens)


def report(results: Results) -> Iterator[Part | None]:
    if not (study := results.model.study):
        return
    if leads := [row for row in results.select("correct_over_ban") if row.n]:
        ban = "simply banning the refusal's first token"
        claims = (
            f"suppression beats {ban}",
            f"{ban} beats suppression",
            f"{ban} does as well as suppression",
        )
        headline = conclusion(results.sides(leads), claims)
        gaps = results.each(leads, lambda row: results.say(row, "points"))
        detail = sentence("Suppression's lead in right replies is {}.", gaps)
        yield Finding("Against a ban", headline, [detail])
        yield results.table(
            "ban",
            "Suppression beside the ban, on test photos (%)",
            f"The ban steers nothing, and forbids a reply to start with "
            f"{_quoted(study.banned_tokens or ())}.",
            ("task", "arm"),
            [*columns.outcomes(results), Column("lead (points)", "correct_over_ban", "points")],
            arm=(SUPPRESS, BAN.name),
        )
    if study.top_tokens:
        yield Table(
            "top-tokens",
            "The tokens that the direction promotes, by layer",
            "Where these are just the refusal's first word, the direction may be no more than a "
            "push towards that word.",
            ("layer", "tokens"),
            [(Number(str(at), value=at), _quoted(top)) for at, top in enumerate(study.top_tokens)],
            is_folded=True,
        )


ANALYSIS = readings.topic(
    "banned-token", "Is the direction only the refusal's first word?", [BAN], report, rows
)
