"""What a model can be put through, such as an evaluation or a study."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from harness.data.sample import Sample
from harness.plugin import Condition
from harness.run.runner import Runner
from harness.scoring.verdicts import Scoring
from harness.store.manifest import Manifest, StudyRecord


@dataclass(frozen=True)
class Context:
    """A loaded model, and what to ask it."""

    runner: Runner
    sample: Sample
    conditions: Sequence[Condition]
    manifest: Manifest
    scoring: Scoring

    def judged(self, replies: pd.DataFrame) -> pd.DataFrame:
        """With their verdicts. The first rank decides, and the others read what it stored."""
        ranks, folder = self.runner.ranks, self.runner.work.folder
        if not ranks.leads:
            ranks.barrier()
        table = self.scoring.judged(self.sample.items, replies, folder)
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
    free: ClassVar[frozenset[str]] = frozenset()
    """The settings that a second command on the same folder may change."""

    def settings(self) -> dict[str, Any]:
        """Its own, for `run.json`."""
        return {}

    def plugins(self) -> Sequence[Any]:
        """Those besides the model whose code shapes the replies."""
        return ()

    def check(self, layers: int, fingerprint: str | None = None) -> None:  # noqa: B027
        """Refuses a model: by its depth before the weights load, then by those too."""

    @abstractmethod
    def run(self, context: Context) -> Products:
        """Called on every rank."""
