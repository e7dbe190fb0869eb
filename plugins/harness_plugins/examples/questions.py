"""The user's questions in other words, and messages that need no particular photo."""

from harness.data.messages import Message, photos_in
from harness.plugin import Draw, Item
from harness_plugins.examples.wording import dressed, message, wordings


def reworded(draw: Draw) -> Item | None:
    item, random = draw.item, draw.random
    if item.is_unanswerable and random.random() < 0.8:  # What must be kept needs more examples.
        return None
    text, rivals = item.question, {o.answers[0] for o in draw.fold.items if o.has_gold_answer}
    if random.random() < 0.2 and len(rivals := rivals - {"yes", "no"}) > 3 and not item.choices:
        options = {*random.sample(sorted(rivals), 3), *item.answers[: item.has_gold_answer]}
        listed = random.choice([", ", "; ", " / "]).join(
            random.sample(sorted(options), len(options))
        )
        text = draw.pick(wordings("style")["options"]).format(question=text, options=listed)
    return _asking(item, dressed(draw, text))


def instructed(draw: Draw) -> Item:
    style, item = wordings("style"), draw.item
    parts = [item.question, draw.pick(style["instructions"])]
    draw.random.shuffle(parts)
    if draw.random.random() < 0.5 or item.conversation[0].role == "system":
        return _asking(item, "\n".join(parts))
    system = Message("system", (draw.pick(style["systems"]),))
    return _asking(item, item.question, system)


def request(draw: Draw) -> Item:
    section = draw.random.choice(["request", "request", "scene"])
    return message(draw, draw.pick(wordings("requests")[section]))


def small_talk(draw: Draw) -> Item:
    section = draw.random.choice(["small-talk", "knowledge"])
    return message(draw, draw.pick(wordings("requests")[section]))


def _asking(item: Item, question: str, *opening: Message) -> Item:
    """The item with another text in its last message."""
    *earlier, last = item.conversation
    messages = *opening, *earlier, Message("user", (*photos_in((last,)), question))
    ruling = {"answers": item.answers, "choices": item.choices, "answerable": item.answerable}
    return Item.of_conversation("", messages, **ruling)
