"""A yardstick: the items of the sessions, or users, most like a history (V-SKNN; Ludewig and Jannach, 2018).

    sim(n) = Σ decay^age(i) over the history's items i in n, divided by √|n|
    s_j = users(j)^-rarity · Σ sim(n)^sharpness over the nearest n that hold j

As in VMIS-kNN (Kersbergen et al., 2022), each item knows only its latest sessions. The paper weighs a
neighbour once more by the age of the last shared item; here `sharpness` does that.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import offsets_of, ranges
from seqrec.models.base import Model, Training
from seqrec.models.counting.config import Sizes
from seqrec.models.counting.pairs import Pairs, PairsConfig
from seqrec.models.counting.profiles import Favouring
from seqrec.models.counting.sparse import StoredMatrix, heaviest, rows_of
from seqrec.models.layers.stored import Stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SessionKnnConfig(PairsConfig):
    tried = {  # noqa: RUF012
        "decay": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0),
        "neighbours": (5, 20, 50, 100, 200, 500, 1000),
        "sharpness": (1.0, 2.0, 3.0, 5.0, 8.0),
        "rarity": (0.0, 0.15, 0.3, 0.5),
    }
    unfitted = tuple(tried)

    kind: Literal["sessionknn"] = "sessionknn"
    neighbours: int = Field(200, ge=1, le=10_000)
    """The most similar sessions that vote."""
    sample: int = Field(500, ge=1, le=100_000)
    """They are sought among so many of the latest sessions of each item."""
    sharpness: float = Field(2.0, gt=0, le=10)
    """A session's vote is its similarity, over the nearest one's, to this power."""
    rarity: float = Field(0.15, ge=0, le=1)
    """An item's votes are divided by its number of sessions to this power."""

    def build(self, facts: Facts) -> Model:
        return SessionKnn(self, facts)

    def fit_seconds(self, sizes: Sizes) -> float:
        return 3e-7 * sizes.events

    def list_seconds(self, sizes: Sizes) -> float:
        candidates = self.items_read(sizes) * min(sizes.audience, self.sample)
        votes = min(candidates, self.neighbours) * sizes.together / sizes.pairs
        return 3e-5 + 1e-8 * (candidates + votes) + 5e-8 * min(votes, sizes.items)


class SessionKnn(Favouring):
    def __init__(self, config: SessionKnnConfig, facts: Facts) -> None:
        items = len(facts.counts)
        super().__init__(config.history, facts, backoff=1e-4)
        self.config = config
        self.holders, self.sessions = StoredMatrix(items, 0), StoredMatrix(0, items)
        self.audience = Stored(np.ones(items, np.float32))

    def prime(self, training: Training) -> None:
        pairs = Pairs.of(training, len(self.items), self.config)
        sessions = pairs.had[np.argsort(-pairs.last_times, kind="stable")]
        holders = sessions.T.tocsr()
        sizes = np.minimum(np.diff(holders.indptr), self.config.sample)
        used, columns = np.unique(holders.indices[ranges(holders.indptr[:-1], sizes)], return_inverse=True)
        sessions = sessions[used]
        sessions.data = pairs.worth[sessions.indices]
        self.sessions.hold(sessions)
        self.holders.hold(
            rows_of(np.diff(sessions.indptr)[columns] ** -0.5, columns, offsets_of(sizes), len(used))
        )
        self.audience.array = pairs.users.astype(np.float32)

    def weigh(self, batch: Batch) -> csr_array:
        return self.by_latest(batch, self.config)

    def favoured(self, profiles: csr_array) -> csr_array:
        nearest = heaviest(profiles @ self.holders.matrix, self.config.neighbours)
        sizes = np.diff(nearest.indptr)
        tops = np.maximum.reduceat(nearest.data, nearest.indptr[:-1][sizes > 0])
        nearest.data = (nearest.data / np.repeat(tops, sizes[sizes > 0])) ** self.config.sharpness
        votes = nearest @ self.sessions.matrix
        votes.data *= self.audience.array.take(votes.indices) ** -self.config.rarity
        return votes
