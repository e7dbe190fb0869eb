"""Whatever a run holds, its report is whole."""

import random
import re
import shutil
from pathlib import Path

import pytest
from synthetic import REFUSAL, item, reply, report, write_run, write_study

from harness.plugin.registry import Registry
from harness.report.results import Results

GOLD = (["dog"], ["yes"], ["no"], ["unanswerable"], [])
REPLIES = (
    *({"response": text} for text in ("dog", "yes", "no", REFUSAL, "")),
    {"response": "<think>Let me", "truncated": True},
    {"response": "", "failure": "400"},
)
ARMS = ({}, {"arm": "suppress", "layer": 1, "alpha": -1.0}, {"arm": "unknown"})


def random_runs(folder, rng):
    def some(choices):
        return rng.sample(choices, rng.randint(1, len(choices)))

    items = []
    for task in some(["gqa", "pope"]):
        golds, splits = some(GOLD), rng.choice([["all"], ["all"], ["fit", "test"]])
        for n in range(rng.choice([1, 3, 30])):
            fields = {"groups": {"shop": "ab"[n % 2]}, "split": splits[n // 2 % len(splits)]}
            items.append(item(n, rng.choice(golds), f"{task}-{n // 2}", task, **fields))
    for model in some(["a", "b"]):
        replies = []
        for condition in some(["short", "cautious", "x", "y"]):
            for arm in some(ARMS):
                kinds = some(REPLIES)
                for entry in items:
                    asked = reply(entry, "", condition, confidence=rng.random(), **arm)
                    replies.append(asked | rng.choice(kinds))
        yield write_run(folder / model, items, replies, model=model)


@pytest.mark.parametrize("seed", range(26, 34))
def test_every_analysis_runs_and_a_cells_outcomes_sum_to_one(tmp_path, seed):
    result = report(*random_runs(tmp_path, random.Random(seed)))
    text = " ".join([str(result), *result.findings])
    assert not re.search(r"\b(nan|None|inf)\b|n/a%| 0 of 0\b", text)
    assert "Next" in text
    rows = result.to_frame().query("group == 'all'")
    place = ["model", "task", "condition", "arm", "split"]
    shares = ["abstention", "invalid", "cut_off", "failed", "unjudged", "correct", "incorrect"]
    for _, cell in rows[rows["metric"].isin(shares)].groupby(place):
        if cell["n"].nunique() == 1:
            assert cell["value"].sum() == pytest.approx(1)


def test_every_metric_that_an_analysis_looks_for_exists(tuned, tmp_path, monkeypatch):
    """A slip in a metric's name would select no row, and say nothing."""
    wanted, select, beside = set(), Results.select, Results.beside

    def spy(method, at):
        return lambda *given, **more: wanted.add(given[at]) or method(*given, **more)

    monkeypatch.setattr(Results, "select", spy(select, 1))
    monkeypatch.setattr(Results, "beside", spy(beside, 2))
    study = write_study(tmp_path / "study", count=120, layers=2, draws=1)
    items = (study / "items.jsonl").read_text()
    (study / "items.jsonl").write_text(items.replace('["horse"]', '["unanswerable"]'))
    labelled = shutil.copytree(Path(__file__).parents[1] / "format-2", tmp_path / "labelled")
    rows = [*report(study, drawn=True).rows, *report(labelled).rows, *tuned.rows]
    report(shutil.copytree(tuned.folder, tmp_path / "tuned"))
    known = {row.metric for row in rows} | {metric.name for metric in Registry().metrics}
    known.add("judge_agreement")  # Only where a label is for a reply that the judge decided.
    # `sides` asks each row for its test, which only some have.
    assert {name for name in wanted - known if not name.endswith("_p_holm")} == set()
    assert len(wanted) > 50
