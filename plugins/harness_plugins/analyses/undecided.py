"""Can the verdicts be trusted? Replies that have none, and agreement with people's labels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.analysis.rows import Row
from harness.analysis.statistics import ratios
from harness.plugin import Analysis
from harness.report.blocks import Note, Part
from harness.report.numbers import Column
from harness.report.wording import counted, series
from harness.scoring.outcomes import ABSTAINED, FAILED, TRUNCATED, UNJUDGED

if TYPE_CHECKING:
    from harness.analysis.task import TaskReplies
    from harness.report.results import Results

REMEDIES = {
    TRUNCATED: "were cut off before an answer or a refusal: raise --max-new-tokens",
    UNJUDGED: "are unjudged, since the scorer cannot read them: give --judge or --labels",
    FAILED: "failed, since the server would not take the request: run the command again",
}
SCORERS = {"detector": "detector_outcome", "judge": "judge_outcome"}
PLACE_IN_FILE = re.compile(r"(, sheet .*)?, \w+ \d+$")


def rows(task: TaskReplies) -> Iterator[Row]:
    """Over all the labelled replies of a task, each once however many arms hold it."""
    replies = task.model.replies
    labelled = replies[replies["label"].notna() & (replies["task"] == task.name)]
    labelled = labelled.drop_duplicates(["item", "condition", "response"])
    for scorer, column in SCORERS.items():
        both = labelled[labelled[column].notna()]
        if len(both):
            photos = task.model.items["photo"].to_numpy()[both["item"]]
            said, label = (both[name].to_numpy(str) for name in (column, "label"))
            found = {
                f"{scorer}_agreement": ratios(photos, said == label)[0],
                f"{scorer}_abstention_agreement": ratios(
                    photos, (said == ABSTAINED) == (label == ABSTAINED)
                )[0],
            }
            yield from task.rows(task.baseline, "all", found, "labelled")


def report(results: Results) -> Iterator[Part | None]:
    outcomes = results.model.replies["outcome"]
    for outcome, remedy in REMEDIES.items():
        if count := int((outcomes == outcome).sum()):
            yield Note(
                f"{count:,} of {results.model.name}'s {len(outcomes):,} replies {remedy}. They "
                "count as neither right, wrong nor abstained."
            )
    found = {scorer: results.select(f"{scorer}_agreement", group="labelled") for scorer in SCORERS}
    if agreed := [
        f"the {k} agreed with {results.tally(rows)}" for k, rows in found.items() if rows
    ]:
        labels, count = results.model.labels, int(results.model.replies["label"].notna().sum())
        files = dict.fromkeys(re.sub(PLACE_IN_FILE, "", label.place) for label in labels)
        yield Note(
            f"Corrected by {counted(len(labels), 'label')} from {series(list(files))}, on "
            f"{count:,} of {results.model.name}'s {len(outcomes):,} replies. Of the distinct ones, "
            f"{series(agreed)}."
        )
    yield results.table(
        "agreement",
        "Agreement with the labels (%)",
        "Among the replies that --labels decides. If only doubtful replies were labelled, the "
        "agreement on all replies is higher than this.",
        ("task",),
        [
            column
            for scorer in SCORERS
            for column in (
                Column(f"n, {scorer}", f"{scorer}_agreement", "n"),
                Column(f"{scorer}: same outcome", f"{scorer}_agreement"),
                Column(f"{scorer}: same on abstention", f"{scorer}_abstention_agreement"),
            )
        ],
        group="labelled",
    )


ANALYSIS = Analysis(
    "verdicts", "How far can the verdicts be trusted?", (), report, rows, position=80
)
