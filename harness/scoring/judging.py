"""Puts cases to a judge, and never the same one twice."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec
from tqdm import tqdm

from harness.errors import InputError
from harness.plugin import Case, Item, Scorer
from harness.plugin.code import digest
from harness.scoring.deciding import one_each
from harness.scoring.outcomes import FAILED, OUTCOMES, UNJUDGED
from harness.scoring.stored import JudgeLog

BATCH = 64

log = logging.getLogger(__name__)


def fingerprint(item: Item, *more: object) -> str:
    """A digest of all that a verdict may depend on."""
    facts = (item.question, item.choices, item.answers, item.answerable, dict(item.groups), more)
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:16]


def ask(judge: Scorer, cases: Sequence[Case], folder: Path) -> list[str | None]:
    """An outcome for each case, from the folder's log where this judge has given one."""
    stored = JudgeLog(folder, judge.name, digest((judge, repr(sorted(judge.settings.items())))))
    keys = [fingerprint(c.item, c.task, c.item.id, c.reply, c.truncated) for c in cases]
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
    if missed := sum(key not in stored.outcomes for key, _ in new):
        log.warning("The judge failed on %d replies. Run the command again to retry them.", missed)
    return [stored.outcomes.get(key, UNJUDGED) for key in keys]
