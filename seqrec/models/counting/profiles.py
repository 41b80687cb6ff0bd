"""The bases of the models that read a history as a profile: a weight for each of its items."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, Histories, offsets_of, pair_keys, ranges
from seqrec.devices import upload
from seqrec.models.base import Counting, PairModel, Table
from seqrec.models.counting.audience import basket_numbers
from seqrec.models.counting.config import CountingConfig, Sizes
from seqrec.models.counting.sparse import heaviest, rows_of, stacked

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WIDTH = 200
"""The usual number of items in a profile."""
WINDOW = 5
"""A profile is made from this many times as many events."""
NEGLIGIBLE = 1e-4
ONE = np.float32(1).view(np.int32)
"""A state holds item i as the i-th float after 1, since the float i would round a large index."""
OFFERS, ROWS_AT_ONCE = 4096, 256
"""The most items that a history's bonuses go to. With the rows, it bounds the memory for a batch."""


class ProfileConfig(CountingConfig):
    dot_product = False

    history: int = Field(WIDTH, ge=1, le=10_000)
    """The most items of a history that count. They are taken from five times as many of its last events."""
    decay: float = Field(0.8, gt=0, le=1)
    """An event counts this many times as much as one in the next basket."""

    @property
    def horizon(self) -> int | None:
        """Older baskets than so many would count for next to nothing, and are not read."""
        return None if self.decay == 1 else math.ceil(math.log(NEGLIGIBLE, self.decay))

    def items_read(self, sizes: Sizes) -> float:
        return min(sizes.history, (self.horizon or math.inf) * sizes.basket)

    def list_seconds(self, sizes: Sizes) -> float:
        return 2e-5 + 2e-7 * self.items_read(sizes)


@dataclass(frozen=True)
class Read:
    """The events of each prefix of a batch, one prefix after another."""

    histories: Histories
    rows: np.ndarray
    """The number of each one's prefix."""
    events: np.ndarray
    """Where each stands in `histories`."""
    ages: np.ndarray
    """The later baskets in its prefix."""
    ends: np.ndarray
    """Where each prefix ends."""

    @classmethod
    def of(cls, batch: Batch, baskets: int | None) -> Read:
        """With `baskets`, only so many of the last ones."""
        numbers, ends = basket_numbers(batch.histories), batch.ends
        last, starts = np.append(0, numbers)[ends], ends - batch.lengths
        if baskets is not None:
            starts = np.clip(np.searchsorted(numbers, last - baskets, "right"), starts, ends)
        rows, events = np.repeat(np.arange(len(batch)), ends - starts), ranges(starts, ends - starts)
        return cls(batch.histories, rows, events, last[rows] - numbers[events], ends)

    def latest(self) -> np.ndarray:
        """Whether each is the last event of its item in its prefix."""
        keys = pair_keys(self.histories.owners, self.histories.items)
        order, following = np.argsort(keys, kind="stable"), np.full(len(keys), len(keys))
        again = np.flatnonzero(np.diff(keys[order]) == 0)
        following[order[again]] = order[again + 1]
        return following[self.events] >= self.ends[self.rows]

    def first_in_basket(self) -> np.ndarray:
        """Whether each is the first of its item in its basket, among targets or among other events."""
        kinds = 2 * basket_numbers(self.histories) + self.histories.is_target
        firsts = np.zeros(len(kinds), bool)
        firsts[np.unique(pair_keys(kinds, self.histories.items), return_index=True)[1]] = True
        return firsts[self.events]

    def summed(self, weights: np.ndarray, items: int) -> csr_array:
        """(prefixes, items), from a weight for each event."""
        found = self.histories.items[self.events]
        kept = (weights > 0) & (found != UNKNOWN)
        offsets = offsets_of(np.bincount(self.rows[kept], minlength=len(self.ends)))
        matrix = rows_of(weights[kept], found[kept], offsets, items)
        matrix.sum_duplicates()
        return matrix


class Profiled(PairModel):
    """A state is the `width` heaviest items, and their weights. Popularity orders what has no score."""

    def __init__(self, width: int, facts: Facts, backoff: float) -> None:
        """Every item's score includes `backoff` times its number of users over the highest."""
        super().__init__()
        self.slots, self.window = min(width, len(facts.counts)), WINDOW * width
        popularity = torch.tensor(backoff * facts.audience / max(facts.audience.max(), 1))
        self.items = Table(popularity.float()[:, None], trainable=False)

    @abstractmethod
    def weigh(self, batch: Batch) -> csr_array:
        """(N, items), none negative."""

    def encode(self, batch: Batch) -> torch.Tensor:
        found = heaviest(self.weigh(batch), self.slots)
        sizes, states = np.diff(found.indptr), np.zeros((len(batch), 2, self.slots), np.float32)
        rows, places = np.repeat(np.arange(len(batch)), sizes), ranges(0, sizes)
        states[rows, 0, places], states[rows, 1, places] = (found.indices + ONE).view(np.float32), found.data
        return upload(states.reshape(len(batch), 2 * self.slots), self.device, np.float32)

    def profiles(self, states: torch.Tensor) -> csr_array:
        items, weights = np.hsplit(states.cpu().numpy(), 2)
        filled = items > 0
        offsets = offsets_of(np.count_nonzero(filled, 1))
        return rows_of(weights[filled], items[filled].view(np.int32) - ONE, offsets, len(self.items))

    def by_latest(self, batch: Batch, config: ProfileConfig) -> csr_array:
        """Each item weighs `decay` to the age of its last event. Of too many, the latest are kept."""
        read = Read.of(batch, config.horizon)
        found = heaviest(read.summed((self.window - read.ages) * read.latest(), len(self.items)), self.slots)
        found.data = config.decay ** (self.window - found.data)
        return found


class Favouring(Profiled, Counting):
    """A profile earns some items a bonus."""

    def favoured(self, profiles: csr_array) -> csr_array:
        """The bonuses. By default they are the profile itself."""
        return profiles

    def bonuses(self, states: torch.Tensor) -> csr_array:
        blocks = (self.favoured(self.profiles(block)) for block in states.split(ROWS_AT_ONCE))
        return stacked([heaviest(block, max(OFFERS, self.slots)) for block in blocks])

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        found = self.bonuses(states)[:, items].tocoo()
        cells = upload(found.col, out.device), upload(found.row, out.device)
        out.copy_(self.items(items)).index_put_(cells, upload(found.data, out.device, np.float32), True)

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        found = self.bonuses(states)[np.arange(len(states))[:, None], items].toarray() * (items != UNKNOWN)
        return self.items(items)[..., 0] + upload(found, self.device, np.float32)
