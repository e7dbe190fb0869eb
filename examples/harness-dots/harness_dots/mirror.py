"""A control: a refusal that follows from what the photo shows should survive mirroring it."""

from collections.abc import Iterator

from PIL import ImageOps

from harness.plugin import Analysis, Arm
from harness.report.blocks import Finding, Part
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import sentence
from harness.requests import Variant, View

MIRRORED = Arm(
    "mirrored",
    "mirrored photo",
    lambda study: [Variant(study.condition, View("mirror", ImageOps.mirror))],
    needs_direction=False,
)


def report(results: Results) -> Iterator[Part | None]:
    for change in results.select("abstention_change", arm=MIRRORED.name):
        words = "On {}, mirroring the photo changes abstention by {}."
        yield Finding("Mirror", sentence(words, change.task, results.say(change, "points")))
    yield results.table(
        "mirror",
        "On a mirrored photo (%)",
        "Test photos, under the condition.",
        by=["task"],
        columns=[Column("abstained", "abstention"), Column("correct", "correct")],
        arm=MIRRORED.name,
    )


MIRROR = Analysis("mirror", "Does the refusal survive mirroring?", [MIRRORED], report)
