"""Ratings as a model's input. An event without one counts as average."""

import numpy as np

from seqrec.data.facts import RatingScale
from seqrec.data.histories import Histories

MOST_LEVELS = 11


def ratings_in(histories: Histories) -> np.ndarray:
    """NaN for an event without one."""
    return np.full(len(histories.items), np.nan) if histories.ratings is None else histories.ratings


def standardised(histories: Histories, scale: RatingScale) -> np.ndarray:
    return np.nan_to_num((ratings_in(histories) - scale.mean) / (scale.deviation or 1))


class Levels:
    """Evenly spaced values from the lowest rating to the highest: whole stars, or else half ones.

    A rating between two levels is split between them, so any scale works and its mean is kept.
    """

    def __init__(self, scale: RatingScale) -> None:
        star = 1 if scale.low % 1 == scale.high % 1 == 0 else 0.5
        count = min(max(round((scale.high - scale.low) / star) + 1, 2), MOST_LEVELS)
        self.values, self.mean = np.linspace(scale.low, scale.high, count), scale.mean
        self.step = float(self.values[1] - self.values[0]) or 1.0

    def __len__(self) -> int:
        return len(self.values)

    def reached(self, ratings: np.ndarray) -> np.ndarray:
        """(N, K): how much of each rating is at a level or above it."""
        ratings = np.maximum(np.nan_to_num(ratings, nan=self.mean), self.values[0])
        return np.clip((ratings[:, None] - self.values) / self.step + 1, 0, 1)

    def shares(self, ratings: np.ndarray) -> np.ndarray:
        """(N, K): how much of each rating is at each level."""
        return -np.diff(self.reached(ratings), axis=1, append=0)
