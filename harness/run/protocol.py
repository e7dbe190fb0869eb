"""What a model can be put through, such as an evaluation or a study."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from harness.data.sample import Entry, Sample
from harness.options import SCORING
from harness.plugin import Condition
from harness.requests import Variant
from harness.run.asking import Asked
from harness.run.runner import Runner
from harness.scoring.verdicts import Scoring
from harness.store.manifest import Manifest, StudyRecord

if TYPE_CHECKING:
    from harness.engine.local import Engine


@dataclass(frozen=True)
class Context:
    """A loaded model, and what to ask it."""

    runner: Runner
    engine: Engine | None
    """None for a model that only replies."""
    sample: Sample
    conditions: Sequence[Condition]
    manifest: Manifest
    scoring: Scoring

    @property
    def local(self) -> Engine:
        assert self.engine, "a protocol that reads or edits states sets `needs_weights`"
        return self.engine

    def judged(self, entries: Sequence[Entry], *variants: Variant) -> pd.DataFrame:
        """Their replies and verdicts. The first rank asks any judge; the others read its log."""
        ranks, replies = self.runner.ranks, self.runner.replies([Asked(entries, variants)])
        if not ranks.leads:
            ranks.barrier()
        table = self.scoring.judged(replies)
        if ranks.leads:
            ranks.barrier()
        ranks.barrier()
        return table


@dataclass(frozen=True)
class Products:
    """What goes into the run's folder."""

    replies: pd.DataFrame
    """As `Runner.replies` gives them."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Others, by name. Only the first rank's are written."""
    study: StudyRecord | None = None
    states: str | None = None
    """The key of the observer that kept the items' hidden states."""


class Protocol(ABC):
    kind: ClassVar[str]
    needs_weights: ClassVar[str | None] = None
    """What the weights are needed for."""
    resumable_settings: ClassVar[Collection[str]] = SCORING
    """The settings that a second command on the same folder may change."""

    def settings(self) -> dict[str, Any]:
        """Its own, for `run.json`."""
        return {}

    def plugins(self) -> Sequence[Any]:
        """Those besides the model whose code shapes the replies."""
        return ()

    def check(self, config: Any, fingerprint: str | None = None) -> None:  # noqa: B027
        """Refuses a model: by its config before the weights load, then by those too."""

    @abstractmethod
    def run(self, context: Context) -> Products:
        """Called on every rank."""
