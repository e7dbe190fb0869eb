"""Turns tidy rows into a table, from a declaration of its lines and columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.analysis.rows import UNSTEERED, Cell, Row, Rows
from harness.report.numbers import Number, Style, number

ARMS = {
    UNSTEERED: "unsteered",
    "suppress": "suppressed",
    "amplify": "amplified",
    "random": "random directions",
    "shuffled": "shuffled labels",
    "ban": "first token banned",
    "alpha_sweep": "steered",
}


def steering(row: Row | Cell) -> str:
    """The settings that tell one model's steered runs apart."""
    if row.alpha is None:
        return "none"
    return f"α={row.alpha:+g}" if row.layer is None else f"layer {row.layer}, α={row.alpha:+g}"


KEYS: dict[str, Callable[[Row], str | Number]] = {
    "model": lambda row: row.model,
    "task": lambda row: row.task,
    "condition": lambda row: row.condition,
    "steering": steering,
    "arm": lambda row: ARMS.get(row.arm, row.arm),
    "group": lambda row: row.group,
    "layer": lambda row: Number(str(row.layer), value=row.layer),
    "α": lambda row: Number(f"{row.alpha:+zg}", value=row.alpha),
}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    headers: Sequence[str]
    lines: Sequence[Sequence[str | Number]]
    brief: frozenset[str] = frozenset()
    """The headers whose intervals a terminal has no room for."""

    @property
    def numeric(self) -> list[bool]:
        return [isinstance(entry, Number) for entry in self.lines[0]]

    @property
    def has_intervals(self) -> list[bool]:
        columns = zip(*self.lines, strict=True)
        return [any(isinstance(e, Number) and e.interval for e in column) for column in columns]


@dataclass(frozen=True)
class Column:
    header: str
    metric: str
    style: Style = "percent"
    where: Mapping[str, Any] = field(default_factory=dict)
    brief: bool = False


@dataclass(frozen=True)
class Pivot:
    name: str
    title: str
    caption: str
    keys: Sequence[str]
    columns: Sequence[Column]
    where: Mapping[str, Any] = field(default_factory=dict)
    rank_by: str | None = None
    """A metric that orders each task's lines, highest first."""

    def table(self, rows: Rows, **where: Any) -> Table | None:
        """None if no row applies. Columns that no row fills are left out."""
        filters = {"group": "all", **self.where, **where}
        found = [
            (column, {self._key(row): row for row in selected})
            for column in self.columns
            if (selected := rows.select(column.metric, **{**filters, **column.where}))
        ]
        if not found:
            return None
        first = {key: row for _, by_key in found for key, row in by_key.items()}
        keys = self._ordered(
            first, {c.metric: by_key for c, by_key in found}.get(self.rank_by or "")
        )
        shown = [at for at, name in enumerate(self.keys) if _tells(name, first, rows)]
        return Table(
            self.name,
            self.title,
            self.caption,
            [*(self.keys[at] for at in shown), *(column.header for column, _ in found)],
            [
                [*(key[at] for at in shown), *(number(by.get(key), c.style) for c, by in found)]
                for key in keys
            ],
            frozenset(column.header for column in self.columns if column.brief),
        )

    def _key(self, row: Row) -> tuple[str | Number, ...]:
        return tuple(KEYS[name](row) for name in self.keys)

    def _ordered(self, first: Mapping[Any, Row], ranks: Mapping[Any, Row] | None) -> list[Any]:
        """Lines that share their leading keys stay together, in the order of the rows."""
        depth = self.keys.index("task") + 1 if ranks else len(self.keys)
        seen: dict[Any, int] = {}
        places = {
            key: [seen.setdefault(key[: at + 1], len(seen)) for at in range(depth)] for key in first
        }
        merit = {key: -row.value for key, row in (ranks or {}).items() if row.value is not None}
        return sorted(first, key=lambda key: (places[key], merit.get(key, float("inf"))))


def _tells(name: str, lines: Mapping[Any, Row], rows: Rows) -> bool:
    """Whether a key says anything: not the one model, no steering or the one group."""
    if name == "model":
        return len(rows.models) > 1
    if name == "steering":
        return any(row.arm != UNSTEERED for row in lines.values())
    return name != "group" or any(row.group != "all" for row in lines.values())
