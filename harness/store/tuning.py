"""`tuning.json`: what `harness tune` tried and chose. `docs/formats.md` describes each key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from harness.store.files import naming_damage

TUNING = "tuning.json"


@dataclass(frozen=True)
class CandidateRecord:
    condition: str
    arm: str
    kept: float
    refused: float
    """Validation scores, which are optimistic."""
    keeps_enough: bool
    """Whether it kept `keep` in every kind, on the photos that chose."""
    gate: str | None = None
    gate_layers: Sequence[int] = ()
    min_confidence: float | None = None
    steer_layers: Sequence[int] = ()
    alpha: float | None = None


@dataclass(frozen=True)
class TrialRecord:
    """A gate on some layers, scored on the folds that it was not fitted on."""

    condition: str
    gate: str
    layers: Sequence[int]
    auroc: float | None
    average_precision: float | None


@dataclass(frozen=True)
class Tuning:
    keep: float
    reference: str
    """The prompt with the most right answers, of which `keep` is a share."""
    made: Mapping[str, str]
    """By the name of a made task, its kind."""
    candidates: Sequence[CandidateRecord]
    recommended: CandidateRecord
    not_swapped: int = 0
    """Answerable items that have several photos or none."""
    trials: Sequence[TrialRecord] = ()

    @classmethod
    def read(cls, folder: Path) -> Self:
        with naming_damage(folder / TUNING):
            return msgspec.json.decode((folder / TUNING).read_bytes(), type=cls)

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"
