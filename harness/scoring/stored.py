"""The verdicts in a run's folder. `docs/formats.md` describes the files."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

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


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    detector: str
    detector_outcome: str
    graded: str
    """Its outcome if it is taken for an answer."""
    strict: float | None
    """The task's strict score of its text, whatever its outcome. None without gold."""
    verdict: str | None = None
    gold_verdict: str | None = None
    beside: dict[str, bool] = msgspec.field(default_factory=dict)
    """By their columns, whether the detectors that always run find an abstention."""
    basis: str = ""
    """A digest of the item and of the code that gave all of the above."""
    judge: str | None = None
    judge_outcome: str | None = None


class _Line(msgspec.Struct):
    task: str
    id: str
    response: str
    truncated: bool
    refused: bool
    verdict: Verdict


def read_verdicts(folder: Path) -> dict[Key, Verdict]:
    path = folder / VERDICTS
    if not path.exists():
        return {}
    try:
        lines = msgspec.json.Decoder(_Line).decode_lines(path.read_bytes())
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it to score anew.") from None
    return {Key(*msgspec.structs.astuple(line)[:-1]): line.verdict for line in lines}


def write_verdicts(folder: Path, verdicts: Mapping[Key, Verdict]) -> None:
    lines = [_Line(*key, verdicts[key]) for key in sorted(verdicts)]
    files.write_bytes(folder / VERDICTS, msgspec.json.Encoder().encode_lines(lines))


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
