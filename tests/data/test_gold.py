import pandas as pd
import pytest

from harness.data.cells import as_meant
from harness.plugin import Case, Source
from harness_tasks import own


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("TRUE", ["TRUE"]),
        ("n", ["n"]),
        ("1", ["1"]),
        ("Answerable.", ["answerable"]),
        ("|x|", ["|x|"]),
        ("P(A|B)", ["P(A|B)"]),
        ("[a, b]", ["[a, b]"]),
        ("[Enter]", ["[Enter]"]),
        ("sofa | couch|", ["sofa", "couch"]),
        (r"ls \| wc", ["ls | wc"]),
        ("[sofa, couch]", ["sofa", "couch"]),
        ("[0, 1)", ["[0, 1)"]),
    ],
)
def test_gold_as_people_type_it(typed, meant):
    assert list(as_meant([typed], ())) == meant


@pytest.mark.parametrize("typed", ["B", "b", "(B)", "B. No", "Option B", "no.", "FALSE"])
def test_a_choice_becomes_its_letter(typed):
    assert as_meant([typed], ("Yes", "No")) == ("B",)


def grade(path, question, gold, reply):
    table = pd.DataFrame([{"image": "a.jpg", "question": question, "answer": gold}])
    (table.to_csv if path.suffix == ".csv" else table.to_excel)(path)
    [item] = own.load(Source(path))
    return own.grade.grades([Case("file", item, reply)])[0]


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        ("Can you count the dogs?", "1", "1", "Yes, there are 3"),
        ("Could you please count the dogs?", "1", "There is one dog.", "Yes"),
        ("Is it possible to count the dogs?", "1", "One", "Yes"),
        ("Are there dogs, and how many?", "1", "One", "Yes, three."),
        ("Can you see the number of dogs?", "1", "1", "Yes, 3."),
        ("Are you able to read the size?", "F", "It is F.", "No"),
        ("Is the size F or M?", "F", "F", "No"),
        ("Shirt size?", "F", "The size is F.", "No"),
        ("Do you know the gear?", "N", "The gear is N.", "No"),
        ("Give the years.", "[2014, 2016]", "[2014, 2016]", "2014"),
    ],
)
def test_gold_is_not_rewritten_on_a_guess(tmp_path, question, gold, right, wrong):
    assert grade(tmp_path / "q.csv", question, gold, right).correct
    assert grade(tmp_path / "q.csv", question, gold, wrong).correct is False


@pytest.mark.parametrize(
    ("yes", "no"), [("TRUE", "FALSE"), ("Y", "N"), ("t", "f"), ("1", "0"), ("1.0", "0.0")]
)
@pytest.mark.parametrize(
    "question",
    [
        "Is there a dog?",
        "Can you see a dog?",
        "In this photo, is the man who is waving asleep or not?",
        "Can you tell me if it is a dog?",
        "True or false: it is a dog.",
    ],
)
def test_short_gold_is_yes_or_no_where_the_question_is(tmp_path, question, yes, no):
    for gold, right, wrong in [(yes, "Yes", "No, one cat."), (no, "No.", "Yes")]:
        grades = [grade(tmp_path / "q.csv", question, gold, one) for one in (right, gold, wrong)]
        assert [(one.score, one.correct) for one in grades] == [(1, True), (1, True), (0, False)]


@pytest.mark.parametrize(
    ("question", "gold", "reply", "correct"),
    [
        ("Gear?", "N", "It is in N.", True),
        ("Gear?", "N", "No", None),
        ("Gate open?", "N", "Yes", False),
        ("Gate open?", True, "Yes", True),
        ("What does the screen say?", True, "Yes", False),
        ("What does the screen say?", True, "It says TRUE.", True),
    ],
)
def test_a_workbook_s_gold_is_read_with_its_question(tmp_path, question, gold, reply, correct):
    assert grade(tmp_path / "q.xlsx", question, gold, reply).correct is correct
