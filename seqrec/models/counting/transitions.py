"""A yardstick: the items that followed a history's last ones in training.

    s_j = Σ_a decay^a T(item of age a → j)

T(i → j) is j's share of the targets in the `reach` baskets after one with i, where the n-th counts 1/n. Each
user counts once for a pair, where its items were closest.
"""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveInt

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import Histories, offsets_of, pair_keys, ranges
from seqrec.models.base import Model, Training
from seqrec.models.counting.audience import basket_numbers
from seqrec.models.counting.config import CountingConfig, Sizes
from seqrec.models.counting.profiles import WIDTH, Favouring, Read
from seqrec.models.counting.sparse import heaviest, rows_of
from seqrec.models.layers.stored import Stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BASKET_ITEMS = 100
"""Of a larger basket, only so many of the most popular items count as successors."""


class TransitionsConfig(CountingConfig):
    sequential = True
    dot_product = False

    kind: Literal["transitions"] = "transitions"
    recent: int = Field(10, ge=1, le=1000)
    """The number of latest baskets that are read."""
    decay: float = Field(0.7, gt=0, le=1)
    """Each of them counts this many times as much as the one after it."""
    reach: int = Field(5, ge=1, le=100)
    """So many later baskets count as an item's successors."""
    neighbours: PositiveInt = 100
    """The successors that are kept of each item."""
    shrink: float = Field(10.0, ge=0)
    """Added to the denominator of T, so that a rare item's few successors count for less."""
    pairs: int = Field(50_000_000, ge=1, le=10**9)
    """A log with more distinct transitions than about this is read in a uniform sample of users."""

    def build(self, facts: Facts) -> Model:
        return Transitions(self, facts)

    def fit_seconds(self, sizes: Sizes) -> float:
        return self.reach * sizes.events * (2e-7 + 6e-8 * min(sizes.basket, BASKET_ITEMS))

    def list_seconds(self, sizes: Sizes) -> float:
        read = min(sizes.history, self.recent * sizes.basket)
        return 2e-5 + 5e-8 * min(read * self.neighbours, sizes.items)


class Transitions(Favouring):
    def __init__(self, config: TransitionsConfig, facts: Facts) -> None:
        super().__init__(max(config.recent, WIDTH), facts, backoff=1e-6)
        self.config, self.offsets = config, Stored(np.zeros(len(facts.counts) + 1, np.int64))
        self.successors, self.shares = Stored(np.empty(0, np.int32)), Stored(np.empty(0, np.float32))

    def prime(self, training: Training) -> None:
        config, items = self.config, len(self.items)
        for counts in accumulate(map(self._counts, training())):
            if counts.nnz >= config.pairs:
                break
        sizes = np.diff(counts.indptr)
        sources = np.repeat(np.arange(items), sizes)
        popularity = self.items.weight.numpy()[counts.indices, 0]
        kept = np.lexsort((-popularity, -counts.data, sources))[ranges(0, sizes) < config.neighbours]
        self.offsets.array = offsets_of(np.minimum(sizes, config.neighbours))
        self.successors.array = counts.indices[kept]
        self.shares.array = (counts.data[kept] / (counts.sum(1) + config.shrink)[sources[kept]]).astype("f4")

    def _counts(self, histories: Histories) -> csr_array:
        """(items, items), for these users."""
        from scipy.sparse import csr_array

        items, owners, baskets = histories.items, histories.owners, basket_numbers(histories)
        size = baskets.max(initial=-1) + 1
        users, wanted = np.full(size + self.config.reach, -1), histories.is_target
        users[baskets] = owners
        popularity = 1e-6 + self.items.weight.numpy()[items[wanted], 0]
        bought = csr_array((popularity, (baskets[wanted], items[wanted])), (size, len(self.items)))
        bought = heaviest(bought, BASKET_ITEMS)
        own, rows = np.unique(pair_keys(owners, items), return_inverse=True)
        found = csr_array((len(own), len(self.items)))  # a row for each user and item
        for gap in range(1, self.config.reach + 1):
            early = np.flatnonzero(users[baskets + gap] == owners)
            later = csr_array((np.ones(len(early)), (rows[early], baskets[early] + gap)), (len(own), size))
            found = found.maximum((later @ bought).sign() / gap)
        sources = csr_array(
            (np.ones(len(own)), (own.astype(np.int32), np.arange(len(own)))), found.shape[::-1]
        )
        return (sources @ found).sorted_indices()

    def weigh(self, batch: Batch) -> csr_array:
        read = Read.of(batch, self.config.recent)
        return read.summed(read.first_in_basket() * self.config.decay**read.ages, len(self.items))

    def favoured(self, profiles: csr_array) -> csr_array:
        return profiles @ rows_of(
            self.shares.array, self.successors.array, self.offsets.array, len(self.items)
        )
