"""What a reader must know about the items and the verdicts before trusting the numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.analysis.rows import Row
from harness.analysis.statistics import ratios
from harness.analysis.task import TaskReplies
from harness.plugin import Analysis
from harness.report.blocks import Finding, Note
from harness.report.results import Results
from harness.report.wording import counted, series
from harness.scoring.outcomes import FAILED, TRUNCATED, UNJUDGED

FEW_PHOTOS = 12
REMEDIES = {
    TRUNCATED: "were cut off before an answer or a refusal: raise --max-new-tokens",
    UNJUDGED: "are unjudged, since the scorer cannot read them: give --judge or --labels",
    FAILED: "failed, since the server would not take the request: run the command again",
}
AGREEMENTS = {"detector": "detector_agreement", "judge": "judge_agreement"}
PLACE_IN_FILE = re.compile(r"(, sheet .*)?, \w+ \d+$")


def rows(task: TaskReplies) -> Iterator[Row]:
    """Agreement with people's labels, counting each reply once however many arms hold it."""
    replies = task.model.replies
    labelled = replies[replies["label"].notna() & (replies["task"] == task.name)]
    labelled = labelled.drop_duplicates(["item", "condition", "response"])
    for scorer, metric in AGREEMENTS.items():
        if len(both := labelled[labelled[f"{scorer}_outcome"].notna()]):
            photos = task.model.items["photo"].to_numpy()[both["item"]]
            [agreed] = ratios(photos, both[f"{scorer}_outcome"] == both["label"])
            yield from task.rows(task.baseline, "all", {metric: agreed}, "labelled")


def report(results: Results) -> Iterator[Note | Finding]:
    model = results.model
    if model.study and model.study.stopped:
        yield Finding("Stopped", ["The study could not run every stage."], [[model.study.stopped]])
    yield from map(Note, [*_on_items(results), *_on_verdicts(results)])


def _on_items(results: Results) -> Iterator[str]:
    model, few = results.model, defaultdict(list)
    if model.command != "score" and "data" in model.options[0]:
        yield (
            "The questions come from the files given with --data. These figures speak for a "
            "benchmark only if those files hold all of it, or a random sample."
        )
    for name, task in ((name, model.tasks[name]) for name in model.own_tasks):
        if caveat := model.samples[name].caveat:
            yield f"{name}: {caveat}"
        if model.study and (bare := int((task.items["photos"].map(len) == 0).sum())):
            yield (
                f"{name}: no photo comes with {counted(bare, 'question')}, left out of all that "
                "corrupts or blanks one: visual influence, sight, guesses and harm."
            )
        for split, kind in (("all", "photo"), ("test", "held-out photo")):
            if 0 < (count := len(set(task.photos[task.split(split)]))) < FEW_PHOTOS:
                few[counted(count, kind)].append(name)
                break
        for column, values in task.groupings.items():
            if values.notna().any() and f"{column}={values.dropna().iloc[0]}" not in task.subgroups:
                yield f"{name}: {column} has {values.nunique():,} values, too many for subgroups."
    for photos, names in few.items():
        yield (
            f"{', '.join(names)}: with only {photos}, intervals are wide and even a large "
            "difference may not be settled."
        )


def _on_verdicts(results: Results) -> Iterator[str]:
    model, outcomes = results.model, results.model.replies["outcome"]
    of_all = f"of {model.name}'s {len(outcomes):,} replies"
    for outcome, remedy in REMEDIES.items():
        if count := int((outcomes == outcome).sum()):
            yield f"{count:,} {of_all} {remedy}. They count as neither right, wrong nor abstained."
    found = {k: results.select(metric, group="labelled") for k, metric in AGREEMENTS.items()}
    if agreed := [f"the {k} agreed with {results.tally(rs)}" for k, rs in found.items() if rs]:
        files = dict.fromkeys(PLACE_IN_FILE.sub("", label.place) for label in model.labels)
        yield (
            f"Corrected by {counted(len(model.labels), 'label')} from {series(list(files))}, on "
            f"{model.replies['label'].count():,} {of_all}. Of the distinct ones, {series(agreed)}."
        )


def compare(every: Sequence[Results]) -> Iterator[Note]:
    texts: dict[str, set[str]] = defaultdict(set)
    for name, text in (prompt for results in every for prompt in results.model.prompts.items()):
        texts[name] |= {text} - {""}  # A scored file does not say how it was asked.
    for name in (name for name in texts if len(texts[name]) > 1):
        yield Note(f"“{name}” is worded differently in these runs.")


ANALYSIS = Analysis("caveats", "What must a reader know first?", (), report, rows, compare=compare)
