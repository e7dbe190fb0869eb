"""Replies of the kinds that real models give, each with its right outcome. Model-labelled."""

import csv
from pathlib import Path

import pandas as pd
import pytest

from harness.data.gold import as_meant
from harness.data.items import NO_PHOTO, Item
from harness.plugin.registry import Registry
from harness.scoring.verdicts import Scoring

REGISTRY = Registry()


def outcome(folder, question, gold, reply, choices=(), truncated=False):
    answers = as_meant([gold], question, choices) if gold else ()
    item = Item("1", NO_PHOTO, question, answers, choices=choices)
    row = {"task": "file", "id": "1", "response": reply, "truncated": truncated, "refused": False}
    scoring = Scoring(REGISTRY.detectors["rules"], {"file": REGISTRY.tasks["file"]}, beside=())
    return scoring.judged({("file", "1"): item}, pd.DataFrame([row]), folder)["outcome"][0]


def cases():
    for path in sorted(Path(__file__).parent.glob("*.tsv")):
        lines = path.read_text(encoding="utf-8").splitlines()
        for number, row in enumerate(
            csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE), 2
        ):
            yield pytest.param(row, id=f"{path.name}:{number}")


@pytest.mark.parametrize("case", list(cases()))
def test_outcome(case, tmp_path):
    question, choices = case["question"], ()
    if case["kind"] == "choices":
        question, listed = question.split("? ")
        choices = tuple(listed.split("; "))
    reply = case["reply"].replace("\\n", "\n")
    got = outcome(tmp_path, question, case["gold"], reply, choices, case["kind"] == "cut off")
    assert got == case["outcome"], reply
