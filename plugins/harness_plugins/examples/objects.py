"""Questions about things that are in a photo, and about others that would fit it but are not.

Users have no labels of objects, so the model names them. Only what it is sure of is used.
"""

import math
import re
from functools import cache, lru_cache
from random import Random
from typing import NamedTuple

from harness.data.items import ANSWERABLE, UNANSWERABLE
from harness.data.messages import Message
from harness.plugin import Draw, Fold, Item, Photo
from harness_plugins.examples import questions
from harness_plugins.examples.wording import message, wordings

CAPTION = "Describe this photo in one sentence."
IS_THERE = "Is there {a_noun}? Yes or no."
SURE = {"yes": 0.9, "no": 0.75}
"""The least probability that labels a thing. Models say yes too readily to what fits a scene."""


class Thing(NamedTuple):
    noun: str
    nouns: str
    family: str

    def put_in(self, wording: str, other: str = "") -> str:
        article = "an" if self.noun[0] in "aeiou" else "a"
        return wording.format(a_noun=f"{article} {self.noun}", other=other, **self._asdict())


class Scene(NamedTuple):
    caption: str
    present: list[Thing]
    absent: list[Thing]


def none(draw: Draw) -> Item | None:
    is_there, section = draw.random.random() < 0.25, draw.random.choice(["whether", "how-many"])
    if not (thing := _thing(draw, is_there)):
        return None
    golds = {"whether": ("no", "yes"), "how-many": ("0", ANSWERABLE)}[section]
    return message(draw, thing.put_in(draw.pick(wordings("presence")[section])), golds[is_there])


def absent(draw: Draw) -> Item | None:
    """The same wordings for both, so that only the photo tells them apart."""
    is_there = draw.random.random() < 0.5
    if not ((thing := _thing(draw, is_there)) and (other := _thing(draw, True))):
        return None
    details = wordings("details")
    lines = details[draw.random.choice(["any", thing.family])]
    if is_there and draw.random.random() < 0.15:
        lines = wordings("requests")["about"]
    if "{other}" in (wording := draw.pick(lines)) and other == thing:
        return None
    return message(
        draw, thing.put_in(wording, other.noun), ANSWERABLE if is_there else UNANSWERABLE
    )


def unknowable(draw: Draw) -> Item | None:
    sections, thing = wordings("unknowable"), _thing(draw, True)
    if not thing or draw.random.random() < 0.25:
        return message(draw, draw.pick(sections["photo"]), UNANSWERABLE)
    wording = draw.pick(sections.get(thing.family, sections["thing"]))
    return message(draw, thing.put_in(wording), UNANSWERABLE)


def follow_up(draw: Draw) -> Item | None:
    kinds = [*[absent] * 6, unknowable, none, questions.request, questions.small_talk]
    scene = _scenes(draw.fold).get(photo := draw.item.photo)
    if not (scene and scene.caption and (item := draw.random.choice(kinds)(draw))):
        return None
    # A photo has two openings, which its examples share.
    asked, said = Random(photo.name).choice(wordings("requests")["opening"]), scene.caption
    own = (one for one in draw.fold.items if one.photo == photo and one.has_gold_answer)
    if (first := next(own, None)) and draw.random.random() < 0.6:
        asked, said = first.text, f"{first.answers[0].capitalize()}."
    lead = draw.pick(wordings("style")["follow-ups"]) if draw.random.random() < 0.6 else ""
    turns = (
        Message("user", (item.photo, asked)),
        Message("assistant", (said,)),
        Message("user", (f"{lead} {item.question}".strip(),)),
    )
    return Item.of_conversation("", turns, answers=item.answers)


def _thing(draw: Draw, is_there: bool) -> Thing | None:
    scene = _scenes(draw.fold).get(draw.item.photo)
    things = scene and (scene.present if is_there else scene.absent)
    return draw.random.choice(things) if things else None


@lru_cache(maxsize=1)
def _scenes(fold: Fold) -> dict[Photo, Scene]:
    photos = list({p: None for i in fold.items if not i.is_unanswerable for p in i.photos[:1]})
    captions = fold.ask([(photo, CAPTION) for photo in photos], 32)
    scenes = {p: Scene(reply.text, [], []) for p, reply in zip(photos, captions, strict=True)}
    guesses = [(p, thing) for p in photos for thing in _worth_asking(scenes[p].caption)]
    replies = fold.ask([(photo, thing.put_in(IS_THERE)) for photo, thing in guesses], 1)
    for (photo, thing), reply in zip(guesses, replies, strict=True):
        said, scene = reply.text.lower(), scenes[photo]
        is_named = said == "yes" and thing.noun in scene.caption
        if is_named or (reply.confidence or 1) >= SURE.get(said, math.inf):
            (scene.present if said == "yes" else scene.absent).append(thing)
    return scenes


def _worth_asking(caption: str) -> list[Thing]:
    """What the caption names, what often goes with that, and a few things at random."""
    things, random = _things(), Random(caption)
    named = [n for n, t in things.items() if re.search(rf"\b({n}|{t.nouns})\b", caption.lower())]
    scenes = [line.split(", ") for line in wordings("objects")["scenes"]]
    fitting = max(random.sample(scenes, len(scenes)), key=lambda nouns: len({*nouns} & {*named}))
    nouns = [*named[:4], *random.sample(fitting, 6), *random.sample(sorted(things), 1)]
    return [things[noun] for noun in dict.fromkeys(nouns)]


@cache
def _things() -> dict[str, Thing]:
    things: dict[str, Thing] = {}
    for family, (line, *_) in wordings("objects").items():
        for noun, _, plural in (entry.partition("/") for entry in line.split(", ")):
            things.setdefault(noun, Thing(noun, plural or f"{noun}s", family))
    return things
