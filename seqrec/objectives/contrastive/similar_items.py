"""CoSeRec's most similar item: by the users that two items share, and later by their vectors too."""

import numpy as np
import torch
from torch import nn

from seqrec.data.histories import Histories
from seqrec.models.base import Model
from seqrec.objectives.base import PerPool, Step

FREQUENT_ITEMS = 1 << 14
"""Only so many are compared by their vectors."""
ROWS_AT_ONCE = 512


class SimilarItems(nn.Module):
    """Each kind of similarity is scaled to a greatest value of 1, and the higher one decides."""

    learned: torch.Tensor
    learned_scores: torch.Tensor

    def __init__(self, counts: np.ndarray) -> None:
        super().__init__()
        self.catalogue, self.frequent = len(counts), np.argsort(-counts, kind="stable")[:FREQUENT_ITEMS]
        self.register_buffer("learned", torch.zeros(len(self.frequent), dtype=torch.int64))
        self.register_buffer("learned_scores", torch.zeros(len(self.frequent)))
        self.table = PerPool(self._table)

    def forward(self, step: Step, items: np.ndarray) -> np.ndarray:
        """An item with no neighbour stands for itself."""
        return self.table(step)[items]

    @torch.no_grad()
    def learn(self, model: Model) -> None:
        """Compare the model's item vectors, for the pools from the next one on."""
        vectors, lows = model.items(self.frequent), []
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            products = vectors[rows] @ vectors.T
            lows.append(products.min())
            products.diagonal(start).fill_(-torch.inf)
            self.learned_scores[rows], self.learned[rows] = products.max(1)
        self.learned_scores -= torch.stack(lows).min()
        self.learned_scores /= self.learned_scores.max()

    def _table(self, pool: Histories) -> np.ndarray:
        best, scores = _by_users(pool, self.catalogue)
        better = self.learned_scores.cpu().numpy() > scores[self.frequent]
        best[self.frequent[better]] = self.frequent[self.learned.cpu().numpy()[better]]
        return best


def _by_users(pool: Histories, catalogue: int) -> tuple[np.ndarray, np.ndarray]:
    """Σ 1 / ln(1 + the user's items) over the users that two items share, divided by √(users_i · users_j)."""
    from scipy.sparse import csr_array, diags_array

    items, columns = np.unique(pool.items, return_inverse=True)
    has = csr_array((np.ones(len(columns)), (pool.owners, columns))).sign()
    by_user = has @ diags_array(has.sum(0) ** -0.5)
    by_item = (by_user.T @ diags_array(1 / np.log1p(np.maximum(has.sum(1), 1)))).tocsr()
    best, scores = np.arange(catalogue), np.zeros(catalogue)
    for start in range(0, len(items), ROWS_AT_ONCE):
        shared = by_item[start : start + ROWS_AT_ONCE] @ by_user  # no row is empty: an item has its own users
        rows = np.repeat(np.arange(shared.shape[0]), np.diff(shared.indptr))
        values = np.where(shared.indices == rows + start, 0, shared.data)
        tops = values == np.maximum.reduceat(values, shared.indptr[:-1])[rows]
        best[items[rows[tops] + start]] = items[shared.indices[tops]]
        scores[items[rows[tops] + start]] = values[tops]
    return best, scores / (scores.max() or 1)
