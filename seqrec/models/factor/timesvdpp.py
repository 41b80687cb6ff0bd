"""TimeSVD++ (Koren, 2009): SVD++ with terms for the day t of the rating, and dev = sign(t − t̄_u)·|t − t̄_u|^β.

    r̂ = μ + (b_u + alpha_u·dev + b_ut) + (b_j + b_j,bin(t))·(1 + c_u + c_ut) + (u + a_u·dev + p_ut)·q_j

u is SVD++'s user vector, and t̄_u the user's mean training day. We count t − t̄_u in spans of the training
part, so one learning rate suits any log. Without a time, t is the day after the training part.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, pair_keys
from seqrec.data.windows import Windows
from seqrec.devices import upload
from seqrec.models.base import Model, Table, Training
from seqrec.models.factor.biased_mf import Rows
from seqrec.models.factor.span import DAY, Span, TimedRatingConfig
from seqrec.models.factor.svdpp import SVDPP
from seqrec.models.layers.stored import KeyedTable, Stored


class TimeSVDPPConfig(TimedRatingConfig):
    tables = ("implicit", "drifts", "days", "bins")

    kind: Literal["timesvdpp"] = "timesvdpp"
    bins: PositiveInt = 30
    """The number of periods, in each of which an item has a bias."""
    beta: float = Field(0.4, gt=0, le=1)
    """β, the power of a user's drift."""

    def build(self, facts: Facts) -> Model:
        return TimeSVDPP(self, facts)


class TimeSVDPP(SVDPP):
    """A state is the user's vector, the factors of b_j and of each bin's bias, and the user's bias."""

    reads_query_time = True

    def __init__(self, config: TimeSVDPPConfig, facts: Facts) -> None:
        super().__init__(config.dim, facts)
        self.config, self.span = config, Span()
        self.mean_days = Stored(np.zeros(facts.users + 1))
        self.drifts = Table(torch.zeros(facts.users, config.dim + 2), sparse=True)  # a_u, alpha_u, c_u
        self.days = KeyedTable(np.empty(0, np.int64), config.dim + 2)  # p_ut, b_ut, c_ut
        self.bins = Table(torch.zeros(len(facts.counts), config.bins))
        self.day_events = np.ones(1)

    def prime(self, training: Training) -> None:
        super().prime(training)
        self.span.measure(training)
        keys = [np.empty(0, np.int64)]
        for histories in training():
            sums = np.bincount(histories.owners, histories.times // DAY, len(histories))
            self.mean_days.array[histories.users] = sums / np.maximum(histories.lengths, 1)
            keys.append(_day_keys(histories.users[histories.owners], histories.times))
        distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
        self.days, self.day_events = KeyedTable(distinct, self.config.dim + 2), np.append(counts, 1)

    def encode(self, batch: Batch) -> torch.Tensor:
        users, times = batch.histories.users[batch.owners], batch.query_times
        if times is None:
            times = np.full(len(batch), self.span.last + DAY)
        apart = (times // DAY - self.mean_days.array[users]) / max(self.span.length / DAY, 1)
        dev = upload((np.sign(apart) * abs(apart) ** self.config.beta)[:, None], self.device, np.float32)
        drift, day = self.drifts(users), self.days(self._day_rows(users, times))
        user, factor = super().encode(batch) + dev * drift[:, :-1] + day[:, :-1], 1 + (drift + day)[:, -1:]
        bins = np.clip(self.span.steps(times, self.config.bins), 0, self.config.bins - 1)
        in_bin = F.one_hot(upload(bins, self.device), self.config.bins)
        return torch.cat([user[:, :-1], factor, factor * in_bin, user[:, -1:]], 1)

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        return states[:, :-1]

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return torch.cat([self.items(items), self.bins(items)], -1)

    def touched(self, users: Rows, items: Rows, targets: Windows) -> dict[str, Rows]:
        rows = self._day_rows(
            np.repeat(users.indices, targets.sizes), targets.histories.times[targets.events]
        )
        own = {"drifts": users, "days": Rows(rows, 1 / self.day_events[rows]), "bins": items}
        return super().touched(users, items, targets) | own

    def _day_rows(self, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.where(users == UNKNOWN, UNKNOWN, self.days.find(_day_keys(users, times)))


def _day_keys(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    return pair_keys(users, times // DAY)
