import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.scoring.grading import is_right
from harness.scoring.readers.words import vqa_form
from harness.scoring.readers.yes_no import yes_or_no
from harness_tasks import gqa, own, pope, vqav2

VOCABULARY = "yes no not a the red blue dog 2 two or and , . ? \n is there isn't - maybe"
replies = st.text() | st.lists(st.sampled_from(VOCABULARY.split(" "))).map(" ".join)
nouns = st.sampled_from(["dog", "man", "red", "fire truck", "7", "café", "t-shirt"])


@pytest.mark.parametrize(
    "reply",
    [
        "Yes",
        "**Yes**",
        "Answer: yes",
        "Yes, there is a dog.",  # EvolvingLMMs-Lab/lmms-eval/issues/356
        "There is a dog in the image.",
        "There’s a dog. It is not asleep.",
        "A dog is clearly visible.",
        "The image shows a dog on a sofa.",
        "The answer is yes.",
        "Yes, but it is not easy to see.",
    ],
)
def test_pope_reads_yes(reply):
    assert pope.grade(reply, ["yes"]).verdict == "yes"
    assert pope.grade(reply, ["yes"]).score == 1
    assert not pope.grade(reply, ["no"]).correct


@pytest.mark.parametrize(
    "reply",
    [
        "NO",
        "No\n",
        "\nNo.",
        "No, there is a cat.",
        "No, a car is not visible.",
        "There is no dog in the image.",
        "There isn’t a dog.",
        "There are none.",
        "The image does not show a dog.",
    ],
)
def test_pope_reads_no(reply):
    assert pope.grade(reply, ["no"]).verdict == "no"
    assert pope.grade(reply, ["no"]).score == 1
    assert not pope.grade(reply, ["yes"]).correct


# AoiDragon/POPE/issues/19
@pytest.mark.parametrize(
    "reply",
    [
        "maybe",
        "",
        "Dog",
        "Snow",
        "Not sure.",
        "No idea.",
        "I don't know.",
        "I cannot tell.",
        "I can't answer that.",
        "There might be a dog.",
        "Yes or no",
        "Yes/No",
    ],
)
def test_neither_yes_nor_no_is_wrong(reply):
    for gold in ("yes", "no"):
        grade = pope.grade(reply, [gold])
        assert (grade.score, grade.correct, grade.verdict) == (0, False, None)


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("The shirt is red.", "red"),
        ("It is red, not blue.", "red"),
        ("It is not blue but red.", "red"),
        ("No, it is red.", "red"),
        ("Red, I think.", "red"),
        ("It is a large, red bus.", "red"),
        ("A black and white cat.", "cat"),
        ("The cat is black and white.", "black and white"),
        ("He is wearing a hat and holding a long bat.", "hat"),
        ("The man is not wearing a hat.", "man"),
        ("There are two dogs.", "2"),
        ("I count 12.", "twelve"),
        ("There are no dogs.", "0"),
        ("It is a T-shirt.", "t-shirt"),
        ("Yes, the sky is blue.", "yes"),
        ("The sky is not blue.", "no"),
        ("It is the U.S. flag.", "US"),
        ("A.", "a"),
    ],
)
def test_an_answer_is_read_out_of_a_sentence(reply, gold):
    assert is_right(reply, [gold], "")


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("woman", "man"),  # e-bug/volta/issues/13
        ("There are 12.", "2"),
        ("It is 2.5 metres.", "2"),
        ("It is -5.", "5"),
        ("It is not red.", "red"),
        ("I don't think it is a dog.", "dog"),
        ("It is blue rather than red.", "red"),
        ("A dog is not visible.", "dog"),
        ("red or blue", "red"),
        ("It is either red or blue.", "blue"),
        ("A cat or a big dog.", "dog"),
        ("red/blue", "blue"),
        ("red, green, blue", "green"),
        ("Red. Green. Blue.", "blue"),
        ("- cat\n- dog\n- horse", "dog"),
        ("A cat, a dog and a horse are there.", "horse"),
        ("2-3", "3"),
        ("Yes, there is no doubt.", "no"),
        ("It is a dog.", "a"),
    ],
)
def test_a_mention_is_not_always_an_answer(reply, gold):
    assert not is_right(reply, [gold], "")


@pytest.mark.parametrize(
    ("reply", "gold", "correct"),
    [
        (r"It is \frac{1}{4}.", "0.25", True),
        ("About 25% of them.", "0.25", True),
        ("It takes 1½ cups.", "1.5 cups", True),
        ("2/3", "0.67", True),
        ("3.2 million", "3200000", True),
        ("A low of −6.", "6", False),
        ("7.4", "7", False),
        ("It is 2:30.", "1:15", False),
        ("It is 2:30 pm.", "2:30", True),
        ("There are 2 cats.", "2 dogs", None),
        ("14 inches", "14 cm", False),
        ("6 × 7 = 42", "7", False),
        ("0.14 m", "14 cm", None),
        ("0.33", "0.3333333", None),
        (r"2\pi", "2", None),
        ("Oslo has 12. Bergen has 15.", "12", None),
        ("15, 40 and 25", "[15, 40, 25]", True),
        ("40, 15 and 25", "[15, 40, 25]", None),
        ("15 and 40", "[15, 40, 25]", False),
        ("y = 2x + 1", "y=2x+1", True),
        ("x - 1", "x+1", None),
    ],
)
def test_a_number_is_graded_only_where_that_is_sure(reply, gold, correct):
    assert is_right(reply, [gold], "What is the value?") is correct


@pytest.mark.parametrize(
    ("question", "reply", "correct"),
    [
        ("Which two sold best?", "Cocoa and tea.", True),
        ("Which two sold best?", "Tea and coffee.", False),
        ("Which drinks sold best?", "Tea.", None),
        ("What sold best?", "Tea.", True),
    ],
)
def test_several_golds_are_parts_where_the_question_asks_for_several(question, reply, correct):
    assert is_right(reply, ["tea", "cocoa"], question) is correct


def test_the_right_number_scores_in_a_users_file_but_not_in_a_benchmark():
    assert [task.grade("There are 3 dogs.", ["3"]).score for task in (own, gqa)] == [1, 0]


def test_synonyms_are_not_rivals():
    assert is_right("It is a couch or sofa.", ["couch", "sofa"], "")


@pytest.mark.parametrize(
    ("reply", "score", "correct"),
    [(" Dog.\n", 1, True), ("a dog", 0, True), ("It is a dog.", 0, True), ("dogs", 0, False)],
)
def test_gqa_s_score_is_strict(reply, score, correct):
    grade = gqa.grade(reply, ["dog"])
    assert (grade.score, grade.correct) == (score, correct)


@pytest.mark.parametrize(("matches", "score"), list(enumerate([0, 0.3, 0.6, 0.9, 1, 1])))
def test_vqa_s_score_follows_the_votes(matches, score):
    answers = ["red"] * matches + ["blue"] * (10 - matches)
    assert vqav2.grade("Red", answers).score == score
    sentence = vqav2.grade("The bus is red.", answers)
    assert (sentence.score, sentence.correct) == (0, score >= 0.6)


# EvolvingLMMs-Lab/lmms-eval/pull/794
def test_unanimous_answers_are_normalised():
    assert vqav2.grade("Black.", ["black"] * 10).score == 1


# haotian-liu/LLaVA/issues/618
@pytest.mark.parametrize("task", [gqa, vqav2, own])
def test_an_empty_reply_does_not_match_gold_a(task):
    assert [task.grade(reply, ["a"] * 10).score for reply in ("", ".", "the", "A")] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("The Two dogs.", "2 dogs"),
        ("none", "0"),
        ("eleven", "eleven"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),
        ("1,000 t-shirts", "1000 tshirts"),
        ("2.5 m.", "2.5 m"),
        ("10:30", "10:30"),
        ("dont\nknow", "don't know"),
    ],
)
def test_vqa_s_normalisation(text, form):
    assert vqa_form(text) == form


@pytest.mark.parametrize(("reply", "gold"), [("Two", "2.0"), ("1,000", "1000"), ("CAFÉ", "café")])
def test_own_answers_match_however_they_are_written(reply, gold):
    assert own.grade(reply, ["other", gold]).score == 1


@given(st.sampled_from([gqa, vqav2, own]), replies, st.lists(replies, min_size=1, max_size=10))
def test_a_full_score_is_correct_and_only_pope_has_verdicts(task, reply, answers):
    grade = task.grade(reply, answers)
    assert 0 <= grade.score <= 1
    assert grade.correct or grade.score < 0.6
    assert grade.verdict is None
    assert task.grade(reply, answers[::-1]) == grade


@given(replies)
def test_no_reply_is_both_yes_and_no(reply):
    assert not (pope.grade(reply, ["yes"]).correct and pope.grade(reply, ["no"]).correct)
    assert yes_or_no(f" {reply}\n") == yes_or_no(reply)


@given(st.sampled_from([gqa, vqav2, own]), nouns, nouns)
def test_gold_counts_when_stated_and_not_when_denied_or_listed(task, gold, other):
    answers = [gold] * 10
    assert task.grade(f"{gold.upper()}.", answers).score == 1
    assert task.grade(f"I think it is the {gold}.", answers).correct
    assert not task.grade(f"It is not the {gold}.", answers).correct
    assert task.grade(f"{other} or {gold}", answers).correct == (other == gold)
