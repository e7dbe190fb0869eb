"""An analysis, with the arms that a study asks for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from harness.requests import Variant
    from harness.studies.found import Study

# The arms that an evaluation has too. Any other belongs to the analysis that declares it.
UNSTEERED, SUPPRESS, AMPLIFY = "unsteered", "suppress", "amplify"


@dataclass(frozen=True)
class Arm:
    """One way in which a study asks its items, under a name that the rows carry."""

    name: str
    label: str
    """As tables and figures call it."""
    variants: Callable[[Study], Iterable[Variant]]
    against: str | None = UNSTEERED
    """The arm that it is paired with, under the same condition."""
    items: Literal["test", "validation", "abstained"] = "test"
    """Test items, the first task's validation items, or the test items of the abstained group."""
    file: Literal["records", "sweeps", "controls"] = "controls"
    needs_direction: bool = True


@dataclass(frozen=True)
class Analysis:
    """One topic of the report, from the requests that it needs to its finding."""

    name: str
    summary: str
    arms: Sequence[Arm] = ()
