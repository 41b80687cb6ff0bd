"""Popularity: as a yardstick that gives every history the same list, and as a start for other models."""

from typing import Literal

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Counting, Model, Table
from seqrec.models.counting.config import CountingConfig

PRIOR_UNIT = 8
"""A query holds this, and an item its prior divided by it, which leaves the angles between items alone."""


def log_popularity(counts: np.ndarray) -> np.ndarray:
    """With a mean of 0."""
    logs = np.log(np.maximum(counts, 1))
    return logs - logs.mean()


def skew(counts: np.ndarray) -> float:
    """What knowing popularity alone takes off the cross-entropy of the next item, in nats."""
    counts = np.maximum(counts, 1)
    return float(np.average(np.log(counts / counts.mean()), weights=counts))


class PopularConfig(CountingConfig):
    kind: Literal["popular"] = "popular"

    def build(self, facts: Facts) -> Model:
        return Popular(torch.tensor(facts.audience))


class Popular(Counting):
    window = 1

    def __init__(self, counts: torch.Tensor) -> None:
        super().__init__()
        self.items = Table(counts.float()[:, None], trainable=False)

    def encode(self, batch: Batch) -> torch.Tensor:
        return self.items.weight.new_ones(len(batch), 1)
