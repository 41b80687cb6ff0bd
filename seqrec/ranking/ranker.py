"""Histories to ranked items. Evaluation and recommendation both rank here, so they cannot disagree."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN
from seqrec.errors import Diverged
from seqrec.models.base import Model
from seqrec.ranking import counted
from seqrec.ranking.search import Search
from seqrec.ranking.states import states_of
from seqrec.ranking.top_k import Top, top_k

Seen = Literal["keep", "drop"]
POPULARITY = "popularity"


@dataclass(frozen=True)
class Lists:
    items: np.ndarray
    """(N, k), best first. `UNKNOWN` fills a list for which too few items are left."""
    scores: np.ndarray
    fallback: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    """(N,): whether a list is of popular items, as the model knows neither the user nor their items."""


@dataclass(frozen=True)
class Ranker:
    model: Model
    counts: np.ndarray
    """The training events of each item."""
    features: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of the `Facts` that the model was built from."""

    @cached_property
    def popularity(self) -> np.ndarray:
        """The scores for a wholly unknown user. Recent events count for more, if the log has times."""
        return self.features.get(POPULARITY, self.counts).astype(np.float32)

    @torch.no_grad()
    def rank(self, batch: Batch, k: int, *seen: Seen, search: Search | None = None) -> list[Lists]:
        """Each prefix's top `k`, with its own items kept, or dropped, or both in that order."""
        allowed, k = None if search is None else search.allowed, min(k, len(self.counts))
        shape = len(seen), len(batch), k
        scores, items = np.empty(shape, np.float32), np.empty(shape, np.int64)
        empty = batch.known().lengths == 0
        if empty.any():
            empty[empty] = ~self.model.knows(batch.histories.users[batch.owners[empty]])
            offered = np.where(True if allowed is None else allowed, self.popularity, -np.inf)
            scores[:, empty], items[:, empty] = (part.numpy() for part in torch.tensor(offered).topk(k))
            batch = batch.take(~empty)
        if len(batch):
            exclusions = [batch if way == "drop" else None for way in seen]
            find = self._top if search is None else search.top
            for number, top in enumerate(find(states_of(self.model, batch), k, exclusions)):
                scores[number, ~empty], items[number, ~empty] = (part.cpu().numpy() for part in top)
        if not (scores < np.inf).all():
            raise Diverged("the model's scores are not finite")
        return [
            Lists(*top, empty) for top in zip(np.where(scores > -np.inf, items, UNKNOWN), scores, strict=True)
        ]

    def _top(self, states: torch.Tensor, k: int, exclusions: list[Batch | None]) -> list[Top]:
        if counted.suits(self.model):
            return counted.counted_top(self.model, states, k, exclusions)
        return top_k(self.model, states, k, exclusions)
