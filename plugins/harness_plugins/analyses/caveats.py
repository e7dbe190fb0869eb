"""What a reader must know about the items before trusting the numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from harness.plugin import Analysis
from harness.report.blocks import Finding, Note
from harness.report.wording import counted
from harness_plugins.analyses import advice

if TYPE_CHECKING:
    from harness.report.results import Results

FEW_PHOTOS = 12


def report(results: Results) -> Iterator[Note | Finding]:
    if (study := results.model.study) and study.stopped:
        yield Finding("Stopped", ["The study could not run every stage."], [[study.stopped]])
    run = results.model.runs[0]
    if run.manifest.kind != "score" and "data" in advice.options_of(run):
        yield Note(
            "The questions come from the files given with --data. These figures speak for a "
            "benchmark only if those files hold all of it, or a random sample."
        )
    few = defaultdict(list)
    for name, task in results.model.tasks.items():
        if caveat := results.model.samples[name].caveat:
            yield Note(f"{name}: {caveat}")
        for split, kind in (("all", "photo"), ("test", "held-out photo")):
            if 0 < (count := len(set(task.photos[task.split(split)]))) < FEW_PHOTOS:
                few[counted(count, kind)].append(name)
                break
        for column, values in task.groupings.items():
            if values.notna().any() and f"{column}={values.dropna().iloc[0]}" not in task.subgroups:
                yield Note(
                    f"{name}: {column} has {values.nunique():,} values, too many for subgroups."
                )
    for photos, names in few.items():
        yield Note(
            f"{', '.join(names)}: with only {photos}, intervals are wide and even a large "
            "difference may not be settled."
        )


def compare(every: Sequence[Results]) -> Iterator[Note]:
    texts: dict[str, set[str]] = defaultdict(set)
    for name, text in (prompt for results in every for prompt in results.model.prompts.items()):
        texts[name] |= {text} - {""}  # A scored file does not say how it was asked.
    for name in (name for name in texts if len(texts[name]) > 1):
        yield Note(f"“{name}” is worded differently in these runs.")


ANALYSIS = Analysis(
    "caveats", "What must a reader know first?", report=report, compare=compare, position=0
)
