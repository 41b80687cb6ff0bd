"""A sample that stands in for a catalogue too large to score at every step."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    items: np.ndarray
    """Distinct and ascending."""
    log_weights: np.ndarray
    """The log-frequency correction: Σ weight·exp(logit) estimates the catalogue's sum without bias."""


class Sampler:
    """Draws items in proportion to the square root of their training counts, one from each equal stratum."""

    def __init__(self, counts: np.ndarray, size: int) -> None:
        self.size = size
        self.mass = np.sqrt(counts)
        self.cumulative = np.cumsum(self.mass)

    def draw(self, seed: tuple[int, ...], certain: np.ndarray) -> Sample:
        """The `certain` items count exactly once each, and the draws stand in for all the others."""
        stratum = self.cumulative[-1] / self.size
        points = (np.arange(self.size) + np.random.default_rng(seed).random(self.size)) * stratum
        drawn = np.searchsorted(self.cumulative[:-1], points)
        items, places = np.unique(np.concatenate([drawn, certain]), return_inverse=True)
        weights = np.bincount(places[: self.size], minlength=len(items)) * stratum / self.mass[items]
        weights[places[self.size :]] = 1
        return Sample(items, np.log(weights))
