"""A yardstick: the items that share most users with a history's own (Deshpande and Karypis, 2004).

    s_j = Σ_i decay^age(i) · users(i and j) / (√(users(i) · users(j)) + shrink)

Each i keeps only its `neighbours` largest terms. It is among them itself, as in the library implicit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model, Training
from seqrec.models.counting.config import Sizes
from seqrec.models.counting.pairs import Pairs, PairsConfig, co_occurrences
from seqrec.models.counting.profiles import Favouring
from seqrec.models.counting.sparse import StoredMatrix, heaviest, stacked

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class ItemKnnConfig(PairsConfig):
    tried = {  # noqa: RUF012
        "decay": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0),
        "shrink": (0.0, 5.0, 20.0, 100.0, 500.0),
        "neighbours": (5, 20, 100, 300),
    }
    unfitted = ("decay",)

    kind: Literal["itemknn"] = "itemknn"
    neighbours: int = Field(100, ge=1, le=10_000)
    """The most similar items that are kept of each."""
    shrink: float = Field(20.0, ge=0)
    """Added to the cosine's denominator, so that a few shared users count for less."""

    def build(self, facts: Facts) -> Model:
        return ItemKnn(self, facts)

    def fit_seconds(self, sizes: Sizes) -> float:
        return 2e-7 * sizes.events + 2e-8 * sizes.together + 1e-5 * sizes.items

    def list_seconds(self, sizes: Sizes) -> float:
        return 2e-5 + 5e-8 * min(self.items_read(sizes) * self.neighbours, sizes.items)


class ItemKnn(Favouring):
    def __init__(self, config: ItemKnnConfig, facts: Facts) -> None:
        super().__init__(config.history, facts, backoff=1e-6)
        self.config, self.similar = config, StoredMatrix(len(facts.counts), len(facts.counts))

    def prime(self, training: Training) -> None:
        pairs, blocks = Pairs.of(training, len(self.items), self.config), []
        roots, shrink = np.sqrt(np.maximum(pairs.users, 1), dtype=np.float32), self.config.shrink
        for rows, shared in co_occurrences(pairs.had):
            if isinstance(shared, np.ndarray):
                values, own, others = shared, roots[rows, None], slice(None)
            else:
                values, own = shared.data, np.repeat(roots[rows], np.diff(shared.indptr))
                others = shared.indices.astype(np.intp)
            values *= pairs.worth[others] / (own * roots[others] + shrink)
            blocks.append(heaviest(shared, self.config.neighbours))
        self.similar.hold(stacked(blocks))

    def weigh(self, batch: Batch) -> csr_array:
        return self.by_latest(batch, self.config)

    def favoured(self, profiles: csr_array) -> csr_array:
        return profiles @ self.similar.matrix
