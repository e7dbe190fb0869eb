"""Puts cases to a judge, and never the same one twice."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from harness.code_digest import code_digest
from harness.data.items import Item
from harness.data.tasks import Case
from harness.errors import HarnessError, InputError
from harness.scoring.deciding import one_each
from harness.scoring.outcomes import FAILED, OUTCOMES
from harness.scoring.scorers import Scorer
from harness.store.files import damage
from harness.store.verdicts import VERDICTS, JudgeLog, read_judge_log

BATCH = 64


def fingerprint(item: Item, *more: object) -> str:
    """A digest of all that a verdict may depend on."""
    more += tuple(message.text for message in item.messages)
    facts = (item.question, item.choices, item.answers, item.answerable, dict(item.groups), more)
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:16]


def ask(judge: Scorer, cases: Sequence[Case], folder: Path) -> list[str | None]:
    """An outcome for each case, from the folder's log where this judge has given one."""
    if isinstance(judge, _Logged):
        return list(judge.judge(cases))
    stored = JudgeLog(
        folder, judge.name, code_digest((judge, repr(sorted(judge.settings.items()))))
    )
    keys = _keys(cases)
    distinct = dict(zip(keys, cases, strict=True))
    new = [(key, case) for key, case in distinct.items() if key not in stored.outcomes]
    with tqdm(total=len(new), desc="Judging", unit="reply", disable=None, delay=1) as bar:
        for start in range(0, len(new), BATCH):
            names, batch = zip(*new[start : start + BATCH], strict=True)
            outcomes = one_each(judge.judge(batch), batch, f"The judge {judge.name}")
            for strange in (outcome for outcome in outcomes if outcome not in (*OUTCOMES, None)):
                raise InputError(
                    f"The judge {judge.name} gave {strange!r}, and not None or one of: "
                    f"{', '.join(OUTCOMES)}."
                )
            stored.add(pair for pair in zip(names, outcomes, strict=True) if pair[1] != FAILED)
            bar.update(len(batch))
            if set(outcomes) <= {FAILED, None} and FAILED in outcomes:  # An outage: stop asking.
                break
    if missed := sum(key not in stored.outcomes for key, _ in new):
        raise HarnessError(
            f"The judge {judge.name} has given no verdict on {missed:,} of {len(distinct):,} "
            "replies, so no results were written. Run the same command again to go on."
        )
    return [stored.outcomes[key] for key in keys]


class _Logged(Scorer):
    """It answers from the log, and so adds nothing to it."""


def logged(settings: Mapping[str, Any], folder: Path) -> Scorer:
    """Stands in for the judge of a run with these settings, by what it last said of each case."""
    name = judge_name(settings["judge"], settings["judge_args"])

    def recall(cases: Sequence[Case]) -> list[str | None]:
        said = {line.case: line.outcome for line in read_judge_log(folder) if line.judge == name}
        if not said.keys() >= set(keys := _keys(cases)):
            raise damage(folder / VERDICTS)
        return [said[key] for key in keys]

    return _Logged(name, "", recall)


def judge_name(name: str, args: Mapping[str, Any]) -> str:
    checkpoint = args.get("model") or args.get("pretrained")
    return f"{name} ({checkpoint})" if isinstance(checkpoint, str) else name


def _keys(cases: Sequence[Case]) -> list[str]:
    return [fingerprint(c.item, c.task, c.item.id, c.reply, c.truncated) for c in cases]
