"""The share of a reference prompt's right answers that a policy also gets right."""

from harness.analysis.rows import Estimate
from harness.analysis.statistics import Mask, Photos, ratios


def share_kept(photos: Photos, right: Mask, reference: Mask) -> Estimate:
    """Answers that only the policy gets right do not count, so it is at most 1."""
    return ratios(photos[reference], right[reference])[0] if reference.any() else Estimate(None)
