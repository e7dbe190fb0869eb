"""From models' replies to finished runs and their report. Nothing changes until all is checked."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from harness.data.sample import Sample
from harness.scoring.labels import STORED, Labels
from harness.scoring.verdicts import Scoring
from harness.store import records
from harness.store.manifest import Manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draft:
    """A run that has all its replies."""

    folder: Path
    manifest: Manifest
    sample: Sample
    scoring: Scoring
    replies: pd.DataFrame
    files: Mapping[str, bytes] = field(default_factory=dict)

    def judged(self) -> pd.DataFrame:
        return self.scoring.judged(self.sample.items, self.replies, self.folder)

    def store(self) -> None:
        """The run counts as unfinished only while its files are being replaced."""
        judged = self.judged()
        self.manifest.write(self.folder)
        self.scoring.store(self.replies, self.folder)
        records.finish(self.folder, self.manifest, self.sample, judged, self.files)


def checked(drafts: Iterable[Draft], labels: Labels) -> Iterable[Draft]:
    """A label may be for any of the models, so with labels none is stored before the last ends."""
    if not labels.rows:
        return drafts
    drafts = list(drafts)
    labels.check_replies((draft.replies, draft.scoring.model) for draft in drafts)
    for draft in drafts:
        earlier = set(draft.scoring.labels(draft.replies, draft.folder).rows) - set(labels.rows)
        if earlier:
            log.info(
                "%d earlier labels still hold. To drop them, delete %s.",
                len(earlier),
                draft.folder / STORED,
            )
        draft.judged()
    return drafts
