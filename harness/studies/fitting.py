"""Fits the refusal direction to the paper's two groups, one layer's states at a time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.errors import HarnessError
from harness.plugin import Estimator
from harness.store.manifest import FitCounts
from harness.studies.found import Vectors

LEAST_ITEMS, LEAST_PHOTOS = 20, 5


def count(task: str, examples: pd.DataFrame) -> FitCounts:
    """`examples` has a row for each item of the two groups: `photo` and `abstained`."""
    abstained, answered = (examples["photo"][examples["abstained"] == x] for x in (True, False))
    return FitCounts(task, len(abstained), abstained.nunique(), len(answered), answered.nunique())


def shortage(counts: FitCounts, condition: str) -> str | None:
    """Why these groups would give a direction of noise, and what to try."""
    stronger = "a stronger instruction (--condition cautious, or your own file)"
    for group, items, photos, remedy in (
        ("abstained", counts.abstained, counts.abstained_photos, stronger),
        ("answered", counts.answered, counts.answered_photos, "a milder instruction"),
    ):
        if items < LEAST_ITEMS or photos < LEAST_PHOTOS:
            return (
                f"No direction was fitted, so nothing was steered: on the fit photos, {items} "
                f"items on {photos} photos {group} under {condition} after an answer under the "
                f"baseline, and a direction needs {LEAST_ITEMS} on {LEAST_PHOTOS}. Try {remedy}, "
                "or more questions and photos (--limit)."
            )
    return None


def fit(
    estimator: Estimator, states: Callable[[int], Vectors], abstained: pd.Series, depth: int
) -> Vectors:
    fits = [estimator.fit(states(layer), abstained.to_numpy(bool)) for layer in range(depth)]
    vectors = np.array(fits, np.float32)
    if not np.isfinite(vectors).all():
        raise HarnessError(f"The estimator {estimator.name} gave NaN or infinity.")
    return vectors


def refusal_tokens(examples: pd.DataFrame) -> tuple[int, ...]:
    """First tokens that start more refusals than answers."""
    refusing = examples.groupby("first_token")["abstained"].mean()
    return tuple(int(token) for token in refusing.index[refusing > 0.5])
