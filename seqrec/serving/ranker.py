"""Histories to ranked items. Evaluation and recommendation both rank here, so they cannot disagree."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN
from seqrec.errors import Diverged
from seqrec.models.base import Model
from seqrec.serving.states import states_of
from seqrec.serving.top_k import top_k

Seen = Literal["keep", "drop"]
POPULARITY = "popularity"


@dataclass(frozen=True)
class Lists:
    items: np.ndarray
    """(N, k), best first. `UNKNOWN` fills a list for which too few items are left."""
    scores: np.ndarray


@dataclass(frozen=True)
class Ranker:
    model: Model
    counts: np.ndarray
    """The training events of each item."""
    features: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of the `Facts` that the model was built from."""

    @property
    def popularity(self) -> np.ndarray:
        """The scores for a wholly unknown user. Recent events count for more, if the log has times."""
        return self.features.get(POPULARITY, self.counts).astype(np.float32)

    @torch.no_grad()
    def rank(self, batch: Batch, k: int, *seen: Seen) -> list[Lists]:
        """Each prefix's top `k`, with its own items kept, or dropped, or both in that order."""
        k = min(k, len(self.counts))
        shape = len(seen), len(batch), k
        scores, items = np.empty(shape, np.float32), np.empty(shape, np.int64)
        batch = batch if self.model.scale else batch.known()
        empty = (batch.lengths == 0) & (self.model.scale is None)
        empty[empty] = ~self.model.knows(batch.histories.users[batch.owners[empty]])
        if empty.any():
            scores[:, empty], items[:, empty] = (
                part.numpy() for part in torch.tensor(self.popularity).topk(k)
            )
        if not empty.all():
            batch = batch.take(~empty)
            exclusions = [batch if way == "drop" else None for way in seen]
            for number, top in enumerate(top_k(self.model, states_of(self.model, batch), k, exclusions)):
                scores[number, ~empty], items[number, ~empty] = (part.cpu().numpy() for part in top)
        if not (scores < np.inf).all():
            raise Diverged("the model's scores are not finite")
        return list(map(Lists, np.where(scores > -np.inf, items, UNKNOWN), scores))
