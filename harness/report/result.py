"""What a command or a Python call gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.analysis.rows import PLACE, Row
from harness.data.conditions import UNSTEERED
from harness.errors import InputError, listing, unknown

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Result", "Row"]

PREFERRED = {"group": ("all",), "arm": (UNSTEERED,), "split": ("all", "test")}


@dataclass(frozen=True)
class Result:
    """Prints as the report's first screen, also in a notebook."""

    folder: Path
    """Where `results.json` and the report are."""
    rows: Sequence[Row] = field(repr=False)
    findings: Sequence[str] = field(repr=False)
    text: str = field(repr=False)
    html: str = field(repr=False)
    headline: str = field(default="", repr=False)

    def value(self, metric: str, **filters: Any) -> float | None:
        """One number, such as `value("f1", task="pope", group="category=popular")`.

        Where several rows fit, the whole group, the unsteered arm and the widest split win.
        """
        if not (found := [row for row in self.rows if row.metric == metric]):
            raise unknown("metric", metric, {row.metric for row in self.rows})
        for name, wanted in filters.items():
            if name not in Row._fields:
                raise unknown("column", name, Row._fields)
            allowed = wanted if isinstance(wanted, tuple) else (wanted,)
            found = [row for row in found if getattr(row, name) in allowed]
        for name, choices in PREFERRED.items():
            for choice in choices:
                found = [row for row in found if getattr(row, name) == choice] or found
        if not found:
            raise InputError(f"No row of {metric} has {filters}. See `to_frame()` for the rows.")
        if len(found) > 1:
            apart = [k for k in PLACE if len({getattr(row, k) for row in found}) > 1]
            raise InputError(f"{len(found)} rows of {metric} fit. Choose by {listing(apart)}.")
        return found[0].value

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=Row._fields)
        return frame.astype(
            dict.fromkeys(("alpha", "value", "low", "high"), float) | {"layer": "Int64"}
        )

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html
