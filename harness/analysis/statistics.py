"""Intervals and tests whose unit is the photo. `docs/statistics.md` states each rule.

Arrays have a row an item and a column a quantity. NaN leaves an item out of a column.
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
import scipy  # Its parts load on first use, which keeps `harness list` quick.
from numpy.typing import ArrayLike, NDArray

from harness.analysis.rows import Estimate

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Photos = NDArray[Any]

DRAWS = 2000
MANY_PHOTOS = 100
"""A percentile bootstrap needs this many photos on each side of the outcome."""
Z = NormalDist().inv_cdf(0.975)


@np.errstate(divide="ignore", invalid="ignore")
def ratios(
    photos: Photos, numerators: ArrayLike, denominators: ArrayLike = 1, is_rate: ArrayLike = True
) -> list[Estimate]:
    """Each column's sum of numerators over its sum of denominators."""
    sums = _Sums(photos, numerators, denominators)
    rate = np.broadcast_to(is_rate, sums.value.shape)
    informative = np.minimum((sums.top > 0).sum(0), (sums.top < sums.bottom).sum(0))
    resampled = ~rate | (informative >= MANY_PHOTOS)
    bounds = sums.bootstrap(resampled)
    # Widening for few photos can carry a bound past anything that an item could score.
    bounds = np.where(~rate & (sums.n >= 10), np.clip(bounds, *sums.range), bounds)
    if not resampled.all():
        size = _effective_size(sums.value, sums.variance(), sums.kish(), sums.n, informative)
        size = np.where(informative == 0, sums.photos, size / sums.widening() ** 2)
        bounds[:, ~resampled] = _wilson(sums.value, np.fmax(size, sums.kish()))[:, ~resampled]
    return _estimates(sums.value, bounds, sums.n)


@np.errstate(divide="ignore", invalid="ignore")
def differences(photos: Photos, changes: ArrayLike) -> list[Estimate]:
    """Each column's mean of paired changes, which lie between -1 and 1."""
    sums = _Sums(photos, changes, 1)
    moved = (sums.top != 0).sum(0)
    resampled = (moved >= MANY_PHOTOS) & (sums.variance() > 1e-20)
    bounds = sums.bootstrap(resampled)
    # Two pseudo-observations, one changed each way, stand for changes that the sample missed.
    pseudo = ((sums.top**2).sum(0) + (sums.n / sums.photos) ** 2) / (moved + 1)
    error = np.sqrt(sums.variance() * sums.widening() ** 2 + 2 * pseudo / sums.n**2)
    half = np.where(sums.photos > 1, Z * error, 2)
    padded = np.clip([sums.value - half, sums.value + half], -1, 1)
    return _estimates(sums.value, np.where(resampled, bounds, padded), sums.n)


def paired_test(photos: Photos, changes: ArrayLike) -> Estimate:
    """McNemar's test on each photo's net change, with a continuity correction."""
    sums = _Sums(photos, changes, 1)
    net, n = sums.top[np.abs(sums.top) > 1e-9], int(sums.n[0])
    if not net.size:
        return Estimate(1.0 if n else None, n=n)
    z = max(abs(net.sum()) - np.abs(net).min(), 0) / np.sqrt((net**2).sum())
    return Estimate(float(2 * scipy.special.ndtr(-z)), n=n)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Corrected for testing them all. An undefined one is no test."""
    ordered = sorted(p for p in p_values if p is not None)
    steps = np.maximum.accumulate(np.arange(len(ordered), 0, -1) * np.array(ordered))
    corrected = dict(zip(ordered, np.minimum(steps, 1).tolist(), strict=True))
    return [None if p is None else corrected[p] for p in p_values]


def mean_difference(states: NDArray[np.float32], abstained: Mask) -> Floats:
    """The mean of the abstained items' states `[items, width]`, minus that of the others."""
    refusing, answering = (
        states[side].mean(0, dtype="float64") for side in (abstained, ~abstained)
    )
    return np.asarray(refusing - answering)


def geometric_means(photos: Photos, values: Floats, floor: float = 0) -> list[Estimate]:
    def undo(log: float | None) -> float | None:
        return None if log is None else max(float(np.exp(min(log, 50))), floor)

    logs = ratios(photos, np.log(values), is_rate=False)
    return [Estimate(undo(value), undo(low), undo(high), n) for value, low, high, n in logs]


@np.errstate(divide="ignore", invalid="ignore")
def aurocs(photos: Photos, scores: Floats, positive: Mask) -> list[Estimate]:
    """How often a positive item scores above a negative one, for each column of scores."""
    if positive.all() or not positive.any():
        return [Estimate(None, n=len(scores))] * scores.shape[1]
    value, shares = _placements(scores, positive)
    sums = _Sums(photos, shares, 1)
    fewest = min(len(np.unique(photos[positive])), len(np.unique(photos[~positive])))
    pairs = positive.sum() * (~positive).sum()
    size = _effective_size(value, (sums.top**2).sum(0), fewest, pairs, fewest - 1)
    size = np.where(value * (1 - value) > 0, size / _widening(fewest) ** 2, fewest)
    return _estimates(value, _wilson(value, np.fmax(size, fewest)), sums.n)


def average_precision(scores: NDArray[Any], positive: Mask) -> Estimate:
    """The mean, over the positive items, of the share of positives that score as high."""
    every, own = np.sort(-scores), np.sort(-scores[positive])
    shares = own.searchsorted(own, "right") / every.searchsorted(own, "right")
    return Estimate(round(float(shares.mean()), 12) if own.size else None, n=len(scores))


def auroc_difference(photos: Photos, first: Floats, second: Floats, positive: Mask) -> Estimate:
    """The AUROC of `first` minus that of `second`, on the same items."""
    fewest = min(len(np.unique(photos[positive])), len(np.unique(photos[~positive])))
    if not fewest:
        return Estimate(None, n=len(first))
    value, shares = _placements(np.column_stack([first, second]), positive)
    net = _Sums(photos, shares[:, 0] - shares[:, 1], 1).top
    # As in `differences`: room for one more photo whose order differs.
    error = np.sqrt((net**2).sum() + (0.5 / fewest) ** 2)
    half = Z * _widening(fewest) * error if fewest > 1 else 2
    gap = value[:1] - value[1:]
    return _estimates(gap, np.clip([gap - half, gap + half], -1, 1), np.array([len(first)]))[0]


class _Sums:
    """Numerators and denominators summed by photo, `[photos, columns]`."""

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(self, photos: Photos, numerators: ArrayLike, denominators: ArrayLike) -> None:
        top, bottom = (np.asarray(terms, float) for terms in (numerators, denominators))
        top, bottom = np.broadcast_arrays(
            *(t[:, None] if t.ndim == 1 else t for t in (top, bottom))
        )
        known = np.isfinite(top) & np.isfinite(bottom)
        order = np.argsort(photos, kind="stable")
        order = order[known.any(1)[order]]
        starts = np.unique(photos[order], return_index=True)[1]
        self.top, self.bottom = (
            np.add.reduceat(np.where(known, terms, 0)[order], starts) for terms in (top, bottom)
        )
        values = np.where(known & (bottom != 0), top / bottom, np.nan)
        self.range = [extreme.reduce(values, initial=np.nan) for extreme in (np.fmin, np.fmax)]
        self.n = (known & (bottom != 0)).sum(0)
        self.photos = (self.bottom != 0).sum(0)
        self.value: Floats = self.top.sum(0) / self.bottom.sum(0)

    def variance(self) -> Floats:
        spread = ((self.top - self.value * self.bottom) ** 2).sum(0) / self.bottom.sum(0) ** 2
        return np.asarray(spread * self.photos / (self.photos - 1))

    def kish(self) -> Floats:
        """The sample's worth if each photo's items all came out alike."""
        return np.asarray(self.bottom.sum(0) ** 2 / (self.bottom**2).sum(0))

    def widening(self) -> Floats:
        return _widening(self.photos)

    def bootstrap(self, wanted: Mask) -> Floats:
        """Percentile bounds `[2, columns]`, widened as Student's t widens a normal interval."""
        bounds = np.full((2, len(wanted)), np.nan)
        wanted = wanted & (self.photos > 1) & (self.variance() > 1e-20)
        if not wanted.any():
            return bounds
        tops, bottoms = self.top[:, wanted], self.bottom[:, wanted]
        # Readings by layer all have one denominator, which is then resampled once.
        terms = np.hstack([tops, bottoms[:, :1] if (bottoms == bottoms[:, :1]).all() else bottoms])
        sums = np.vstack(
            [block.astype(float) @ terms for block in np.split(_weights(len(terms)), 50)]
        )
        top, bottom = np.hsplit(sums, [tops.shape[1]])
        shifts = np.sort(np.where(bottom != 0, top / bottom - self.value[wanted], 0).T)
        tail = DRAWS // 40
        factor = (self.widening() * np.sqrt(self.photos / (self.photos - 1)))[wanted]
        bounds[:, wanted] = self.value[wanted] + shifts[:, [tail - 1, -tail]].T * factor
        return bounds


@lru_cache(maxsize=8)
def _weights(photos: int) -> NDArray[np.uint8]:
    """How often each resample draws each photo, `[DRAWS, photos]`."""
    generator = np.random.default_rng(0)
    weights = np.empty((DRAWS, photos), np.uint8)
    for block in np.split(weights, 20):
        drawn = generator.integers(photos, size=block.shape)
        drawn += photos * np.arange(len(block))[:, None]
        block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
    return weights


def _widening(photos: ArrayLike) -> Floats:
    return np.asarray(scipy.special.stdtrit(np.maximum(np.asarray(photos) - 1, 1), 0.975) / Z)


def _effective_size(value: Floats, variance: Floats, least: Any, most: Any, evidence: Any) -> Any:
    """The independent items that would give this variance.

    Few photos with the outcome say little about clustering, so the size then leans to `least`.
    """
    measured = np.clip(np.nan_to_num(value * (1 - value) / variance), least, most)
    return least * (measured / least) ** (evidence / (evidence + 2))


def _wilson(value: Floats, size: Floats) -> Floats:
    rate, pull = np.clip(value, 0, 1), Z**2 / size
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return np.array([rate + pull / 2 - half, rate + pull / 2 + half]) / (1 + pull)


def _placements(scores: Floats, positive: Mask) -> tuple[Floats, Floats]:
    """Each column's AUROC, and each item's share of its sampling error."""
    shares = np.empty(scores.shape)
    for side, sign in ((~positive, -1), (positive, 1)):
        columns = zip(np.sort(scores[~side].T), scores[side].T, strict=True)
        # The rivals below an item, and half of those that tie with it.
        below = [
            rivals.searchsorted(own) + rivals.searchsorted(own, "right") for rivals, own in columns
        ]
        beaten = np.transpose(below) / (2 * (~side).sum())
        shares[side] = sign * (beaten - beaten.mean(0)) / side.sum()
    return beaten.mean(0), shares


def _estimates(values: Floats, bounds: Floats, n: NDArray[np.int_]) -> list[Estimate]:
    # Rounded, so that the order of a sum or the number of threads leaves no trace.
    low, high = np.round(bounds, 6) + 0.0
    values = np.round(values, 12) + 0.0
    table = np.array([values, np.minimum(low, values), np.maximum(high, values)])
    plain = table.astype(object)
    plain[~(np.isfinite(table) & np.isfinite(values))] = None
    return [Estimate(*column) for column in zip(*plain, n.tolist(), strict=True)]
