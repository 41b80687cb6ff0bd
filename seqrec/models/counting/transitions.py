"""A yardstick: the items that followed a history's last ones in training.

    s_j = Σ_a decay^a T(item of age a → j)

T(i → j) is j's share of the events within `reach` after one of i, where the n-th counts 1/n. Each user
counts once for a pair, where its items were closest.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from seqrec.data.facts import Facts
from seqrec.data.histories import offsets_of, pair_keys, ranges
from seqrec.models.base import Model, Training
from seqrec.models.config import ModelConfig
from seqrec.models.counting.last_items import Entries, LastItems
from seqrec.models.layers.stored import Stored


class TransitionsConfig(ModelConfig):
    learns = False
    seeded = False
    dot_product = False

    kind: Literal["transitions"] = "transitions"
    recent: int = Field(10, ge=1, le=1000)
    """The number of latest items that are read."""
    decay: float = Field(0.7, gt=0, le=1)
    """Each of them counts this many times as much as the one after it."""
    reach: int = Field(5, ge=1, le=100)
    """So many later events count as an item's successors."""
    neighbours: PositiveInt = 100
    """The successors that are kept of each item."""
    shrink: float = Field(10.0, ge=0)
    """Added to the denominator of T, so that a rare item's few successors count for less."""

    def build(self, facts: Facts) -> Model:
        return Transitions(self, facts)


class Transitions(LastItems):
    def __init__(self, config: TransitionsConfig, facts: Facts) -> None:
        super().__init__(config.recent, facts, backoff=1e-6)
        self.config, self.offsets = config, Stored(np.zeros(len(facts.counts) + 1, np.int64))
        self.successors, self.shares = Stored(np.empty(0, np.int32)), Stored(np.empty(0, np.float32))

    def prime(self, training: Training) -> None:
        from scipy.sparse import csr_array

        config, shape = self.config, (len(self.items),) * 2
        counts = csr_array(shape)
        for histories in training():
            items, positions = histories.items, ranges(0, histories.lengths)
            own, rows = np.unique(pair_keys(histories.owners, items), return_inverse=True)
            found = csr_array((len(own), shape[1]))  # a row for each user and item
            for gap in range(1, config.reach + 1):
                later = np.flatnonzero(positions >= gap)
                pairs = csr_array((np.ones(len(later)), (rows[later - gap], items[later])), found.shape)
                found = found.maximum(pairs.sign() / gap)
            found = found.tocoo()
            counts += csr_array((found.data, (own[found.row].astype(np.int32), found.col)), shape)
        sizes = np.diff(counts.indptr)
        sources = np.repeat(np.arange(shape[0]), sizes)
        popularity = self.items.weight.numpy()[counts.indices, 0]
        kept = np.lexsort((-popularity, -counts.data, sources))[ranges(0, sizes) < config.neighbours]
        self.offsets.array = offsets_of(np.minimum(sizes, config.neighbours))
        self.successors.array = counts.indices[kept]
        self.shares.array = (counts.data[kept] / (counts.sum(1) + config.shrink)[sources[kept]]).astype("f4")

    def follow(self, rows: np.ndarray, ages: np.ndarray, items: np.ndarray) -> Entries:
        starts = self.offsets.array[items]
        sizes = self.offsets.array[items + 1] - starts
        entries = ranges(starts, sizes)
        scores = np.repeat(self.config.decay**ages, sizes) * self.shares.array[entries]
        return scores, (np.repeat(rows, sizes), self.successors.array[entries])
