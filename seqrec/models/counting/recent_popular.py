"""A yardstick: every history gets the items with the most users of late."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from seqrec.data.facts import Facts
from seqrec.data.histories import SECOND
from seqrec.models.base import Model, Training
from seqrec.models.counting.audience import later_ticks, once_each, ticks_of
from seqrec.models.counting.config import CountingConfig
from seqrec.models.counting.popular import Popular
from seqrec.registry import Need

USUAL_HALF_LIFE = 0.1
"""As a share of the events' mean age. That is counted in later events, so a wrong date moves no other."""
DOUBTED = 0.01
"""Ages in days are counted back from before this share of the latest events, whose dates may be wrong."""


class RecentPopularConfig(CountingConfig):
    kind: Literal["recentpopular"] = "recentpopular"
    half_life_days: float | None = Field(None, ge=1e-6)
    """The age at which a user counts half. By default a tenth of the mean age, counted in later events."""

    @property
    def needs(self) -> set[Need]:
        return {"times"}

    def build(self, facts: Facts) -> Model:
        return RecentPopular(self.half_life_days, facts)


class RecentPopular(Popular):
    """A user's weight halves with each half-life since they had the item. A score is the log of the sum."""

    def __init__(self, half_life_days: float | None, facts: Facts) -> None:
        super().__init__(torch.tensor(facts.audience))
        self.half_life_days, self.events = half_life_days, facts.audience.sum()

    def knows(self, users: np.ndarray) -> np.ndarray:
        """Its list is as good for a user without a history."""
        return np.ones(len(users), bool)

    def prime(self, training: Training) -> None:
        training, scores = once_each(training), np.full(len(self.items), -np.inf)
        ticks = ticks_of(training, self.events)
        if not len(ticks):
            return
        usual = max(USUAL_HALF_LIFE * later_ticks(ticks, ticks).mean(), 1)
        now = ticks[-1 - int(DOUBTED * len(ticks))]
        for part in training():
            if self.half_life_days is None:
                halvings = later_ticks(ticks, part.times) / usual
            else:
                halvings = np.maximum(now - part.times, 0) / (self.half_life_days * 86_400 * SECOND)
            np.logaddexp.at(scores, part.items, -math.log(2) * halvings)
        scores[np.isinf(scores)] = scores[np.isfinite(scores)].min() - 1  # never a target, but still on offer
        self.items.weight.copy_(torch.from_numpy(scores)[:, None])
