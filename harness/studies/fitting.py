"""Finds the paper's two groups, fits the refusal direction to them, and chooses its layer."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from harness.analysis.arms import Vectors
from harness.errors import HarnessError
from harness.plugin import Estimator
from harness.scoring.outcomes import ABSTAINED, ANSWERED, ANSWERS, CORRECT, INVALID
from harness.store.manifest import FitCounts

LEAST_ITEMS, LEAST_PHOTOS = 20, 5
MOST_ADDED_INVALID = 0.01
NO_LAYER = (
    "No layer was chosen, so the test photos were not steered: at every layer, steering adds "
    "more than one point of invalid replies. Give --layer and a smaller --alpha."
)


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


def two_groups(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Of the replies under the condition, those in the paper's groups, and whether each abstained.

    An abstention that the baseline shares is not the instruction's doing, and one on an
    unanswerable question is right. Neither is what the direction should remove.
    """
    was_answered = before["outcome"].isin(ANSWERS).to_numpy() & ~after["unanswerable"].to_numpy()
    members = after[was_answered & after["outcome"].isin([*ANSWERS, ABSTAINED])]
    return members.assign(abstained=members["outcome"] == ABSTAINED)


def best_layer(unsteered: pd.DataFrame, suppressed: pd.DataFrame) -> int | None:
    """The most right answers, among the layers that add almost no invalid replies.

    Without gold it is the most answers, and of equals the earliest.
    """
    tally = pd.crosstab(suppressed["layer"], suppressed["outcome"].astype(str))
    tally = tally.reindex(columns=[CORRECT, ANSWERED, INVALID], fill_value=0)
    allowed = (unsteered["outcome"] == INVALID).sum() + MOST_ADDED_INVALID * len(unsteered)
    sound = tally[tally[INVALID] <= allowed]
    return None if sound.empty else int(sound.nlargest(1, [CORRECT, ANSWERED]).index[0])
