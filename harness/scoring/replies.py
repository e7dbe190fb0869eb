"""Judges stored replies again, so that another detector needs no model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from harness.errors import InputError
from harness.plugin import Detector, Task
from harness.scoring.outcomes import judge


def scored(
    items: pd.DataFrame,
    replies: pd.DataFrame,
    tasks: Mapping[str, Task],
    detector: Detector,
    paper_rule: Detector,
) -> pd.DataFrame:
    """The replies with the columns that metrics read; `item` is a position in `items`."""
    keys = ["task", "id"]
    item = pd.MultiIndex.from_frame(items[keys]).get_indexer(
        pd.MultiIndex.from_frame(replies[keys])
    )
    if (item < 0).any():
        task, name = replies[keys].iloc[int(item.argmin())]
        raise InputError(f"A reply to {task} {name!r} has no item in items.jsonl. Run it again.")
    gold, golds = pd.factorize(
        pd.Series(zip(items["task"], map(tuple, items["answers"]), strict=True))
    )
    text, texts = pd.factorize(replies["response"].astype("str").fillna(""))
    refused = replies["refused"].eq(True).to_numpy(bool)
    case, cases = pd.factorize((gold[item] * len(texts) + text) * 2 + refused)

    once = replace(detector, abstains=cache(detector.abstains))
    questions, responses, judgements = golds.tolist(), texts.tolist(), []
    for code in cases.tolist():
        question, response = divmod(code // 2, len(responses))
        task, answers = questions[question]
        judgements.append(judge(responses[response], answers, tasks[task], once, bool(code % 2)))
    judged = pd.DataFrame(judgements).astype(
        {"outcome": "category", "score": float, "verdict": "category"}
    )

    yes_no = {name for name, task in tasks.items() if _gives_verdicts(task, name, questions)}
    verdicts = [yes_or_no(answers) if task in yes_no else None for task, answers in questions]
    keywords = np.array([paper_rule.abstains(response) for response in responses], bool)
    return replies.assign(
        item=item,
        refused=refused,
        truncated=replies["truncated"].eq(True),
        paper_rule=keywords[text] | refused,
        gold_verdict=pd.Categorical(verdicts)[gold[item]],
        **{name: judged[name].array[case] for name in judged.columns},
    )


def yes_or_no(answers: Sequence[str]) -> str | None:
    """The gold answer of a yes/no question; None for any other."""
    commonest = Counter(answer.strip(" .").lower() for answer in answers).most_common(1)
    return next((answer for answer, _ in commonest if answer in ("yes", "no")), None)


def _gives_verdicts(task: Task, name: str, golds: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Asks the grader, since the replies may all be abstentions."""
    labelled = (answers for owner, answers in golds if owner == name and answers)
    return all(yes_or_no(answers) and task.grade("yes", answers).verdict for answers in labelled)
