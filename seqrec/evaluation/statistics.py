"""Intervals and paired tests that count both sources of noise: which users were scored, and the seed.

A system is a list of per-user scores, one array for each seed, all for the same users. Seeds and users are
crossed random effects; docs/judging.md gives the formula.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from seqrec.evaluation.options import ALPHA

LEAST_P = 1e-30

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


class _Noise(NamedTuple):
    """What a system's seeds add to the variance of a mean."""

    variance: float
    luck: float
    """The part of it that is each user's own luck with each seed, which the variance over users holds too."""
    freedom: int


def estimate(seeds: Seeds, alpha: float = ALPHA) -> Estimate:
    """A system's mean score."""
    return _test(np.mean(seeds, 0), [seeds], alpha, borrowed=False)


def difference(new: Seeds, baseline: Seeds, alpha: float = ALPHA, steady: bool = False) -> Estimate:
    """The mean of `new` less that of `baseline`. With one seed each, this is the paired t-test.

    A lone seed against several is taken to be as noisy as they are, unless it is `steady`: of a model
    that draws no random numbers.
    """
    borrowed = min(len(new), len(baseline)) == 1 and not steady
    return _test(np.mean(new, 0) - np.mean(baseline, 0), [new, baseline], alpha, borrowed)


def holm(family: Sequence[Estimate]) -> list[Estimate]:
    """With Holm's p-values: those below alpha include a false one with a chance of at most alpha."""
    p_values = np.array([found.p for found in family])
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    corrected = np.minimum(stepped, 1)[np.argsort(order)].tolist()
    return [replace(found, p=p) for found, p in zip(family, corrected, strict=True)]


def _test(values: np.ndarray, systems: list[Seeds], alpha: float, borrowed: bool) -> Estimate:
    users, mean, differing = len(values), float(values.mean()), int(np.count_nonzero(values))
    if users < 2:
        return Estimate(mean, -math.inf, math.inf, 1.0, differing)
    over_users = values.var(ddof=1) / users
    noises = [noise for seeds in systems if (noise := _noise_of(seeds, 1 / len(seeds) + borrowed))]
    freedoms = sorted(noise.freedom for noise in noises)
    if not noises or (len(noises) == 2 and freedoms[0] >= 2 and freedoms[1] <= 2 * freedoms[0]):
        margin, p = _satterthwaite(mean, over_users, users, noises, alpha)
    else:
        margin, p = _banerjee(mean, over_users, users, noises, alpha)
    return Estimate(mean, mean - margin, mean + margin, p, differing)


def _noise_of(seeds: Seeds, share: float) -> _Noise | None:
    """Of `share` of one seed. A lone seed shows none, and nor do seeds that give the same scores."""
    means, centre, freedom = [scores.mean() for scores in seeds], np.mean(seeds, 0), len(seeds) - 1
    if min(means) == max(means):
        return None
    luck = sum(np.var(scores - centre, ddof=1) for scores in seeds) / freedom / len(centre)
    return _Noise(share * float(np.var(means, ddof=1)), share * luck, freedom)


def _satterthwaite(
    mean: float, over_users: float, users: int, noises: list[_Noise], alpha: float
) -> tuple[float, float]:
    """The interval's half width, and p."""
    added = max(sum(noise.variance - noise.luck for noise in noises), 0)  # agreement never narrows it
    if (variance := over_users + added) == 0:
        return 0, float(mean == 0)
    doubt = over_users**2 / (users - 1) + (_doubt(noises) if added else 0)
    freedom, error = max(variance**2 / doubt, 1), math.sqrt(variance)
    return error * _quantile(freedom, alpha), 2 * float(stdtr(freedom, -abs(mean) / error))


def _banerjee(
    mean: float, over_users: float, users: int, noises: list[_Noise], alpha: float
) -> tuple[float, float]:
    """For few seeds, whose noise Satterthwaite's formula takes as known whenever they happen to agree.

    Here they keep the quantile of their own degrees of freedom, however small their share seems.
    """
    over_seeds, rest = sum(n.variance for n in noises), max(over_users - sum(n.luck for n in noises), 0)
    freedom = min(over_seeds**2 / _doubt(noises), 2 * min(noise.freedom for noise in noises))

    def margin(level: float) -> float:
        usual, wide = _quantile(users - 1, level), _quantile(freedom, level)
        return math.sqrt(max(usual**2 * over_users, usual**2 * rest + wide**2 * over_seeds))

    return margin(alpha), _level_at(margin, abs(mean))


def _level_at(margin: Callable[[float], float], distance: float) -> float:
    """The level whose interval just reaches so far."""
    from scipy.optimize import brentq

    if margin(LEAST_P) <= distance:
        return LEAST_P
    if margin(1) >= distance:
        return 1.0
    return math.exp(brentq(lambda log: margin(math.exp(log)) - distance, math.log(LEAST_P), 0))


def _doubt(noises: list[_Noise]) -> float:
    """The denominator in Satterthwaite's formula."""
    return sum(noise.variance**2 / noise.freedom for noise in noises)


def _quantile(freedom: float, alpha: float) -> float:
    return -float(stdtrit(freedom, alpha / 2))
