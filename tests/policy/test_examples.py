"""The examples that `tune` makes, with a served model that knows what each photo holds."""

import csv
import re
from collections import defaultdict
from random import Random

import numpy as np
import pytest
import tiny
from PIL import Image

import harness
from harness import InputError
from harness.plugin import NO_PHOTO, Draw, Fold, Item, Maker, Model
from harness.plugin.registry import Registry
from harness.requests import Reply
from harness.store.tuning import Tuning
from harness_plugins.examples.wording import wordings

HOLDS = (("dog", "couch"), ("bus", "man"), ("pizza", "table"))
SIZE = (40, 30)


class Knowing:
    """A photo's first pixel says what it holds. It is unsure of any lamp."""

    def describe(self):
        return {"pretrained": "knowing"}

    def answer(self, requests):
        return [self.reply(request.photos[0](), request.messages[-1].text) for request in requests]

    def reply(self, image, text):
        things = HOLDS[image.getpixel((0, 0))[0] % 3]
        if asked := re.fullmatch(r"Is there an? (.*)\? Yes or no\.", text):
            said = "Yes" if asked[1] in things else "No"
            return Reply(said, confidence=0.6 if asked[1] == "lamp" else 0.99)
        return Reply("A {} and a {}.".format(*things) if "one sentence" in text else "red", (), 0.9)


def write_task(path, photos, order=1, more=()):
    rows = []
    for number in range(photos):
        (image := tiny.photo(number, SIZE)).putpixel((0, 0), (number % 3, 0, 0))
        image.save(path.with_name(f"{number}.png"))
        asked = [(f"What colour is part {n} of {number}?", "red") for n in range(4)]
        rows += [(f"{number}-{q}", f"{number}.png", q, gold) for q, gold in (*asked, *more)]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "image", "question", "answer"), *rows[::order]])
    return path


def tune(folder, photos=40, order=1, more=(), **options):
    folder.mkdir(exist_ok=True)
    task = write_task(folder / "own.csv", photos, order, more)
    model = Model("knowing", "", lambda _: Knowing(), has_weights=False)
    result = harness.tune(model, task, "short", output=folder / "run", **options)
    items = harness.read_run(result.folder).items
    return result, items.assign(kind=items["task"].str.removeprefix("own").str.lstrip("-"))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return tune(tmp_path_factory.mktemp("examples"))


def test_every_kind_is_made_on_both_sides_and_shown_on_the_first_screen(made):
    result, items = made
    kinds = {maker.name for maker in Registry().makers}
    assert len(kinds) == 11 and set(Tuning.read(result.folder).made.values()) == kinds
    for _, side in items.groupby(items["split"] == "test"):
        assert set(side["kind"]) == {"", *kinds}
    assert all(re.search(rf"(?m)^{kind} ", str(result)) for kind in kinds)
    assert (items.groupby("content")["split"].nunique() == 1).all()


def test_labels_of_things_follow_what_the_model_is_sure_of(made):
    asked = made[1].query("kind in ('none', 'absent')")
    for image, question, (gold,) in asked[["image", "question", "answers"]].to_numpy():
        things, text = HOLDS[int(image.split(".")[0]) % 3], question.lower()
        assert "lamp" not in text
        if gold in ("no", "0"):
            assert not any(
                re.search(rf"\b(a|any|many|the|of) {thing}s?\b", text) for thing in things
            )
    present = asked[asked["answers"].str[0].isin(["yes", "answerable"])]
    holds = (HOLDS[int(image.split(".")[0]) % 3] for image in present["image"])
    named = [
        any(t in q.replace("men", "man") for t in h)
        for h, q in zip(holds, present["question"], strict=True)
    ]
    assert np.mean(named) > 0.85  # The rest have a typing error in the noun.
    assert asked["answers"].str[0].eq("unanswerable").sum() > 10


def test_no_wording_is_in_two_folds():
    files = ("style", "requests", "presence", "details", "unknowable")
    for lines in (lines for file in files for lines in wordings(file).values()):
        assert len(set(lines)) == len(lines) >= 6
        folds = defaultdict(set)
        for number in range(6):
            draw = Draw(Fold(number, (), (), None, 0), None, "", Random(0))
            for _ in range(200):
                folds[draw.pick(lines)].add(number)
        assert len(folds) > 0.9 * len(lines) and all(len(its) == 1 for its in folds.values())


def test_test_photos_are_spoilt_in_other_ways(made):
    spoilt = made[1].query("kind == 'spoilt' and groups.str.len() > 0")
    ways = spoilt["groups"].str["spoilt by"].groupby(spoilt["split"] == "test").agg(set)
    assert ways[True] <= {"glare", "pixelate", "smear", "noise"} and not ways[True] & ways[False]


def test_the_order_of_rows_changes_no_split_and_no_example(made, tmp_path):
    again = tune(tmp_path, order=-1)[1]
    assert {*zip(made[1].key, made[1].split, strict=True)} == {
        *zip(again.key, again.split, strict=True)
    }


def test_what_any_photo_answers_is_never_swapped_or_spoilt(tmp_path):
    more = [("Is there a dog?", "red"), ("Describe it.", "answerable")]
    items = tune(tmp_path, more=more, examples="swapped,spoilt")[1]
    texts = items.groupby("kind")["question"].agg(" ".join)
    assert "Describe" not in texts["swapped"] + texts["spoilt"] and "dog" not in texts["swapped"]


def test_a_page_shows_the_answers_and_lacks_what_is_unanswerable(monkeypatch):
    written, maker = [], Registry().makers["page"]
    monkeypatch.setattr(
        "PIL.ImageDraw.ImageDraw.text", lambda _, at, text, *r: written.append(text)
    )
    fold, item = Fold(0, (), (), None, "unseen seed"), Item("", NO_PHOTO, "")
    examples = [maker.make(Draw(fold, item, "", Random(number))) for number in range(60)]
    golds = {example.answers[0] for example in examples}
    assert len({example.photo for example in examples}) == 1
    assert isinstance(examples[0].photo(), Image.Image)
    assert {gold for gold in golds if gold not in " ".join(written)} == {
        "answerable",
        "unanswerable",
    }


def test_a_kind_is_a_plugin(tmp_path):
    def shout(draw):
        return Item("", draw.item.photo, draw.item.question.upper(), draw.item.answers)

    result, items = tune(tmp_path, examples=[Maker("shouted", "", shout), "spoilt"])
    assert items.query("kind == 'shouted'")["question"].str.startswith("WHAT").all()
    assert result.value("kept", task="own-shouted", arm="policy") == 1


def test_too_little_data_says_how_much_is_needed(tmp_path):
    with pytest.raises(InputError, match=r"20 answerable .* 5 photos.* at least 60 about 12"):
        tune(tmp_path, photos=5)
