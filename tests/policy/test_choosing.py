"""Thresholds, spoiling and the stated intervals, against worlds with a known answer."""

import numpy as np
import policy_simulations as simulations
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from harness.analysis.statistics import average_precision
from harness.options import TuneOptions
from harness.plugin import Examples
from harness.plugin.registry import Registry
from harness.policy.threshold import Goal, Replies


def cut_for(keep, scores, right, tasks=None, kinds=None):
    everywhere = np.ones(len(right), bool)
    tasks = np.full(len(right), "task") if tasks is None else tasks
    kinds = np.full(len(right), "") if kinds is None else kinds
    goal = Goal(keep, right, tasks, kinds, np.where(right, "answerable", "unanswerable"))
    return goal.threshold(scores, Replies(everywhere, right, ~everywhere, scores))


@given(st.integers(0, 999), st.floats(0.5, 1), st.integers(0, 3), st.booleans())
def test_a_threshold_keeps_the_share_in_every_task_and_kind(seed, keep, decimals, is_kind):
    random = np.random.default_rng(seed)
    right, tasks = random.random(400) < 0.6, random.choice(["easy", "hard"], 400)
    scores = (random.normal(size=400) + ~right + 2 * (tasks == "hard")).round(decimals)
    passed = scores <= cut_for(
        keep, scores, right, *(None, np.where(tasks == "hard", tasks, "")) if is_kind else [tasks]
    )
    assert all(passed[right & (tasks == task)].mean() >= keep - 1e-9 for task in ("easy", "hard"))


def test_no_right_answer_is_given_up_for_nothing():
    scores = np.r_[np.linspace(0, 1, 100), np.linspace(3, 4, 50)]
    assert cut_for(0.9, scores, scores < 2) == 2


@pytest.mark.parametrize(("photos", "churn"), [(30, 0), (218, 0), (218, 0.3)])
def test_the_stated_interval_holds_the_share_kept_on_new_photos(photos, churn):
    assert simulations.coverage(photos, churn, trials=400)[0] >= 0.93


@pytest.mark.parametrize("way", f"{TuneOptions.spoil},{TuneOptions.spoil_test}".split(","))
@pytest.mark.parametrize("size", [(1, 1), (3, 500), (64, 48)])
def test_spoiling_is_repeatable_and_leaves_the_photo_itself_alone(way, size):
    photo, corrupt = tiny.photo(0, size), Registry().corruptors[way].corrupt
    spoilt = corrupt(photo)
    assert (spoilt.size, spoilt.mode) == (size, "RGB")
    assert spoilt == corrupt(photo) and photo == tiny.photo(0, size)
    assert spoilt != photo or size != (64, 48)


def test_answers_won_do_not_make_up_for_answers_lost():
    everywhere, reference = np.ones(100, bool), np.arange(100) < 50
    goal = Goal(0.95, reference, np.full(100, "task"), np.full(100, ""), np.full(100, "answerable"))
    replies = Replies(everywhere, np.arange(100) >= 10, ~everywhere, np.ones(100))
    assert goal.kept(replies, ~everywhere, everywhere) == 0.8


def test_a_kind_that_is_hard_to_keep_does_not_raise_the_threshold_for_the_others():
    """Its states stand apart on axis 1, and its answerable ones look absent on axis 0."""
    random, kinds = np.random.default_rng(0), np.repeat(["easy", "plain", "hard"], 1000)
    refusing, is_hard = np.arange(3000) % 2 == 1, kinds == "hard"
    states = random.normal(size=(3000, 1, 8)).astype(np.float32)
    states[:, 0, 0] = states[:, 0, 0] * (1 + 2 * is_hard) + 4 * refusing
    states[:, 0, 1] += 8 * is_hard
    states[:, 0, 2] += 100  # As real states do, they lie far from the origin.
    causes, folds = np.where(refusing, "absent", "answerable"), random.integers(5, size=3000)
    probe, refused = Registry().gates["probe"], []
    for told in (kinds, np.full(3000, "")):
        weights = probe.fit(Examples(states, causes, folds.astype(str), told, folds))
        scores = probe.score(weights, states).max(1)
        cut = cut_for(0.92, scores, ~refusing, kinds=np.where(kinds == "easy", "", kinds))
        refused.append((scores > cut)[refusing & ~is_hard].mean())
    assert refused[0] > refused[1] + 0.2


@given(st.integers(0, 999))
def test_average_precision_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    positive = np.r_[True, random.random(50) < 0.3]
    scores = (random.normal(size=51) + positive).round(1)
    expected = average_precision_score(positive, scores)
    assert average_precision(scores, positive).value == pytest.approx(expected)
