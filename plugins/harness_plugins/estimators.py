"""Ways to fit one layer's refusal direction."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harness.analysis.statistics import mean_difference
from harness.plugin import Estimator, hookimpl


def logistic(states: NDArray[np.float32], abstained: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The probe's normal, as long as the groups are apart along it, so that α means the same."""
    from sklearn.linear_model import LogisticRegression

    difference: NDArray[np.float64] = mean_difference(states, abstained)
    if not difference.any():
        return difference
    # One scale for all features: scaling each would tilt the normal towards the quiet ones.
    centred = states - states.mean(0, dtype="float64")
    probe = LogisticRegression(class_weight="balanced", max_iter=1000)
    normal: NDArray[np.float64] = probe.fit(centred / centred.std(), abstained).coef_[0]
    return normal * float(normal @ difference / (normal @ normal))


@hookimpl
def harness_estimators() -> Iterator[Estimator]:
    yield Estimator("means", "Abstained minus answered means, as in the paper", mean_difference)
    yield Estimator("logistic", "The normal of a logistic probe", logistic)
