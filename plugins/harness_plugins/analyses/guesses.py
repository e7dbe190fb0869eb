"""Are recovered answers guesses? Ask the same questions about a blank photo."""

from harness.plugin import Analysis, Arm
from harness.requests import Variant

BLANK = Arm(
    "blank",
    "blank photo",
    lambda study: [Variant(turn, study.blank) for turn in (study.baseline, study.condition)],
    against=None,
    items="abstained",
    needs_direction=False,
)
BLANK_SUPPRESSED = Arm(
    "blank_suppress",
    "blank photo, suppressed",
    lambda study: [study.steered(-study.alpha, view=study.blank)],
    against=None,
    items="abstained",
)

ANALYSIS = Analysis(
    "guesses", "Recovered answers against guesses on a blank photo", [BLANK, BLANK_SUPPRESSED]
)
