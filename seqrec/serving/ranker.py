"""Histories to ranked items. Evaluation and recommendation both rank here, so they cannot disagree."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.errors import Diverged
from seqrec.models.base import Model
from seqrec.serving.top_k import top_k

Seen = Literal["keep", "drop"]

CPU_EVENTS, GPU_EVENTS = 1 << 12, 1 << 18
"""Events encoded at once."""


@dataclass(frozen=True)
class Lists:
    items: np.ndarray
    """(N, k), best first. `UNKNOWN` fills a list for which too few items are left."""
    scores: np.ndarray


@dataclass(frozen=True)
class Ranker:
    model: Model
    counts: torch.Tensor
    """The training events of each item. A history without a known item gets the most frequent ones."""

    @torch.no_grad()
    def rank(self, histories: Histories, k: int, *seen: Seen) -> list[Lists]:
        """Each history's top `k`, with its own items kept, or dropped, or both in that order."""
        self.model.eval()
        histories = histories.known()
        k = min(k, len(self.counts))
        shape = len(seen), len(histories), k
        scores, items = np.empty(shape, np.float32), np.empty(shape, np.int64)
        empty = histories.lengths == 0
        if empty.any():
            scores[:, empty], items[:, empty] = (part.numpy() for part in self.counts.topk(k))
        # Histories of like length pack into narrow rows, which makes attention cheap.
        order = np.argsort(histories.lengths, kind="stable")[empty.sum() :]
        if len(order):
            histories = histories.take(order)
            exclusions = [histories if way == "drop" else None for way in seen]
            for number, top in enumerate(top_k(self.model, self._states(histories), k, exclusions)):
                scores[number, order], items[number, order] = (part.cpu().numpy() for part in top)
        if not (scores < np.inf).all():
            raise Diverged("the model's scores are not finite")
        return list(map(Lists, np.where(scores > -np.inf, items, UNKNOWN), scores))

    def _states(self, histories: Histories) -> torch.Tensor:
        """The state after each history's last event."""
        device = self.model.items.weight.device
        recent = histories.tail(self.model.window)
        events = CPU_EVENTS if device.type == "cpu" else GPU_EVENTS
        cuts = np.flatnonzero(np.diff(recent.starts // events)) + 1
        states = [
            self.model.encode(Batch.pack(recent.take(rows), np.ones_like(rows), device))
            for rows in np.split(np.arange(len(recent)), cuts)
        ]
        return torch.cat(states)
