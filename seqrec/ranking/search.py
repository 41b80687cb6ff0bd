"""The best of the allowed items: from all scores, from those of a few items, or through an index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN
from seqrec.models.base import Model, Table
from seqrec.ranking import counted
from seqrec.ranking.index import Index
from seqrec.ranking.seen import SeenItems
from seqrec.ranking.top_k import Top, top_k

NARROW = 0.2
"""If at most this share of the items is allowed, it pays to copy their vectors and score only those."""


class Shelf(Model):
    """Fixed item vectors, scored against a model's queries, or else against the states themselves."""

    def __init__(self, vectors: torch.Tensor, model: Model | None = None) -> None:
        super().__init__()
        self.items, self.model = Table(vectors.detach(), trainable=False), model

    def encode(self, batch: Batch) -> torch.Tensor:
        """The vector of each prefix's last item."""
        return self.items(batch.recent(1)[:, 0])

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        return states if self.model is None else self.model.queries(states)

    def levels(self, states: torch.Tensor) -> torch.Tensor | None:
        return None if self.model is None else self.model.levels(states)


@dataclass(frozen=True)
class Search:
    scorer: Model
    allowed: np.ndarray | None = None
    """A mark for each item. None allows all."""
    index: Index | None = None

    def top(self, states: torch.Tensor, k: int, exclusions: Sequence[Batch | None]) -> list[Top]:
        """What `top_k` gives."""
        if self.index is None:
            return self._exact(states, k, exclusions)
        return [self._approximate(self.index, states, k, excluded) for excluded in exclusions]

    @cached_property
    def _share(self) -> float:
        return 1.0 if self.allowed is None else np.count_nonzero(self.allowed) / len(self.allowed)

    @cached_property
    def _narrowed(self) -> tuple[Shelf, np.ndarray, np.ndarray] | None:
        """A shelf of the allowed items; those items; and each item's place there, with `UNKNOWN`'s last."""
        if self.allowed is None or not 0 < self._share <= NARROW or not isinstance(self.scorer, Shelf):
            return None
        items, places = np.flatnonzero(self.allowed), np.full(len(self.allowed) + 1, UNKNOWN, np.int32)
        places[items] = np.arange(len(items))
        return Shelf(self.scorer.vectors(items), self.scorer.model), items, places

    def _exact(self, states: torch.Tensor, k: int, exclusions: Sequence[Batch | None]) -> list[Top]:
        if counted.suits(self.scorer) and len(states) > 1:  # for one, sorting the catalogue would not pay
            return counted.counted_top(self.scorer, states, k, exclusions, self.allowed)
        if self._narrowed is None:
            return top_k(self.scorer, states, k, exclusions, self.allowed)
        shelf, items, places = self._narrowed
        renamed = [
            None if e is None else replace(e, histories=e.histories.recode(places)) for e in exclusions
        ]
        missing = 0, max(k - len(items), 0)
        return [
            (
                F.pad(scores, missing, value=-torch.inf),
                F.pad(torch.from_numpy(items.take(found.cpu().numpy(), mode="clip")), missing),
            )
            for scores, found in top_k(shelf, states, k, renamed)
        ]

    def _approximate(self, index: Index, states: torch.Tensor, k: int, excluded: Batch | None) -> Top:
        """A list is taken from the shallowest search that leaves `k` items, or else from exact search."""
        queries = self.scorer.queries(states).cpu().numpy()
        scores, items = np.empty((len(states), k), np.float32), np.empty((len(states), k), np.int64)
        rows, seen = np.arange(len(states)), None if excluded is None else SeenItems(excluded)
        for depth in (depth for depth in index.efforts if depth * self._share >= k):
            found_scores, found = index.nearest(queries[rows], depth)
            offered = found != UNKNOWN
            if self.allowed is not None:
                offered &= self.allowed[found]
            if seen is not None:
                offered &= ~seen.has(rows[:, None], found)
            full = offered.sum(1) >= k
            kept = offered & (offered.cumsum(1) <= k) & full[:, None]
            scores[rows[full]], items[rows[full]] = (
                found_scores[kept].reshape(-1, k),
                found[kept].reshape(-1, k),
            )
            if not len(rows := rows[~full]):
                break
        if (levels := self.scorer.levels(states)) is not None:
            scores += levels.cpu().numpy()[:, None]
        if len(rows):
            (top,) = self._exact(
                states[rows.tolist()], k, [None if excluded is None else excluded.take(rows)]
            )
            scores[rows], items[rows] = (part.cpu().numpy() for part in top)
        return torch.from_numpy(scores), torch.from_numpy(items)
