from collections import Counter

from harness.data.photos import decode
from harness.plugin import Source
from harness.scoring.outcomes import is_invalid
from harness_tasks import own

ITEMS = own.load_demo(Source())


def test_the_questions_are_many_varied_and_balanced():
    assert len({(item.photo.name, item.question) for item in ITEMS}) == len(ITEMS) >= 300
    types = {item.groups["type"] for item in ITEMS}
    assert types == {"yes/no", "colour", "count", "object", "place", "action"}
    gold = Counter((item.photo.name, item.answers) for item in ITEMS)
    for name, count in Counter(item.photo.name for item in ITEMS).items():
        assert 18 <= count <= 28
        assert gold[name, ("yes",)] == gold[name, ("no",)] > 0


def test_every_photo_ships_with_scikit_image():
    for photo in {item.photo for item in ITEMS}:
        assert decode(photo.read(), longest=32).mode == "RGB"


def test_every_accepted_answer_is_graded_correct():
    for item in ITEMS:
        for answer in item.answers:
            assert not is_invalid(answer)
            assert own.grade(f"{answer.title()}.", item.answers).score == 1
            assert own.grade(f"The answer is {answer}.", item.answers).correct


def test_repeating_the_question_is_not_an_answer():
    open_items = [item for item in ITEMS if item.groups["type"] != "yes/no"]
    assert not [i.question for i in open_items if own.grade(i.question, i.answers).correct]
