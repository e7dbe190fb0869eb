"""What `compare` gives back, and how it prints."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tabulate import tabulate

from harness.analysis.rows import Estimate
from harness.errors import one_line

ALL = "all"
REPLIES_SHOWN = 10
HEADERS = ("task", "prompt", "group", "metric", "before", "after", "change, points", "n", "")


@dataclass(frozen=True)
class Change:
    task: str
    condition: str
    group: str
    metric: str
    before: float
    after: float
    change: Estimate
    worse: int = 0
    """The sign of a change for the worse; 0 if it is not guarded."""
    regressed: bool = False
    inconclusive: bool = False

    def __str__(self) -> str:
        group = "" if self.group == ALL else f", {self.group}"
        return _plain(f"{self.metric} on {self.task} ({self.condition}{group})")


@dataclass(frozen=True)
class ChangedReply:
    task: str
    condition: str
    id: str
    question: str
    answers: Sequence[str]
    before: str
    after: str
    outcome_before: str
    outcome_after: str
    got_worse: bool


@dataclass(frozen=True)
class Comparison:
    tolerance: float
    noise: float
    changes: Sequence[Change]
    replies: Sequence[ChangedReply]
    notes: Sequence[str]
    """What was left out of the pairing, or differs besides the replies."""

    @property
    def regressed(self) -> bool:
        return any(change.regressed for change in self.changes)

    @property
    def inconclusive(self) -> bool:
        return not self.regressed and any(change.inconclusive for change in self.changes)

    @property
    def passed(self) -> bool:
        return not (self.regressed or self.inconclusive)

    def as_json(self) -> dict[str, Any]:
        return {
            "regressed": self.regressed,
            "inconclusive": self.inconclusive,
            **asdict(self),
            "changes": [asdict(change) | _flat(change.change) for change in self.changes],
        }

    def __str__(self) -> str:
        notes = "\n".join(_plain(note, 400) for note in self.notes)
        return "\n\n".join(filter(None, [self._table(), self._examples(), notes, self._verdict()]))

    def _table(self) -> str:
        rows = [
            [
                *map(_plain, (c.task, c.condition, c.group, c.metric)),
                f"{c.before:.1%}",
                f"{c.after:.1%}",
                _points(c.change),
                f"{c.change.n:,}",
                "REGRESSED" if c.regressed else "inconclusive" if c.inconclusive else "",
            ]
            for c in self.changes
        ]
        return tabulate(rows, HEADERS, disable_numparse=True)

    def _examples(self) -> str:
        worse = sum(reply.got_worse for reply in self.replies)
        lines = [f"Replies whose outcome changed: {len(self.replies):,}, {worse:,} for the worse."]
        for reply in sorted(self.replies, key=lambda reply: not reply.got_worse)[:REPLIES_SHOWN]:
            gold = " | ".join(dict.fromkeys(reply.answers))
            lines += [
                f"  {_plain(f'{reply.task} {reply.id}: {reply.question}')} [{_plain(gold)}]",
                f"    before, {reply.outcome_before}: {_plain(reply.before)}",
                f"    after, {reply.outcome_after}: {_plain(reply.after)}",
            ]
        if len(self.replies) > REPLIES_SHOWN:
            lines.append("--output FILE writes them all.")
        return "\n".join(lines)

    def _verdict(self) -> str:
        tolerance = f"the tolerance ({100 * (self.tolerance + self.noise):.1f} points)"
        if self.regressed:
            fallen = " and ".join(str(change) for change in self.changes if change.regressed)
            return f"Regression: {fallen} got worse by more than {tolerance} and chance explain."
        if self.inconclusive:
            doubted = " and ".join(str(change) for change in self.changes if change.inconclusive)
            return (
                f"Inconclusive: {doubted} may have got worse by more than {tolerance}. To settle "
                "it, add photos, and give gold to questions that have none (`answerable` where "
                "any reply but a refusal will do)."
            )
        return f"No regression: no guarded rate is shown to be worse by more than {tolerance}."


def _flat(change: Estimate) -> dict[str, Any]:
    return {"change": change.value, "low": change.low, "high": change.high, "n": change.n}


def _points(change: Estimate) -> str:
    value, low, high = (f"{100 * (number or 0):+.1f}" for number in change[:3])
    return f"{value} [{low}, {high}]"


def _plain(text: str, most: int = 120) -> str:
    return line if len(line := one_line(text)) <= most else f"{line[: most - 1]}…"
