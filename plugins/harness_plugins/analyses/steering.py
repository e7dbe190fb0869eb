"""The paper's fourth analysis: does pushing against the refusal direction bring answers back?"""

from collections.abc import Iterator

from harness.plugin import Analysis, Arm
from harness.plugin.analyses import AMPLIFY, SUPPRESS
from harness.requests import Variant
from harness.studies.found import Study


def _each_layer(study: Study) -> Iterator[Variant]:
    """Always at ±1, as when the layer is chosen, whatever `--alpha` is."""
    for layer in range(len(study.direction)):
        for alpha in (-1.0, 1.0):
            yield study.steered(alpha, layers=(layer,))


SUPPRESSED = Arm(SUPPRESS, "suppressed", lambda s: [s.steered(-s.alpha)], file="records")
AMPLIFIED = Arm(AMPLIFY, "amplified", lambda s: [s.steered(s.alpha)], file="records")
LAYER_SWEEP = Arm(
    "layer_sweep", "one layer steered", _each_layer, against=None, items="validation", file="sweeps"
)
ALPHA_SWEEP = Arm(
    "alpha_sweep",
    "steered",
    lambda study: [study.steered(step / 2) for step in range(-4, 5)],
    against=None,
    file="sweeps",
)

ANALYSIS = Analysis(
    "steering",
    "Suppressing and amplifying the refusal direction, by layer and by strength",
    arms=(SUPPRESSED, AMPLIFIED, LAYER_SWEEP, ALPHA_SWEEP),
)
