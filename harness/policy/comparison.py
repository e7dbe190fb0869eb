"""What `compare` gives back, and how it prints."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tabulate import tabulate

from harness.analysis.rows import Estimate
from harness.policy.regression import Allowance

ALL = "all"
REPLIES_SHOWN = 10


@dataclass(frozen=True)
class Change:
    task: str
    condition: str
    group: str
    metric: str
    before: float
    after: float
    change: Estimate
    regressed: bool = False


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
    allowance: Allowance
    changes: Sequence[Change]
    replies: Sequence[ChangedReply]

    @property
    def regressed(self) -> bool:
        return any(change.regressed for change in self.changes)

    def as_json(self) -> dict[str, Any]:
        return {
            "regressed": self.regressed,
            **asdict(self.allowance),
            "changes": [asdict(change) | _flat(change.change) for change in self.changes],
            "replies": [asdict(reply) for reply in self.replies],
        }

    def __str__(self) -> str:
        return "\n\n".join([self._table(), self._examples(), self._verdict()])

    def _table(self) -> str:
        headers = [
            "task",
            "prompt",
            "group",
            "metric",
            "before",
            "after",
            "change, points",
            "n",
            "",
        ]
        rows = [
            [
                *map(_plain, (c.task, c.condition, c.group, c.metric)),
                f"{c.before:.1%}",
                f"{c.after:.1%}",
                _points(c.change),
                f"{c.change.n:,}",
                "REGRESSED" if c.regressed else "",
            ]
            for c in self.changes
        ]
        return tabulate(rows, headers, disable_numparse=True)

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
        allowed = 100 * (self.allowance.tolerance + self.allowance.noise)
        fell = f"fell by more than the tolerance ({allowed:.1f} points) and chance explain"
        if not self.regressed:
            return f"No regression: neither right answers nor warranted abstentions {fell}."
        fallen = (f"{c.metric} on {c.task} ({c.condition})" for c in self.changes if c.regressed)
        return f"Regression: {' and '.join(map(_plain, fallen))} {fell}."


def _flat(change: Estimate) -> dict[str, Any]:
    return {"change": change.value, "low": change.low, "high": change.high, "n": change.n}


def _points(change: Estimate) -> str:
    value, low, high = (f"{100 * (number or 0):+.1f}" for number in change[:3])
    return f"{value} [{low}, {high}]"


def _plain(text: str) -> str:
    """One short line, with nothing that a terminal would obey."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable if len(printable) <= 120 else f"{printable[:119]}…"
