"""Exact top-k for a counting model, at a cost that does not grow with the catalogue.

A long history brings both many prefixes and many items, so scoring all for all would cost its square.
"""

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, ranges
from seqrec.models.base import Counting
from seqrec.ranking.seen import SeenItems
from seqrec.ranking.top_k import Top

FEW_ITEMS = 4096
"""Up to so many, it is as quick to score them all."""
STATES_AT_ONCE = 1 << 11


def counted_top(model: Counting, states: torch.Tensor, k: int, excluded: Batch | None) -> Top:
    """What `top_k` gives. A list can hold only items with a bonus, and the best `k` by their own scores."""
    own = model.items.weight[:, 0].cpu().numpy()
    order, seen = np.argsort(-own, kind="stable"), None if excluded is None else SeenItems(excluded)
    heads = np.broadcast_to(order[:k], (len(states), k)) if seen is None else seen.first_unseen(order, k)
    tops = []
    for start in range(0, len(states), STATES_AT_ONCE):
        part = slice(start, start + STATES_AT_ONCE)
        bonuses, head = model.bonuses(states[part]), heads[part]
        sizes = np.diff(bonuses.indptr)
        rows, columns, favoured = (
            np.repeat(np.arange(len(head)), sizes),
            k + ranges(0, sizes),
            bonuses.indices,
        )
        items = np.pad(head, ((0, 0), (0, sizes.max())), constant_values=UNKNOWN)
        scores = np.where(items == UNKNOWN, -np.inf, own[items])
        scores[:, :k][bonuses[np.arange(len(head))[:, None], head].toarray() > 0] = -np.inf  # or twice
        items[rows, columns] = favoured
        hidden = (bonuses.data == 0) | (seen is not None and seen.has(start + rows, favoured))
        scores[rows, columns] = np.where(hidden, -np.inf, own[favoured] + bonuses.data.astype(np.float32))
        best = torch.from_numpy(scores).topk(k)
        tops.append((best.values, torch.from_numpy(items).gather(1, best.indices)))
    return torch.cat([scores for scores, _ in tops]), torch.cat([items for _, items in tops])
