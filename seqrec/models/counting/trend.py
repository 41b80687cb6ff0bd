"""How many more users than usual each item has had of late.

Training teaches a model the items' average popularity. Adding the log of this ratio to its scores moves it to
the end of the log. How far back "of late" reaches, and how few events are believed, is chosen by forecasting
the last training events from those before them.
"""

import itertools
import math

import numpy as np

from seqrec.models.base import Training
from seqrec.models.counting.audience import Clock, ages_by, once_each

HALF_LIVES = (0.01, 0.03, 0.1, 0.3)
FORECAST = 0.1
"""The age up to which events are forecast. Like the half-lives, it is a share of the events' mean age."""
DOUBTS = (1.0, 3.0, 10.0, 30.0)
"""So many events are added to both sides of an item's ratio."""


def log_trends(training: Training, counts: np.ndarray, clock: Clock) -> np.ndarray:
    """`counts` are each item's distinct users. Zeros if no trend forecasts better than none."""
    training = once_each(training)
    ages_of = ages_by(clock, training, counts.sum())
    mean_age = max(sum(ages_of(part).sum(dtype=float) for part in training()) / counts.sum(), 1)
    cut, items = math.ceil(FORECAST * mean_age), len(counts)
    latest = np.zeros(items)
    recent_now, recent_then = np.zeros((2, len(HALF_LIVES), items))
    for part in training():
        ages = ages_of(part)
        old = ages >= cut
        np.add.at(latest, part.items[~old], 1)
        for now, then, share in zip(recent_now, recent_then, HALF_LIVES, strict=True):
            np.add.at(now, part.items, np.exp2(-ages / (share * mean_age)))
            np.add.at(then, part.items[old], np.exp2((cut - ages[old]) / (share * mean_age)))

    known = counts > latest
    before, latest = (counts - latest)[known], latest[known]
    if not latest.any():
        return np.zeros(items)

    def likelihood(ratios: np.ndarray) -> float:
        return latest @ np.log(before * ratios / (before * ratios).sum())

    fits = {
        (number, doubt): likelihood(_ratios(recent_then[number, known], before, doubt))
        for number, doubt in itertools.product(range(len(HALF_LIVES)), DOUBTS)
    }
    number, doubt = max(fits, key=fits.__getitem__)
    if fits[number, doubt] <= likelihood(np.ones(1)):
        return np.zeros(items)
    return np.log(_ratios(recent_now[number], counts, doubt))


def _ratios(recent: np.ndarray, counts: np.ndarray, doubt: float) -> np.ndarray:
    return (recent + doubt) / (counts * (recent.sum() / counts.sum()) + doubt)
