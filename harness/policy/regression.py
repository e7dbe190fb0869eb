"""Whether a paired change is a regression. `docs/compare.md` states the rule."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import ndtri

from harness.analysis.rows import Estimate
from harness.errors import InputError

FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Allowance:
    tolerance: float = 0.01
    """The fall that is accepted, as a share of the questions."""
    noise: float = 0.0
    """The share of replies that change from run to run on this hardware."""

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if not 0 <= share < 1:
                raise InputError(f"--{name} is a share from 0 to 1, such as 0.02, not {share}.")

    def exceeded(self, changes: Sequence[Estimate]) -> list[bool]:
        """For each change, whether it falls further than this and chance can explain.

        The changes share one budget of false alarms, so that more tasks do not fail more runs.
        """
        # A 95% interval's upper end is wrong 2.5% of the time, which already pays for two.
        widening = ndtri(FALSE_ALARMS / max(len(changes), 2)) / ndtri(0.025)
        return [
            value is not None
            and high is not None
            and bool(value + (high - value) * widening < -(self.tolerance + self.noise))
            for value, _, high, _ in changes
        ]
