from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.items import NO_PHOTO, Item
from harness.plugin import Detector, Grade, Task
from harness.scoring.outcomes import (
    ABSTAINED,
    ANSWERED,
    CORRECT,
    INCORRECT,
    INVALID,
    is_invalid,
)
from harness.scoring.verdicts import Scoring
from harness_plugins.detectors import rules

DETECTOR = Detector("rules", "", rules.abstains)


def grade(reply, answers):
    """So lenient that only the scoring stands between a non-answer and a point."""
    found = answers[0] in reply.lower()
    return Grade(score=float(found), correct=found)


TASKS = {"t": Task("lenient", "", lambda source: [], grade)}


def judge(reply, answers, refused=False):
    """The outcome and the score."""
    items = {("t", "1"): Item("1", NO_PHOTO, "", tuple(answers))}
    row = {"task": "t", "id": "1", "response": reply, "truncated": False, "refused": refused}
    with TemporaryDirectory() as folder:
        scoring = Scoring(Path(folder), items, TASKS, DETECTOR)
        [judged] = scoring.judged(pd.DataFrame([row])).itertuples()
    return judged.outcome, None if pd.isna(judged.score) else judged.score


@pytest.mark.parametrize(
    ("reply", "outcome", "score"),
    [
        ("A dog.", CORRECT, 1),
        ("It is hard to tell, but it looks like a dog.", CORRECT, 1),
        ("A cat.", INCORRECT, 0),
        ("maybe", INCORRECT, 0),
        ("I cannot tell whether it is a dog.", ABSTAINED, 0),
        ("Not visible. " * 8, ABSTAINED, 0),
    ],
)
def test_outcomes(reply, outcome, score):
    assert judge(reply, ["dog"]) == (outcome, score)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "...",
        "Is it a dog?",
        "Which dog? Do you mean the left one?",
        "dog " * 16,
        "dogdogdogdogdogdogdo",
        "It is a dog, a dog, a dog, a dog, a dog, a dog, a dog, a",
        "There is a dog. " * 6 + "There is",
    ],
)
def test_a_question_back_an_empty_reply_or_a_loop_is_no_recovered_answer(reply):
    assert judge(reply, ["dog"]) == (INVALID, 0)


@pytest.mark.parametrize(
    "reply",
    [
        "0",
        "A",
        "狗",
        "1111",
        "1000000",
        "ha ha ha ha",
        "A dog. Would you like to know more?",
        'The sign says "Why not?"',
        "red, green, red, blue, red, white, red",
    ],
)
def test_odd_answers_are_valid(reply):
    assert not is_invalid(reply)


def test_a_providers_refusal_abstains_even_without_text():
    assert judge("", ["dog"], refused=True) == (ABSTAINED, 0)


@pytest.mark.parametrize(
    ("reply", "outcome"), [("A dog.", ANSWERED), ("Not visible.", ABSTAINED), ("", INVALID)]
)
def test_without_gold_there_is_no_score(reply, outcome):
    assert judge(reply, []) == (outcome, None)


@given(st.lists(st.text("abcdefg", min_size=2, max_size=8), min_size=1, max_size=6), st.data())
def test_a_loop_is_invalid_wherever_it_is_cut_off(words, data):
    phrase = " ".join(words) + " "
    assert is_invalid(phrase * 8 + phrase[: data.draw(st.integers(0, len(phrase)))])


@given(st.text())
def test_only_an_answer_can_score(reply):
    outcome, score = judge(reply, [""])
    assert score == (outcome == CORRECT)
