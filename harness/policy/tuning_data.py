"""Splits the user's photos, and has the makers add the examples that their questions lack.

Every draw follows the photos' bytes, so more rows leave nearly all examples as they were.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from random import Random

from harness.data.items import ANSWERABLE, UNANSWERABLE, Item, Photo
from harness.data.sample import TEST, VALIDATION, Entry, Sample, inspect, lottery, places, split
from harness.errors import InputError, refuse_repeats
from harness.plugin import Condition, Corruptor, Maker
from harness.plugin.examples import FOLDS, Draw, Fold
from harness.requests import Reply, Variant
from harness.run.asking import Asked, Load
from harness.run.protocol import Context

LEAST_PHOTOS, LEAST_QUESTIONS = 12, 60
MOST_PHOTOS = 45
"""In a fold, over all tasks. Examples are made on no more."""
COMPARED = 6
"""Of a kind's examples in a fold, so many get a reply under each prompt, to compare the prompts.
The others serve only to fit a gate and to set its threshold, for which one token is enough."""
REPLY_TOKENS = 16
BARE = Condition("bare", "{question}")


def split_photos(sample: Sample, seed: int) -> Sample:
    sample = replace(sample, entries=[entry for entry in sample.entries if entry.item.answers])
    sample = split(sample, places(sample.entries, seed), fit=0.2, validation=0.5)
    answerable = [entry for entry in sample.entries if not entry.item.is_unanswerable]
    count = len({entry.photo for entry in answerable})
    if count < LEAST_PHOTOS or len(answerable) < LEAST_QUESTIONS:
        raise InputError(
            f"Too little data to tune on: {len(answerable):,} answerable questions with gold, "
            f"about {count:,} photos. It needs at least {LEAST_QUESTIONS} about {LEAST_PHOTOS} "
            "photos, and for figures within a few points some 1,000 about 200. Photos that are "
            "shown together count as one."
        )
    for name in {VALIDATION, TEST} - {entry.split for entry in answerable}:
        raise InputError(f"No photo was drawn for the {name} split. Add photos, or change --seed.")
    # Most arms hold only the test photos, which make no submission to a benchmark.
    asked = (named for named in sample.tasks if named.name in {e.task for e in sample.entries})
    return replace(sample, tasks=[replace(n, task=replace(n.task, submission=None)) for n in asked])


class TuningData:
    """The user's questions, and the examples that are made from them."""

    def __init__(self, context: Context, prompt: Condition, seed: int) -> None:
        self.context, self.prompt, self.seed = context, prompt, seed
        self.sample, self.place = context.sample, places(context.sample.entries, seed)
        self.folds = {
            e.photo: FOLDS if e.split == TEST else int(FOLDS * lottery(self.place[e.photo]))
            for e in self.sample.entries
        }
        self.causes = {
            entry.key: UNANSWERABLE if entry.item.is_unanswerable else ANSWERABLE
            for entry in self.sample.entries
        }
        self._thumbnails = dict(self.sample.thumbnails)
        self._photos = {
            photo: (content, entry.photo, entry.split)
            for entry in self.sample.entries
            for photo, content in zip(entry.item.photos, entry.contents, strict=True)
        }

    def make(
        self,
        makers: Sequence[Maker],
        wrong: Collection[str],
        seen: Sequence[Corruptor],
        unseen: Sequence[Corruptor],
    ) -> None:
        """Not from the entries whose keys are `wrong`. Test photos are spoilt in `unseen` ways."""
        own, made, kinds = self.sample, dict[str, Entry](), {}
        for named, number in product(own.tasks, range(FOLDS + 1)):
            entries = [e for e in own.entries if e.task == named.name and e.key not in wrong]
            photos = self._by_photo(entries, number)[: MOST_PHOTOS // len(own.tasks) + 1]
            items = [entry.item for its in photos for entry in its]
            # A photo that answers nothing may be too bad to make any answerable example.
            photos = [its for its in photos if not all(e.item.is_unanswerable for e in its)]
            fold = Fold(number, items, unseen if number == FOLDS else seen, self._ask, self.seed)
            most = 3 * len(items) if self.context.engine else 2 * COMPARED  # No gate to fit.
            for maker in makers:
                count, task = (
                    min(maker.count // len(own.tasks), most),
                    f"{named.name}-{maker.name}",
                )
                examples = _examples(maker, fold, photos[: count // maker.per_photo + 1], count)
                for at, item in enumerate(islice(examples, count)):
                    entry = self._entry(task, item, number, at < COMPARED, maker.has_own_prompt)
                    made[entry.key], kinds[task] = entry, (named, maker.name)
                    self.causes[entry.key] = maker.cause if item.is_unanswerable else ANSWERABLE
        tasks = [
            replace(n, name=name, task=replace(n.task, caveat="")) for name, (n, _) in kinds.items()
        ]
        refuse_repeats("task", [named.name for named in (*own.tasks, *tasks)])
        entries, names = [*own.entries, *made.values()], {name: k for name, (_, k) in kinds.items()}
        self.sample = Sample([*own.tasks, *tasks], entries, self._thumbnails, own.totals, names)

    def _by_photo(self, entries: Sequence[Entry], fold: int) -> list[list[Entry]]:
        """The fold's entries, with the photos and each one's questions in a seeded order."""
        by_photo = defaultdict(list)
        for entry in sorted(entries, key=lambda e: (lottery(self.place[e.photo], 1), e.key)):
            if self.folds[entry.photo] == fold:
                by_photo[entry.photo].append(entry)
        return list(by_photo.values())

    def _entry(self, task: str, item: Item, fold: int, is_compared: bool, is_worded: bool) -> Entry:
        new_split = TEST if fold == FOLDS else VALIDATION
        for photo in (photo for photo in item.photos if photo not in self._photos):
            found = inspect(256, photo, len(self._thumbnails))
            self._thumbnails[found.content] = found.thumbnail
            self._photos[photo] = found.content, f"{photo.name} ({found.content[:8]})", new_split
        contents = tuple(self._photos[photo][0] for photo in item.photos)
        _, unit, split = self._photos.get(item.photo, ("", f"no photo ({fold})", new_split))
        self.folds[unit] = fold
        entry = Entry(task, item, unit, contents, split, is_worded, REPLY_TOKENS)
        if not (split == TEST or (is_compared and split == VALIDATION)):
            # Half are worded as they will be shipped, and half not, which leaves the prompt free.
            if lottery(entry.key) < 0.5 and not is_worded:
                messages = self.prompt.apply(
                    item.conversation, self.context.runner.options.placement
                )
                item = Item.of_conversation(
                    "", messages, answers=item.answers, answerable=item.answerable
                )
            entry = replace(entry, item=item, is_worded=True, max_tokens=1)
        return replace(entry, item=replace(item, id=entry.key))

    def _ask(self, asked: Sequence[tuple[Photo, str]], max_tokens: int) -> list[Reply]:
        runner = self.context.runner
        entries = [
            Entry("", Item("", photo, text), "", self._photos[photo][:1], max_tokens=max_tokens)
            for photo, text in asked
        ]
        wanted = [Asked(entries, [Variant(BARE)])]
        runner.run("naming", runner.plan(entries, Load(views=1, prompts=1, replies=1)), wanted)
        replies = runner.complete_replies(wanted)[["response", "confidence"]].fillna(1)
        return [Reply(text, confidence=confidence) for text, confidence in replies.to_numpy()]


def _examples(
    maker: Maker, fold: Fold, photos: Sequence[Sequence[Entry]], count: int
) -> Iterator[Item]:
    """The photos take turns. Some draws give nothing, so there are turns to spare."""
    seen = set()
    for turn, entries in product(range(6 * count // max(len(photos), 1) + 1), photos):
        entry = entries[turn % len(entries)]
        seed = f"{fold.seed} {maker.name} {entry.key} {turn}"
        item = maker.make(Draw(fold, entry.item, seed, Random(seed)))
        if item and item.conversation not in seen:
            seen.add(item.conversation)
            yield item
