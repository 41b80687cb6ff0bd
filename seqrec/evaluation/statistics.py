"""Intervals and paired tests that count both sources of noise: which users were scored, and the seed.

A system is a list of per-user scores, one array for each seed, all for the same users. Seeds and users are
crossed random effects; docs/comparing.md gives the formula.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05

Seeds = Sequence[np.ndarray]


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    p: float
    """Two-sided, for a true mean of zero."""
    differing: int
    """The users whose value is not zero."""

    def clear(self, alpha: float = ALPHA) -> bool:
        """Whether the mean differs from zero. Too few users cannot show that, even if all of them agree."""
        return self.p < alpha and 2 * 0.5**self.differing < alpha


def estimate(seeds: Seeds, alpha: float = ALPHA) -> Estimate:
    """A system's mean score."""
    return _t_test(np.mean(seeds, 0), [_seed_noise(seeds, 1 / len(seeds))], alpha)


def difference(new: Seeds, baseline: Seeds, alpha: float = ALPHA, steady: bool = False) -> Estimate:
    """The mean of `new` less that of `baseline`. With one seed each, this is the paired t-test.

    A lone seed against several is taken to be as noisy as they are, unless it is `steady`: of a model
    that draws no random numbers.
    """
    borrowed = min(len(new), len(baseline)) == 1 and not steady
    noises = [_seed_noise(seeds, 1 / len(seeds) + borrowed) for seeds in (new, baseline)]
    return _t_test(np.mean(new, 0) - np.mean(baseline, 0), noises, alpha)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment: those below alpha include a false one with a chance of at most alpha."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def _seed_noise(seeds: Seeds, share: float) -> tuple[float, float]:
    """What `share` of a seed's variance adds to that over users, and its term in Satterthwaite's formula."""
    count, users = len(seeds), len(seeds[0])
    if count < 2 or users < 2:
        return 0.0, 0.0
    centre = np.mean(seeds, 0)
    between = np.var([scores.mean() for scores in seeds], ddof=1)
    # Part of that is each user's own luck with each seed, which the variance over users already holds.
    luck = sum(np.var(scores - centre, ddof=1) for scores in seeds) / (count - 1) / users
    return share * (between - luck), (share * between) ** 2 / (count - 1)


def _t_test(values: np.ndarray, noises: list[tuple[float, float]], alpha: float) -> Estimate:
    users, mean, differing = len(values), float(values.mean()), int(np.count_nonzero(values))
    if users < 2:
        return Estimate(mean, -math.inf, math.inf, 1.0, differing)
    over_users = values.var(ddof=1) / users
    added, doubt = np.sum(noises, 0)
    if added <= 0:  # seeds that happen to agree never narrow the interval
        added = doubt = 0
    variance = over_users + added
    if variance == 0:
        return Estimate(mean, mean, mean, float(mean == 0), differing)
    freedom = max(variance**2 / (over_users**2 / (users - 1) + doubt), 1)
    error = math.sqrt(variance)
    margin = error * float(stdtrit(freedom, 1 - alpha / 2))
    p = 2 * float(stdtr(freedom, -abs(mean) / error))
    return Estimate(mean, mean - margin, mean + margin, p, differing)
