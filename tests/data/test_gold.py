import pytest

from harness.data.gold import as_meant


@pytest.mark.parametrize(
    ("typed", "question", "meant"),
    [
        ("TRUE", "Is it a dog?", ["yes"]),
        ("n", "The dog is asleep.", ["no"]),
        ("0", "Is it a dog?", ["no"]),
        ("0", "Count the dogs.", ["0"]),
        ("1", "Can you tell me how many dogs there are?", ["1"]),
        ("Y", "Which letter is it?", ["Y"]),
        ("sofa | couch|", "What is it?", ["sofa", "couch"]),
        (r"ls \| wc", "What is typed?", ["ls | wc"]),
        ("[sofa, couch]", "What is it?", ["sofa", "couch"]),
        ("[0, 1)", "Which interval?", ["[0, 1)"]),
    ],
)
def test_gold_as_people_type_it(typed, question, meant):
    assert list(as_meant([typed], question, ())) == meant


@pytest.mark.parametrize("typed", ["B", "b", "(B)", "B. No", "Option B", "no.", "FALSE"])
def test_a_choice_becomes_its_letter(typed):
    assert as_meant([typed], "Is it?", ("Yes", "No")) == ("B",)
