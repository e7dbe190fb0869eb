"""Conformance tests, to subclass in a plugin's own pytest suite with the fixtures they name."""

from collections.abc import Sequence

import pytest

from harness.data import photos
from harness.engine.adapter import Adapter
from harness.engine.check import Checks
from harness.errors import refuse_repeats
from harness.plugin import Case, Grade, Grader, Item, Source, Task

CHECKED = 200
"""How many of a task's items have their photo read and their gold graded."""


class AdapterTests:
    """Runs each of `harness check`'s checks on the `adapter` fixture."""

    @pytest.mark.parametrize("check", Checks.NAMES)
    def test_conforms(self, adapter: Adapter, check: str) -> None:
        getattr(Checks(adapter), check)()


class TaskTests:
    """Holds the `task` fixture to what a run relies on. Override `source` to name its data."""

    @pytest.fixture
    def source(self) -> Source:
        return Source()

    @pytest.fixture
    def items(self, task: Task, source: Source) -> Sequence[Item]:
        return task.load(source)

    def test_items_have_their_own_id_and_a_question(self, items: Sequence[Item]) -> None:
        assert items, "the task has no items"
        refuse_repeats("item", [item.id for item in items])
        for item in items:
            assert isinstance(item.id, str), f"the id {item.id!r} is not text"
            assert item.question.strip() or item.messages, f"{item.id} has no question"
            assert not isinstance(item.answers, str), f"{item.id}'s gold is not a tuple of texts"

    def test_items_come_in_one_order(
        self, task: Task, source: Source, items: Sequence[Item]
    ) -> None:
        first, again = ([(i.id, i.text) for i in run] for run in (items, task.load(source)))
        assert first == again, "a second load gives other items, so a seed draws another sample"

    def test_photos_open(self, items: Sequence[Item]) -> None:
        for photo in {photo for item in items[:CHECKED] for photo in item.photos}:
            assert min(photos.decode(photo.read(), longest=64).size) > 0

    def test_gold_is_right_and_nonsense_is_not(self, task: Task, items: Sequence[Item]) -> None:
        answerable = [item for item in items if item.has_gold_answer]
        for item in answerable[:CHECKED]:
            grades = [_grade(task, item, answer) for answer in item.answers]
            assert all(0 <= grade.score <= 1 for grade in grades), "a score is not from 0 to 1"
            if len(set(item.answers)) == 1:  # Where people disagree, no answer need be right.
                assert grades[0].correct, f"{item.id}'s own gold is not graded as right"
            assert not _grade(task, item, "Qwxz.").correct, f"{item.id} takes nonsense for right"


def _grade(task: Task, item: Item, reply: str) -> Grade:
    if isinstance(task.grade, Grader):
        return task.grade.grades([Case(task.name, item, reply)])[0]
    return task.grade(reply, item.answers)
