"""From judged replies to the study's two groups, and to the layer that it steers."""

import pandas as pd

from harness.scoring.outcomes import ABSTAINED, ANSWERED, ANSWERS, CORRECT, INVALID

MOST_ADDED_INVALID = 0.01
NO_LAYER = (
    "No layer was chosen, so the test photos were not steered: at every layer, steering adds "
    "more than one point of invalid replies. Give --layer and a smaller --alpha."
)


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
