"""The tidy rows of `results.json`. Nothing heavy is imported here."""

from typing import NamedTuple

from harness.analysis.arms import UNSTEERED


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = 0


class Cell(NamedTuple):
    """One way of asking every item."""

    condition: str
    arm: str = UNSTEERED
    layer: int | None = None
    alpha: float | None = None


class Row(NamedTuple):
    """One number with its 95% interval. `docs/statistics.md` lists the metrics and arms."""

    model: str
    task: str
    condition: str
    split: str
    arm: str
    layer: int | None
    alpha: float | None
    group: str
    metric: str
    value: float | None
    low: float | None
    high: float | None
    n: int

    @property
    def cell(self) -> Cell:
        return Cell(self.condition, self.arm, self.layer, self.alpha)


PLACE = Row._fields[: Row._fields.index("metric")]
"""The fields that say which replies a row is about."""


def p_of(change: str) -> str:
    """The metric that holds a paired change's corrected p-value."""
    return f"{change}_p_holm"
