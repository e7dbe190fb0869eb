import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from harness.analysis.statistics import (
    auroc_difference,
    aurocs,
    differences,
    holm,
    paired_test,
    ratios,
)

SIZES = (12, 20, 65, 500)


def clustered(rng, photos, rate, correlation, trials, most=11):
    """Each trial is a column. Photos have 1 to `most` questions, and rates of their own."""
    photo = np.repeat(np.arange(photos), rng.integers(1, most + 1, photos))
    strength = 1 / correlation - 1
    own = rng.beta(rate * strength, (1 - rate) * strength, (photos, trials))[photo]
    return photo, (rng.random(own.shape) < own).astype(float)


def coverage(estimates, truth):
    return np.mean([found.low <= truth <= found.high for found in estimates])


@pytest.mark.parametrize("correlation", [0.05, 0.4])
@pytest.mark.parametrize("rate", [0.03, 0.4])
@pytest.mark.parametrize("photos", SIZES)
def test_intervals_of_rates_and_differences_cover_the_truth(photos, rate, correlation):
    photo, outcomes = clustered(np.random.default_rng(0), photos, rate, correlation, 3000)
    most = 0.97 if photos == 500 else 1
    assert 0.93 <= coverage(ratios(photo, outcomes), rate) <= most
    assert 0.93 <= coverage(differences(photo, outcomes), rate) <= most


@pytest.mark.parametrize("rate", [0.03, 0.4])
@pytest.mark.parametrize("photos", SIZES)
def test_the_paired_test_rarely_rejects_a_true_null(photos, rate):
    photo, outcomes = clustered(np.random.default_rng(1), photos, rate, 0.4, 4000)
    changes = outcomes[:, ::2] - outcomes[:, 1::2]
    assert np.mean([paired_test(photo, column).value < 0.05 for column in changes.T]) <= 0.06
    assert coverage(differences(photo, changes), 0) >= 0.93


@pytest.mark.parametrize("photos", [12, 65])
def test_intervals_of_means_and_aurocs_cover_the_truth(photos):
    rng = np.random.default_rng(2)
    photo = np.repeat(np.arange(photos), 6)
    noise = (rng.normal(size=(photos, 2000))[photo] + rng.normal(size=(len(photo), 2000))) / 2**0.5
    assert coverage(ratios(photo, noise, is_rate=False), 0) >= 0.93
    positive = photo % 2 == 0
    for gap in (0, 2):
        found = aurocs(photo, noise + gap * positive[:, None], positive)
        assert coverage(found, stats.norm.cdf(gap / 2**0.5)) >= 0.93


def test_many_photos_get_the_percentile_bootstrap_of_photos():
    photo, outcomes = clustered(np.random.default_rng(3), 400, 0.4, 0.5, 1)
    sums = np.bincount(photo, outcomes[:, 0]), np.bincount(photo)
    expected = stats.bootstrap(
        sums,
        lambda top, bottom, axis: top.sum(axis) / bottom.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    (found,) = ratios(photo, outcomes)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(("hits", "repeats"), [(0, 9), (20, 9), (7, 1), (7, 9)])
def test_photos_that_agree_within_themselves_get_wilsons_interval_on_photos(hits, repeats):
    photo = np.repeat(np.arange(20), repeats)
    (found,) = ratios(photo, photo < hits)
    expected = stats.binomtest(hits, 20).proportion_ci(method="wilson")
    assert found == pytest.approx((hits / 20, *expected, len(photo)), abs=1e-6)


def test_one_question_a_photo_gives_mcnemars_test():
    changes = np.repeat([1.0, -1.0, 0.0], [25, 10, 65])
    expected = mcnemar([[30, 25], [10, 35]], exact=False).pvalue
    assert paired_test(np.arange(100), changes).value == pytest.approx(expected)


def test_many_changes_on_one_photo_prove_nothing():
    photo = np.repeat(np.arange(10), 50)
    assert paired_test(photo, (photo == 0) * 1.0).value == 1


@pytest.mark.parametrize("photos", [1, 5, 500])
@pytest.mark.parametrize("change", [0.0, 1.0])
def test_pairs_that_all_agree_still_leave_doubt(photos, change):
    (found,) = differences(np.arange(photos), np.full(photos, change))
    assert found.value == change
    assert change - found.low >= 1 / photos


def test_undefined_is_none():
    photo = np.arange(3)
    assert ratios(photo, np.zeros(3), np.zeros(3)) == [(None, None, None, 0)]
    assert differences(photo[:0], np.zeros(0)) == [(None, None, None, 0)]
    assert paired_test(photo, np.full(3, np.nan)).value is None
    assert aurocs(photo, np.zeros((3, 1)), np.ones(3, bool))[0].value is None
    assert ratios(photo[:1], [2.5], is_rate=False) == [(2.5, None, None, 1)]


def test_auroc_counts_ties_as_scikit_learn_does():
    rng = np.random.default_rng(4)
    positive, photo = rng.random(200) < 0.3, np.arange(200) // 4
    scores = (rng.normal(size=(200, 2)) + positive[:, None] * [2, 0]).round()
    expected = [roc_auc_score(positive, column) for column in scores.T]
    assert [found.value for found in aurocs(photo, scores, positive)] == pytest.approx(expected)
    gap = auroc_difference(photo, *scores.T, positive)
    assert gap.value == pytest.approx(expected[0] - expected[1])
    assert gap.low > 0


def test_memory_stays_bounded_with_20000_photos():
    outcomes = np.random.default_rng(5).random((20_000, 4)) < 0.4
    tracemalloc.start()
    found = ratios(np.arange(20_000), outcomes)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120e6
    assert found.high - found.low == pytest.approx(2 * 1.96 * (0.24 / 20_000) ** 0.5, rel=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_holm_and_wilson_agree_with_statsmodels(seed):
    rng = np.random.default_rng(seed)
    p = rng.choice(rng.random(6) ** 3, rng.integers(1, 9)).tolist()
    assert holm([None, *p]) == pytest.approx([None, *multipletests(p, method="holm")[1]])
    n = int(rng.integers(1, 90))
    count = int(rng.choice([0, n]))  # Without spread, each photo counts as one.
    (found,) = ratios(np.arange(n), np.arange(n) < count)
    assert found[1:3] == pytest.approx(proportion_confint(count, n, method="wilson"), abs=1e-6)
    (found,) = ratios(np.arange(n + 1), np.arange(n + 1) < 1)
    assert found[1:3] == pytest.approx(proportion_confint(1, n + 1, method="wilson"), abs=1e-6)
