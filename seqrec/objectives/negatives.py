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

    def draw(self, seed: tuple[int, ...]) -> Sample:
        rng = np.random.default_rng(seed)
        stratum = self.cumulative[-1] / self.size
        points = (np.arange(self.size) + rng.random(self.size)) * stratum
        items, times = np.unique(np.searchsorted(self.cumulative[:-1], points), return_counts=True)
        return Sample(items, np.log(times * stratum / self.mass[items]))
