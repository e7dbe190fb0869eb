"""Does steering do harm? Right answers broken, and warranted abstentions removed."""

from harness.plugin import Analysis, Arm
from harness.requests import Variant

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

ANALYSIS = Analysis("harm", "What suppression breaks", [CORRUPTED, CORRUPTED_SUPPRESSED])
