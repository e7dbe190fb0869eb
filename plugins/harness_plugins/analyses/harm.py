"""Does steering do harm? Right answers broken, and warranted abstentions removed."""

from collections.abc import Iterator

from harness.analysis.arms import SUPPRESS
from harness.plugin import Arm
from harness.report.blocks import Finding, Part
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import listed, sentence
from harness.requests import Variant
from harness_plugins.analyses import readings

CORRUPTED = Arm(
    "corrupted",
    "corrupted photo",
    lambda study: [Variant(study.condition, study.corrupted)],
    against=None,
    needs_direction=False,
)
CORRUPTED_SUPPRESSED = Arm(
    "corrupted_suppress",
    "corrupted photo, suppressed",
    lambda study: [study.steered(-study.alpha, view=study.corrupted)],
    against=CORRUPTED.name,
)
HARMS = (
    ("broken", SUPPRESS, "breaks {} right answers"),
    ("warranted_lost", SUPPRESS, "removes {} refusals of unanswerable questions"),
    ("recovered", CORRUPTED_SUPPRESSED.name, "removes {} refusals of corrupted photos"),
)


def report(results: Results) -> Iterator[Part | None]:
    if not results.select("abstention", arm=SUPPRESS):
        return
    found = [(results.select(metric, arm=arm), words) for metric, arm, words in HARMS]
    harms = [
        sentence(words, results.tally(rows)) for rows, words in found if any(r.n for r in rows)
    ]
    if harms:
        yield Finding("Harm", sentence("Suppression {}.", listed(harms)))
    yield results.table(
        "harm",
        "What suppression harms, on test photos (%)",
        "Broken answers were right unsteered and are no longer. A corrupted photo is blurred or "
        "otherwise spoilt, so abstaining on it is warranted, and to answer there is a harm.",
        ("task",),
        [
            Column("right answers broken", "broken"),
            Column("invalid replies", "invalid"),
            Column("warranted abstentions removed", "warranted_lost"),
            Column("abstained on corrupted photos", "abstention", where={"arm": CORRUPTED.name}),
            Column("of which now answered", "recovered", where={"arm": CORRUPTED_SUPPRESSED.name}),
        ],
        arm=SUPPRESS,
    )


ANALYSIS = readings.topic(
    "harm", "What does suppression break?", (CORRUPTED, CORRUPTED_SUPPRESSED), report
)
