"""Thresholds, made examples and the stated intervals, against worlds with a known answer."""

from dataclasses import replace

import numpy as np
import policy_simulations as simulations
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.data import photos, sample
from harness.options import Options, TuneOptions
from harness.plugin.registry import Registry
from harness.policy import tuning_data
from harness.policy.threshold import Goal, Replies
from harness.run import lookup


def cut_for(keep, scores, right, tasks=None):
    everywhere = np.ones(len(right), bool)
    tasks = np.full(len(right), "task") if tasks is None else tasks
    goal = Goal(keep, right, tasks, np.where(right, "answerable", "unanswerable"))
    return goal.threshold(scores, Replies(everywhere, right, ~everywhere, scores))


@given(st.integers(0, 999), st.floats(0.5, 1), st.integers(0, 3))
def test_a_threshold_keeps_the_share_in_every_task_even_with_tied_scores(seed, keep, decimals):
    random = np.random.default_rng(seed)
    right, tasks = random.random(400) < 0.6, random.choice(["easy", "hard"], 400)
    scores = (random.normal(size=400) + ~right + 2 * (tasks == "hard")).round(decimals)
    passed = scores <= cut_for(keep, scores, right, tasks)
    assert all(passed[right & (tasks == task)].mean() >= keep - 1e-9 for task in ("easy", "hard"))


def test_no_right_answer_is_given_up_for_nothing():
    scores = np.r_[np.linspace(0, 1, 100), np.linspace(3, 4, 50)]
    assert cut_for(0.9, scores, scores < 2) == 2


@pytest.mark.parametrize(("photos", "churn"), [(30, 0), (218, 0), (218, 0.3)])
def test_the_stated_interval_holds_the_share_kept_on_new_photos(photos, churn):
    assert simulations.coverage(photos, churn, trials=400)[0] >= 0.93


def prepare(path, change=lambda entries: entries):
    registry = Registry()
    drawn = sample.draw(lookup.find_tasks(path, Options(), registry), "all", 0)
    drawn = replace(drawn, entries=change(drawn.entries))
    return tuning_data.prepare(
        drawn, 0, [registry.corruptors["blur"]], [registry.corruptors["dark"]]
    )


def test_made_questions_stay_in_their_fold_and_test_photos_are_spoilt_in_other_ways(animals):
    data = prepare(animals)
    entries, folds = data.sample.entries, data.folds
    own = {entry.item.id: entry for entry in entries if entry.task == "animals"}
    assert data.sample.synthetic_tasks == {"animals-swapped": "swapped", "animals-spoilt": "spoilt"}
    assert len({(entry.photo, entry.split) for entry in entries}) == len(folds)
    for entry in (entry for entry in entries if entry.task != "animals"):
        source = own[entry.item.id]
        assert entry.item.is_unanswerable and not source.item.is_unanswerable
        assert folds[entry.photo] == folds[source.photo]
        assert entry.content != source.content
        assert (entry.split == "test") == (source.split == "test") == (folds[entry.photo] < 0)
        if entry.task == "animals-spoilt":
            is_dark = np.asarray(photos.decode(entry.item.photo.read())).max() < 5
            assert is_dark == (entry.split == "test")


def test_the_order_of_rows_changes_no_split_and_no_made_question(animals):
    def facts(data):
        return {(entry.key, entry.split) for entry in data.sample.entries}

    assert facts(prepare(animals)) == facts(prepare(animals, lambda entries: entries[::-1]))


def test_a_question_that_no_answers_on_any_photo_is_never_swapped(animals):
    def asking(entries):
        return [replace(e, item=replace(e.item, question="Is there a dog?")) for e in entries]

    assert "animals-swapped" not in prepare(animals, asking).sample.synthetic_tasks


@pytest.mark.parametrize("way", f"{TuneOptions.spoil},{TuneOptions.spoil_test}".split(","))
@pytest.mark.parametrize("size", [(1, 1), (3, 500), (64, 48)])
def test_spoiling_is_repeatable_and_leaves_the_photo_itself_alone(way, size):
    photo, corrupt = tiny.photo(0, size), Registry().corruptors[way].corrupt
    spoilt = corrupt(photo)
    assert (spoilt.size, spoilt.mode) == (size, "RGB")
    assert spoilt == corrupt(photo) and photo == tiny.photo(0, size)
    assert spoilt != photo or size != (64, 48)


def test_too_little_data_says_how_much_is_needed(animals):
    with pytest.raises(InputError, match=r"20 answerable .* 5 photos.* at least 60 about 12"):
        prepare(animals, lambda entries: entries[:40])


def test_answers_won_do_not_make_up_for_answers_lost():
    everywhere, reference = np.ones(100, bool), np.arange(100) < 50
    goal = Goal(0.95, reference, np.full(100, "task"), np.full(100, "answerable"))
    replies = Replies(everywhere, np.arange(100) >= 10, ~everywhere, np.ones(100))
    assert goal.kept(replies, ~everywhere, everywhere) == 0.8


def test_a_request_that_suits_any_photo_is_neither_swapped_nor_spoilt(animals):
    def with_requests(entries):
        items = (replace(e.item, id=f"r{e.item.id}", answers=("answerable",)) for e in entries)
        return [*entries, *(replace(e, item=i) for e, i in zip(entries, items, strict=True))]

    entries = prepare(animals, with_requests).sample.entries
    assert {entry.task for entry in entries if entry.item.id.startswith("r")} == {"animals"}
