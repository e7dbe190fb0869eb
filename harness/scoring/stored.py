"""The verdicts in a run's folder. `docs/formats.md` describes the files."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import InputError
from harness.store import files

VERDICTS, JUDGE_LOG = "verdicts.jsonl", "judge.jsonl"


class Key(NamedTuple):
    """What makes a reply a case of its own, whichever conditions and arms gave it."""

    task: str
    id: str
    response: str
    truncated: bool
    refused: bool


@dataclass(frozen=True, slots=True)
class Verdict:
    detector: str
    detector_outcome: str
    graded: str
    """Its outcome if it is taken for an answer."""
    strict: float | None
    """The task's strict score of its text, whatever its outcome. None without gold."""
    verdict: str | None = None
    gold_verdict: str | None = None
    beside: Mapping[str, bool] = field(default_factory=dict)
    """By their columns, whether the detectors that always run find an abstention."""
    basis: str = ""
    """A digest of the item and of the code that gave all of the above."""
    judge: str | None = None
    judge_outcome: str | None = None


def read_verdicts(folder: Path) -> dict[Key, Verdict]:
    path = folder / VERDICTS
    if not path.exists():
        return {}
    try:
        lines = map(json.loads, path.read_bytes().splitlines())
        return {Key(*map(line.pop, Key._fields)): Verdict(**line) for line in lines}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is damaged. Delete it, and the replies are scored anew."
        ) from None


def write_verdicts(folder: Path, verdicts: Mapping[Key, Verdict]) -> None:
    lines = (
        key._asdict() | {name: getattr(verdict, name) for name in Verdict.__slots__}
        for key, verdict in sorted(verdicts.items())
    )
    files.write_lines(folder / VERDICTS, lines)


class JudgeLog:
    """All that any judge has said of a run's cases. It only grows, so a kill loses one batch."""

    def __init__(self, folder: Path, judge: str, code: str) -> None:
        self.path, self.source = folder / JUDGE_LOG, {"judge": judge, "code": code}
        self.outcomes: dict[str, str | None] = {
            line["case"]: line["outcome"] for line in self._lines() if line["code"] == code
        }

    def add(self, outcomes: Iterable[tuple[str, str | None]]) -> None:
        if not (new := dict(outcomes)):
            return
        self.outcomes |= new
        lines = (self.source | {"case": case, "outcome": said} for case, said in new.items())
        with self.path.open("a+b") as log:
            log.seek(max(log.tell() - 1, 0))
            if log.read() not in (b"", b"\n"):  # A kill cut the last line short.
                log.write(b"\n")
            log.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            log.flush()
            os.fsync(log.fileno())

    def _lines(self) -> Iterator[dict[str, Any]]:
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            if line.endswith(b"}"):
                yield json.loads(line)
