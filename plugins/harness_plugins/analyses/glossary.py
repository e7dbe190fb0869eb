"""What a caption says of its marks and its terms, so that a figure can be read alone."""

from collections.abc import Iterable

from harness.analysis import arms
from harness.data.items import SPOILT, SWAPPED

BARS = "Bars are 95% intervals over photos."
DIRECTION = (
    "The refusal direction points from the mean hidden state of answered questions to that of "
    "refused ones."
)
SUPPRESSION = (
    f"{DIRECTION} “Suppressed” takes it from the hidden state as the model replies, and "
    "“amplified” adds it."
)
CORRUPTION = "A corrupted photo is blurred or otherwise spoilt."
TERMS = {
    (arms.SUPPRESS, arms.AMPLIFY): SUPPRESSION,
    (arms.POLICY,): "The policy is the way of refusing that `harness tune` chose.",
    (arms.CONFIDENCE,): "A confidence threshold refuses where the reply's first token is unlikely.",
    (arms.GATE, arms.STEERED_GATE, arms.BLIND_GATE): (
        "A gate is a small classifier that reads the hidden state and decides whether to refuse."
    ),
    (arms.STEERING, arms.STEERED_GATE): "Steering shifts the hidden state away from refusal.",
    (SWAPPED,): "A swapped photo is another question's, and now and then does show the answer.",
    (SPOILT,): "A spoilt photo is the question's own, made unreadable.",
}


def explain(names: Iterable[str]) -> str:
    """A sentence for each of these arms and causes that needs one."""
    # A joined report tells two ways of steering apart as `arm:detail`.
    shown = {name.partition(":")[0] for name in names}
    return " ".join(text for terms, text in TERMS.items() if shown.intersection(terms))
