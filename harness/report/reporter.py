"""An output format. Every installed reporter gets every report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.report.content import Document


@dataclass(frozen=True)
class Reporter:
    """It gives only the forms that it has. What several reporters give is put together."""

    name: str
    summary: str
    write: Callable[[Document], Mapping[str, str | bytes]] = lambda document: {}
    """The content of each file, by its path in the report's folder."""
    text: Callable[[Document], str] = lambda document: ""
    """What a command prints, and `str()` of a `Result`."""
    html: Callable[[Document], str] = lambda document: ""
    """What a notebook shows for a `Result`."""
