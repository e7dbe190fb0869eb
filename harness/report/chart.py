"""What a figure is made of, and the one colour scheme (Okabe and Ito's). No matplotlib here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from harness.analysis import arms

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
AMBER, SKY, GREY, INK = "#E69F00", "#56B4E9", "#8A8F98", "#22262B"
COLOURS = {
    "abstained": VERMILION,
    "answered": BLUE,
    "correct": GREEN,
    "incorrect": PURPLE,
    "invalid": GREY,
    arms.SUPPRESS: BLUE,
    arms.AMPLIFY: AMBER,
    arms.CONFIDENCE: AMBER,
    arms.STEERING: SKY,
    arms.BLIND_GATE: GREY,
    arms.GATE: GREEN,
    arms.POLICY: GREEN,
    arms.STEERED_GATE: BLUE,
}
BAND = "band: 95% interval over photos"


@dataclass(frozen=True)
class Panel:
    title: str
    xlabel: str
    ylabel: str
    draw: Callable[[Axes], None] | None
    """None where there is nothing to show, which leaves the panel out."""


@dataclass(frozen=True, eq=False)
class Chart:
    name: str
    title: str
    caption: str
    grid: Sequence[Sequence[Panel]]
    share_y: bool = True
    """Whether the panels of a row have one y axis."""
    height: float = 2.0
    """Inches a panel."""
    model: str = ""
    """Whose it is, in a report of several models. The report fills it in."""

    @property
    def rows(self) -> list[list[Panel]]:
        """The grid without what has nothing to show."""
        rows = ([panel for panel in panels if panel.draw] for panels in self.grid)
        return [panels for panels in rows if panels]
