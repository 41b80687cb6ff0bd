"""A yardstick: every history gets the items with the most training events of late."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from seqrec.data.facts import Facts
from seqrec.models.base import Model, Training
from seqrec.models.config import ModelConfig
from seqrec.models.counting.popular import Popular
from seqrec.models.factor.span import DAY, Span
from seqrec.registry import Need

USUAL_HALF_LIFE = 0.1
"""As a share of the training events' mean age."""


class RecentPopularConfig(ModelConfig):
    learns = False
    sequential = False

    kind: Literal["recentpopular"] = "recentpopular"
    half_life_days: float | None = Field(None, ge=1e-6)

    @property
    def needs(self) -> set[Need]:
        return {"times"}

    def build(self, facts: Facts) -> Model:
        return RecentPopular(self.half_life_days, facts)


class RecentPopular(Popular):
    """An event's weight halves with each half-life of its age. A score is the log of an item's sum."""

    def __init__(self, half_life_days: float | None, facts: Facts) -> None:
        super().__init__(torch.tensor(facts.counts))
        self.half_life_days, self.events = half_life_days, facts.counts.sum()

    def knows(self, users: np.ndarray) -> np.ndarray:
        """Its list is as good for a user without a history."""
        return np.ones(len(users), bool)

    def prime(self, training: Training) -> None:
        span, scores = Span(), np.full(len(self.items), -np.inf)
        span.measure(training)
        if self.half_life_days is None:
            ages = sum((span.last - part.times).sum(dtype=float) for part in training())
            half_life = max(USUAL_HALF_LIFE * ages / self.events, 1)
        else:
            half_life = self.half_life_days * DAY
        for part in training():
            np.logaddexp.at(scores, part.items, (part.times - span.last) * (math.log(2) / half_life))
        self.items.weight.copy_(torch.from_numpy(scores)[:, None])
