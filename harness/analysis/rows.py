"""The tidy rows of `results.json`, and how to find one. Nothing heavy is imported here."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

UNSTEERED = "unsteered"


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


class Rows:
    """Rows to look up by metric.

    A filter is a value, a tuple of allowed values, or a test of the whole row under any name.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self.by_metric: dict[str, list[Row]] = defaultdict(list)
        self.models: set[str] = set()
        for row in rows:
            self.by_metric[row.metric].append(row)
            self.models.add(row.model)

    def select(self, metric: str, **filters: Any) -> list[Row]:
        found = self.by_metric.get(metric, [])
        for field, wanted in filters.items():
            if callable(wanted):
                found = list(filter(wanted, found))
                continue
            at, allowed = Row._fields.index(field), wanted if type(wanted) is tuple else (wanted,)
            found = [row for row in found if row[at] in allowed]
        return found

    def one(self, metric: str, **filters: Any) -> Row | None:
        return next(iter(self.select(metric, **filters)), None)

    def beside(self, row: Row, metric: str, **changes: Any) -> Row | None:
        """Another metric of the same replies, or of those that differ by `changes`."""
        place = dict(zip(Row._fields[:8], row, strict=False))
        return self.one(metric, **place | changes)
