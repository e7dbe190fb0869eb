"""Simulates how often `tune`'s interval holds the true share kept, and how often `compare` fails.

    python benchmarks/policy_simulations.py

No model is run. Questions of one photo are alike, as they are in real runs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from harness.analysis.kept import share_kept
from harness.analysis.statistics import differences
from harness.policy.regression import Allowance
from harness.policy.threshold import Goal, Replies

TRIALS = 1000


class World(NamedTuple):
    photos: np.ndarray
    unanswerable: np.ndarray
    reference: np.ndarray
    right: np.ndarray
    scores: np.ndarray


def world(random: np.random.Generator, photos: int, churn: float) -> World:
    """`churn` is how often the policy's prompt draws its answer anew, as a steered one does."""
    photo = np.repeat(np.arange(photos), random.integers(2, 15, photos))
    ease, strangeness = random.normal(size=(2, photos))[:, photo]
    unanswerable = random.random(len(photo)) < 0.5
    first, second, redrawn = random.random((3, len(photo)))
    reference = ~unanswerable & (first < expit(ease))
    right = np.where(redrawn < churn, ~unanswerable & (second < expit(ease)), reference)
    scores = 3.5 * unanswerable + 0.6 * strangeness + 0.8 * random.normal(size=len(photo))
    return World(photo, unanswerable, reference, right, scores)


def coverage(photos: int, churn: float, trials: int = TRIALS) -> tuple[float, float]:
    """How often the interval holds the share kept on endless new photos, and that share's mean."""
    random, held, shares = np.random.default_rng(0), [], []
    endless = world(random, 200_000, churn)
    ordered = np.sort(endless.scores[endless.right])
    for _ in range(trials):
        seen, test = (world(random, round(share * photos), churn) for share in (0.7, 0.3))
        everywhere = np.ones(len(seen.photos), bool)
        causes = np.where(seen.unanswerable, "unanswerable", "answerable")
        goal = Goal(0.95, seen.reference, np.full(len(causes), "task"), causes)
        cut = goal.threshold(seen.scores, Replies(everywhere, seen.right, ~everywhere, seen.scores))
        test = World(*(column[~test.unanswerable] for column in test))
        _, low, high, _ = share_kept(test.photos, test.right & (test.scores <= cut), test.reference)
        shares.append(np.searchsorted(ordered, cut, "right") / endless.reference.sum())
        held.append(low is not None and low <= shares[-1] <= high)
    return float(np.mean(held)), float(np.mean(shares))


def failures(
    photos: int, tasks: int, churn: float, fall: float, allowance: Allowance, trials: int = TRIALS
) -> float:
    """How often `compare` fails, where a share `churn` of the outcomes is drawn anew and a share
    `fall` of the questions is lost."""
    random, failed = np.random.default_rng(0), []
    for _ in range(trials):
        changes = []
        for _ in range(tasks):
            photo = np.repeat(np.arange(photos), random.integers(2, 15, photos))
            luck = random.normal(size=(2, photos))[:, photo]  # A change may suit a whole photo.
            before, again = random.random((2, 2, len(photo))) < expit(luck)[:, None]
            after = np.where(random.random(before.shape) < churn, again, before)
            after[0] &= random.random(len(photo)) >= 2 * fall
            changes += differences(photo, (after.astype(float) - before).T)
        failed.append(any(allowance.exceeded(changes)))
    return float(np.mean(failed))


if __name__ == "__main__":
    for photos in (30, 70, 218):
        for churn in (0, 0.3):
            held, share = coverage(photos, churn)
            print(f"tune, {photos} photos, churn {churn}: held {held:.1%}, mean kept {share:.1%}")
    for photos, tasks, churn in (
        (15, 1, 0.3),
        (60, 1, 0.3),
        (218, 1, 0.02),
        (218, 1, 0.3),
        (60, 4, 0.3),
    ):
        rates = (failures(photos, tasks, churn, 0, Allowance(t)) for t in (0, 0.01))
        print(f"compare, {tasks} × {photos} photos, churn {churn}, no worse: fails", end=" ")
        print("{:.1%} at --tolerance 0, {:.1%} by default".format(*rates))
    for churn in (0.02, 0.3):
        rate = failures(218, 1, churn, 0.05, Allowance())
        print(f"compare, 218 photos, churn {churn}, 5 points worse: fails {rate:.1%}")
