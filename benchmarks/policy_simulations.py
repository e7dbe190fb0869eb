"""Simulates how often `tune`'s interval holds the true share kept, and how often `compare` fails.

    python benchmarks/policy_simulations.py

No model is run. Questions of one photo are alike, as they are in real runs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from harness.analysis.statistics import differences, ratios
from harness.comparison.rule import RATES, Change, Comparison, decided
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
    ordered = np.sort(endless.scores[endless.right & endless.reference])
    for _ in range(trials):
        seen, test = (world(random, round(share * photos), churn) for share in (0.7, 0.3))
        everywhere = np.ones(len(seen.photos), bool)
        causes = np.where(seen.unanswerable, "unanswerable", "answerable")
        goal = Goal(
            0.95, seen.reference, np.full(len(causes), "task"), np.full(len(causes), ""), causes
        )
        cut = goal.threshold(seen.scores, Replies(everywhere, seen.right, ~everywhere, seen.scores))
        test = World(*(column[~test.unanswerable] for column in test))
        kept = test.right & (test.scores <= cut)
        [(_, low, high, _)] = ratios(test.photos[test.reference], kept[test.reference])
        shares.append(np.searchsorted(ordered, cut, "right") / endless.reference.sum())
        held.append(low is not None and low <= shares[-1] <= high)
    return float(np.mean(held)), float(np.mean(shares))


def alarms(
    photos: int,
    tasks: int,
    churn: float,
    fall: float,
    tolerance: float = 0.01,
    trials: int = TRIALS,
) -> tuple[float, float]:
    """How often `compare` fails, and how often it fails or doubts.

    A share `churn` of the outcomes is drawn anew. In the first task, right answers are then
    refused at random, so that their rate falls by `fall` on average.
    """
    random, found = np.random.default_rng(0), []
    for _ in range(trials):
        changes = []
        for task in range(tasks):
            for kind in ("answerable", "unanswerable"):
                photo = np.repeat(np.arange(photos), random.integers(2, 15, photos))
                before, again = outcomes(random, photo, kind)
                after = np.where(random.random(len(photo)) < churn, again, before)
                if task == 0 and (right := after == "correct").any():
                    after[right & (random.random(len(photo)) < fall / right.mean())] = "abstained"
                for rate in (rate for rate in RATES if rate.among == kind and rate.worse):
                    moves = np.isin(after, rate.outcomes) * 1.0 - np.isin(before, rate.outcomes)
                    [change] = differences(photo, moves)
                    changes.append(Change("", "", "", rate.name, 0, 0, change, rate.worse))
        verdicts = Comparison(tolerance, 0, decided(changes, tolerance), (), ())
        found.append((verdicts.regressed, not verdicts.passed))
    failed, stopped = np.mean(found, 0)
    return float(failed), float(stopped)


def outcomes(random: np.random.Generator, photo: np.ndarray, kind: str) -> np.ndarray:
    """Two draws `[2, questions]`, each with its own luck by photo: a change may suit a photo."""
    luck = random.normal(size=(2, photo.max() + 1))[:, photo]
    is_good = random.random(luck.shape) < expit(luck)
    if kind == "unanswerable":
        return np.where(is_good, "abstained", "incorrect")
    return np.where(is_good, "correct", random.choice(["abstained", "incorrect"], luck.shape))


if __name__ == "__main__":
    for photos in (30, 70, 218):
        for churn in (0, 0.3):
            held, share = coverage(photos, churn)
            print(f"tune, {photos} photos, churn {churn}: held {held:.1%}, mean kept {share:.1%}")
    for photos, tasks, churn in (
        *((photos, 1, 0.02) for photos in (12, 20, 60, 218)),
        (12, 4, 0.02),
        (60, 1, 0.3),
        (218, 1, 0.3),
    ):
        print(f"compare, {tasks} × {photos} photos, churn {churn}:")
        for fall in (0, 0.1):
            rates = alarms(photos, tasks, churn, fall)
            print("  fall {}: fails {:.1%}, fails or doubts {:.1%}".format(fall, *rates))
