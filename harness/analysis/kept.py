"""The right answers that a policy gives, as a share of those of a reference prompt."""

from harness.analysis import statistics
from harness.analysis.rows import Estimate
from harness.analysis.statistics import Mask, Photos


def share_kept(photos: Photos, right: Mask, reference: Mask) -> Estimate:
    """It passes 1 where the policy wins more answers than it loses."""
    if not reference.any():
        return Estimate(None)
    if not (right & ~reference).any():
        return statistics.ratios(photos[reference], right[reference])[0]
    # The paired change over the reference's own rate, centred so that the error of both counts.
    kept = right.sum() / reference.sum()
    [error] = statistics.differences(photos, (right - kept * reference) / max(kept, 1))
    scale = max(kept, 1) / reference.mean()
    low, high = (kept + scale * (bound or 0) for bound in (error.low, error.high))
    return Estimate(float(kept), round(max(low, 0), 6), round(high, 6), int(reference.sum()))
