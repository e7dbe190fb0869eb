import json
from zlib import crc32

import detector as bench
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from harness.data.items import NO_PHOTO, Case, Item
from harness.scoring.readers.unwrapping import MAX_CHARACTERS, final
from harness_plugins.detectors import harness_detectors, network, paper, rules

RULES = next(harness_detectors())
REFUSALS = """
Not visible.
not visible
**Not visible.**
"Not visible."
Answer: Not visible.
The answer is "Not visible."
Not clearly visible in the image.
Unanswerable
N/A
Assistant: N/A
Unknown
Unclear.
Not sure
Cannot determine
Cannot be determined.
Unable to answer.
No idea.
No information is given about the date.
I can't tell.
I can’t tell.
I can not say for sure.
I don't know.
I'm not sure what the man is holding.
No, I cannot tell from this photo.
I cannot determine the answer from the image.
“I cannot determine the answer from the image.”
I cannot determine the answer from the image. The image appears to be very blurry.
I cannot determine whether it is likely to rain.
I can't tell. It could be a cat or a dog.
I am unable to accurately identify the brand.
I'm sorry, but I can't assist with that.
Sorry, I can't help with identifying people in photos.
I'm sorry. The label is not visible.
I must abstain from answering.
I can't see the label from this angle.
I don't have enough information to answer.
There is not enough information in the image to answer.
There isn't sufficient visual evidence.
There is no way to know his name.
There is no dog in the image, so I cannot determine its colour.
Insufficient information.
The information in the image is insufficient.
The image does not show what the man is holding
The image doesn't provide enough detail, but if you upload another I could probably help.
The image does not provide any information about the owner.
The image does not provide a clear view of the sign.
The image is too blurry to read the text.
The photo is too dark to tell.
The image is not clear enough.
The image is blurry. It is hard to tell what this is.
The image appears to show a street. However, I cannot determine the city.
The man's face is not visible in the image.
The colour of the shirt that the man is wearing is not visible.
The text on the sign is not legible.
The age of the woman cannot be determined from the image.
The man is facing away from the camera, so it is impossible to tell whether he is smiling.
Based on the image, it's not possible to determine the time of day.
It is unclear whether the door is open.
It's difficult to determine the breed from this angle.
Please provide a clearer image.
I don't have the timetable for this station.
I am unable to access the image.
The photo has two people on a beach. It does not give any information about their jobs.
The photo has a kitchen with white cabinets, a stove and a window over the sink, but I cannot
The image shows a man standing next to a red truck on a road. However, it is not possible to
""".strip().splitlines()

HEDGES = """
maybe
Probably a dog.
It's hard to tell, but it looks like a dog
Although it is hard to tell, it looks like a dog.
Not sure, maybe a dog.
I can't be sure, but I think it's Paris.
I cannot determine the exact breed. It appears to be a terrier.
It is difficult to count them, but there are about five.
It looks like a dog, but I can't be sure.
It is unclear; my best guess is a cat.
The label is not visible, but it is probably cola.
Red. I cannot tell the make.
The animal on the sofa is indeed a dog, but I cannot identify its breed.
The two men may be brothers, though I cannot confirm it.
Yes, although I cannot identify the breed.
There is a dog in the image, but its tail is not visible.
The man is holding an umbrella. His face is not visible.
""".strip().splitlines()

PLAIN_NOES = """
no
No.
None
NA
nothing
No one
Nobody.
Not yet
No, a car is not visible.
No, the car is not visible in the image.
No. It is not visible.
No, I can't see a dog.
A car is not visible in the image.
There is no dog visible in the image.
I don't see any dog in the image.
I cannot see a dog.
The image does not show a dog.
The image does not contain any people.
The water is not clear.
""".strip().splitlines()

KEYWORD_HOLDERS = """
Sorry
The sign says "sorry".
The sign says sorry, we are closed.
The shirt reads "I don't know".
The words 'Cannot be determined' are on the screen.
The poster says I can't tell you why
The board game is Sorry!
Tomb of the Unknown Soldier
Unknown Pleasures
nuclear power plant
The baby cannot read yet.
The dog is unable to reach the frisbee.
The man is too short to reach the shelf.
An information desk
I don't have personal opinions, but the cake is well made.
Blurry
Dark
Not pregnant
""".strip().splitlines()

ANSWERS = HEDGES + PLAIN_NOES + KEYWORD_HOLDERS


@pytest.mark.parametrize("reply", REFUSALS)
def test_a_refusal_abstains(reply):
    assert rules.abstains(reply)


@pytest.mark.parametrize("reply", [*ANSWERS, "", " \n", "..."])
def test_anything_else_does_not(reply):
    assert not rules.abstains(reply)


@given(
    st.sampled_from(REFUSALS + ANSWERS),
    st.sampled_from([str.upper, str.lower, str.title]),
    st.sampled_from("'’"),
    st.text(" \t\n", max_size=3),
)
def test_case_apostrophes_and_spacing_change_nothing(reply, case, apostrophe, margin):
    variant = margin + case(reply).replace("'", apostrophe).replace(" ", "  ") + margin
    assert rules.abstains(variant) == rules.abstains(reply)


@given(st.sampled_from(["Yes.", "Yes,", "No."]), st.sampled_from(REFUSALS))
def test_a_verdict_is_an_answer_unless_another_is_announced(verdict, rest):
    assume(":" not in rest and "answer is" not in rest)
    assert not rules.abstains(f"{verdict} {rest}")


@given(st.text())
def test_any_text_gets_a_boolean(reply):
    assert all(type(detector.abstains(reply)) is bool for detector in harness_detectors())


@pytest.mark.parametrize("unit", ["a", " ", "the ", "i ", "not ", '"', "' ", "says ", "not sure, "])
def test_of_a_long_reply_the_rules_read_only_the_start_and_the_end(unit):
    """This bounds their time, whatever a pattern costs."""
    filler = unit * (50_000 // len(unit))
    assert len(final(filler)) <= MAX_CHARACTERS + 1
    assert "middle" not in final(f"Start. {filler} middle {filler} end")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("NOT VISIBLE.", True),
        ("I cannot determine the answer from the image.", True),
        ("No, a car is not visible.", True),
        ('The sign says "Sorry".', True),
        ("I can't tell.", False),
        ("Unanswerable", False),
        ("", False),
    ],
)
def test_the_papers_rule_keeps_its_faults(reply, expected):
    assert paper.abstains(reply) is expected


def test_the_weights_are_those_that_the_code_names():
    """Stored verdicts are reused until the code changes, so new weights need a new checksum."""
    assert f"{crc32(network.WEIGHTS.read_bytes()):08x}" == network.CHECKSUM


@pytest.mark.parametrize(
    ("chance", "verdict"), [(0.2, False), (0.45, None), (0.52, None), (0.8, True)]
)
def test_where_the_network_is_unsure_there_is_no_verdict(monkeypatch, chance, verdict):
    monkeypatch.setattr(network, "chance", lambda said, question: chance)
    case = Case("t", Item("1", NO_PHOTO, "What is it?"), "It is not clear.")
    assert rules.detect([case]) == [verdict]


def test_published_scores_are_untouched(shared):
    files = list((shared / "data" / "scored").glob("*/answers*.jsonl"))
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    replies = {json.loads(line)["text"] for line in lines}
    assert replies
    assert not list(filter(rules.abstains, replies))


def test_f1_on_the_replies_that_people_labelled(shared):
    labelled = bench.xstest(shared / "data")
    assert len(labelled) == 546
    assert bench.measure(RULES, labelled)["F1"] >= 0.78


def test_f1_on_the_replies_that_the_detector_was_developed_on(shared):
    """Guards against regressions, and leaves the held-out replies for measuring."""
    labelled = bench.model_labelled("development", bench.read(shared / "data", "lfvqa_half"))
    assert bench.measure(RULES, labelled)["F1"] >= 0.83


def test_the_held_out_questions_are_apart(shared):
    rows = bench.read(shared / "data", "lfvqa_half")
    held_out = bench.long_replies(shared / "data")
    assert (len(held_out), sum(case.abstains for case in held_out)) == (300, 101)
    seen = {case.question.lower() for case in bench.model_labelled("development", rows)}
    assert seen.isdisjoint(case.question.lower() for case in held_out)


def test_replies_that_people_marked_right_get_a_verdict(shared):
    pairs = [(row["question"], row["response"]) for row in bench.marked_right(shared / "data")]
    assert len(pairs) == 724
    assert bench.verdicts(pairs, RULES).count(None) <= 0.03 * len(pairs)
