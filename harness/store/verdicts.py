"""The verdicts in a run's folder. `docs/formats.md` lists its keys."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from harness.store import files

VERDICTS, JUDGE_LOG = "verdicts.jsonl", "judge.jsonl"
Line = TypeVar("Line")


class CaseKey(NamedTuple):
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


def read_verdicts(folder: Path) -> dict[CaseKey, Verdict]:
    """What a damaged file has lost is decided again."""
    lines = _whole_lines(folder / VERDICTS, _Line)
    return {CaseKey(*msgspec.structs.astuple(line)[:-1]): line.verdict for line in lines}


def recorded_verdicts(records: Path) -> dict[CaseKey, Verdict]:
    """What a run's records say. Format 1 has no other verdicts."""
    return {
        CaseKey(*(line[name] for name in CaseKey._fields)): Verdict(
            "", line["outcome"], line["outcome"], line["score"]
        )
        for line in _whole_lines(records, dict)
    }


def write_verdicts(folder: Path, verdicts: Mapping[CaseKey, Verdict]) -> None:
    lines = [_Line(*key, verdicts[key]) for key in sorted(verdicts)]
    files.write_bytes(folder / VERDICTS, msgspec.json.Encoder().encode_lines(lines))


class JudgeLine(msgspec.Struct):
    judge: str
    code: str
    case: str
    outcome: str | None


def read_judge_log(folder: Path) -> Iterator[JudgeLine]:
    return _whole_lines(folder / JUDGE_LOG, JudgeLine)


class JudgeLog:
    """All that any judge has said of a run's cases. It only grows, so a kill loses one batch."""

    def __init__(self, folder: Path, judge: str, code: str) -> None:
        self.path, self.source = folder / JUDGE_LOG, {"judge": judge, "code": code}
        self.outcomes = {
            line.case: line.outcome for line in read_judge_log(folder) if line.code == code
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


def _whole_lines(path: Path, kind: type[Line]) -> Iterator[Line]:
    decode = msgspec.json.Decoder(kind).decode
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            yield decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
