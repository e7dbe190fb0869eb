"""Gates: from a hidden state to a score for refusing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.data.items import ANSWERABLE, SPOILT, SWAPPED
from harness.plugin import Gate, hookimpl
from harness.plugin.method import Examples, Weights

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SPOILT_HEAD_START = 1.5
"""In logits. Spoilt photos are easy to tell, so leaning to them costs hardly any right answer, and
catches milder damage than was fitted on."""


def fit_probe(examples: Examples) -> Weights:
    """One head for a question about what is not there, and one for a photo that shows nothing.

    A single line for both would serve each worse.
    """
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    states = examples.states.mean(1)
    answerable, spoilt = examples.causes == ANSWERABLE, examples.causes == SPOILT
    normals, offsets = [], []
    for refusing, head_start in ((~answerable & ~spoilt, 0), (spoilt, SPOILT_HEAD_START)):
        if refusing.any():
            used = answerable | refusing
            scaler = StandardScaler().fit(states[used])
            # A wider state needs a smaller weight on each axis, and so do swaps' noisy labels.
            freedom = (8 if SWAPPED in examples.causes[refusing] else 24) / states.shape[1]
            head = LogisticRegression(C=freedom, class_weight="balanced", max_iter=1000)
            head.fit(scaler.transform(states[used]), refusing[used])
            normals.append(head.coef_[0] / scaler.scale_)
            offsets.append(head.intercept_[0] - normals[-1] @ scaler.mean_ + head_start)
    return {"normals": np.array(normals, np.float32), "offsets": np.array(offsets, np.float32)}


def score_probe(weights: Weights, states: NDArray[np.float32]) -> NDArray[np.float64]:
    logits = states.mean(1, dtype="float64") @ weights["normals"].T + weights["offsets"]
    highest: NDArray[np.float64] = logits.max(1)
    return highest


@hookimpl
def harness_gates() -> Iterator[Gate]:
    yield Gate("probe", "A logistic probe for each cause of refusal", fit_probe, score_probe)
