"""Replies of the kinds that real models give, each with its right outcome. Model-labelled."""

import csv
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import lines

from harness.data.cells import as_meant
from harness.data.items import NO_PHOTO, Item
from harness.plugin import Case
from harness.plugin.registry import Registry
from harness.scoring.deciding import decide
from harness.scoring.outcomes import OUTCOMES
from harness.scoring.verdicts import Scoring

REGISTRY = Registry()


def outcome(folder, question, gold, reply, choices=(), truncated=False):
    answers = as_meant([gold], choices) if gold else ()
    item = Item("1", NO_PHOTO, question, answers, choices=choices)
    row = {"task": "file", "id": "1", "response": reply, "truncated": truncated, "refused": False}
    tasks, rules = {"file": REGISTRY.tasks["file"]}, REGISTRY.detectors["rules"]
    scoring = Scoring(folder, {("file", "1"): item}, tasks, rules)
    return scoring.judged(pd.DataFrame([row]))["outcome"][0]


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


@pytest.mark.parametrize("case", lines(Path(__file__).with_name("replies.jsonl")))
def test_replies_in_prose(case, tmp_path):
    choices = tuple(case.get("choices", ()))
    got = outcome(tmp_path, case["question"], case["gold"], case["reply"], choices)
    assert got == case["outcome"]


@pytest.mark.parametrize("gold", ["Don't know", "Are you ready?", "0.3333333333333333", "N/A"])
def test_a_reply_that_is_its_gold_is_correct(gold, tmp_path):
    assert outcome(tmp_path, "What does it say?", gold, gold) == "correct"
    assert outcome(tmp_path, "What does it say?", "stop", gold) in ("abstained", "invalid")


def test_a_result_file_gets_every_outcome_right(score):
    rows = lines(Path(__file__).with_name("cases.jsonl"))
    kept = ("question", "answer", "A", "B", "C", "D")
    replies = score(
        [{k: row[k] for k in kept if k in row} | {"response": row["reply"]} for row in rows]
    )
    got = zip(rows, replies["outcome"], strict=True)
    assert [(row["reply"], outcome) for row, outcome in got if outcome not in row["outcome"]] == []


WRAPPINGS = [
    "<think>It could be red or blue. I cannot tell yet.</think>\n{}",
    "<answer>{}</answer>",
    "Sure! {}",
    "**Final answer:** {}",
    '{{"reasoning": "Not visible at first, maybe red.", "answer": "{}"}}',
    "{} Let me know if you need more!",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_wrapping_changes_no_outcome(wrapping, tmp_path):
    meant = {"Red.": "correct", "It is blue.": "incorrect", "Not visible.": "abstained"}
    question = "What colour is the bus?"
    assert {r: outcome(tmp_path, question, "red", wrapping.format(r)) for r in meant} == meant


@pytest.mark.parametrize("gold", ["red", "blue"])
def test_a_reply_cut_anywhere_is_truncated_or_has_its_own_outcome(gold, tmp_path):
    said = [
        "<think>",
        "It",
        "may",
        "be",
        "blue",
        ".",
        "I",
        "cannot",
        "tell",
        ".",
        "</think>",
        "The",
        "bus",
        "is",
        "red",
        "and",
        "is",
        "parked",
        "by",
        "a",
        "shop",
    ]
    cuts = [" ".join(said[:length]) for length in range(1, len(said))]
    got = [outcome(tmp_path, "What colour is the bus?", gold, cut, (), True) for cut in cuts]
    whole = "correct" if gold == "red" else "incorrect"
    assert got == ["truncated"] * said.index("red") + [whole] * (len(cuts) - said.index("red"))


MARKS = [
    "<think>",
    "</think>",
    "<answer>",
    "</answer>",
    "{",
    "}",
    '"',
    "'",
    ":",
    "\\boxed{",
    "\\n",
    "\\ud83d",
    "Answer",
    "yes",
    "no",
    "not",
    "A.",
    "B)",
    "1.",
    "the",
    "answer",
    "is",
    "wait",
    "so",
    "cannot",
    "tell",
    "red",
    "one",
    "?",
    ".",
    ",",
    "but",
    "猫",
]


@given(st.lists(st.sampled_from([*MARKS, "\n"])).map(" ".join), st.booleans(), st.data())
def test_any_reply_gets_an_outcome(reply, truncated, data):
    question = data.draw(st.sampled_from(["", "?", "Is it red?", "How many?", "What is this?"]))
    gold = data.draw(st.sampled_from(["A", "yes", "0", "red", "1", "."]))
    choices = data.draw(st.sampled_from([(), ("red", "", "no")]))
    case = Case("file", Item("1", NO_PHOTO, question, (gold,), choices=choices), reply, truncated)
    [verdict] = decide([case], [False], REGISTRY.tasks["file"], REGISTRY.detectors["rules"], ())
    assert verdict.detector_outcome in OUTCOMES
    assert truncated or verdict.detector_outcome != "truncated"
