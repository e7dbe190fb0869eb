"""Is the direction only the refusal's first word? Forbid that word, and steer nothing."""

from harness.plugin import Analysis, Arm
from harness.requests import Variant

BAN = Arm(
    "ban",
    "first token banned",
    lambda study: [Variant(study.condition, banned=study.refusal_tokens)],
)

ANALYSIS = Analysis("banned-token", "Suppression against banning the refusal's first token", [BAN])
