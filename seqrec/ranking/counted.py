"""Exact top-k for a counting model, at a cost that does not grow with the catalogue.

A long history brings both many prefixes and many items, so scoring all for all would cost its square.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, pair_keys, ranges
from seqrec.models.base import Counting, Model
from seqrec.models.counting.sparse import heaviest
from seqrec.ranking.seen import SeenItems
from seqrec.ranking.top_k import Top

FEW_ITEMS = 4096
"""Up to so many, it is as quick to score them all."""
STATES_AT_ONCE = 1 << 11


def suits(model: Model) -> TypeGuard[Counting]:
    return isinstance(model, Counting) and len(model.items) > FEW_ITEMS


def counted_top(
    model: Counting,
    states: torch.Tensor,
    k: int,
    exclusions: Sequence[Batch | None],
    allowed: np.ndarray | None = None,
) -> list[Top]:
    """What `top_k` gives. A list can hold only items with a bonus, and the best `k` by their own scores."""
    own = model.items.weight[:, 0].cpu().numpy()
    own = own if allowed is None else np.where(allowed, own, -np.inf)
    order = np.argsort(-own, kind="stable")
    seens = [None if excluded is None else SeenItems(excluded) for excluded in exclusions]
    first = np.broadcast_to(order[:k], (len(states), k))
    heads = [first if seen is None else seen.first_unseen(order, k) for seen in seens]
    tops: list[list[Top]] = [[] for _ in seens]
    for start in range(0, len(states), STATES_AT_ONCE):
        part = slice(start, start + STATES_AT_ONCE)
        totals = model.bonuses(states[part])
        totals.data = own.take(totals.indices) + totals.data.astype(np.float32, copy=False)
        for found, seen, all_heads in zip(tops, seens, heads, strict=True):
            best = heaviest(totals, k if seen is None else k + seen.batch.lengths[part])
            sizes, head = np.diff(best.indptr), all_heads[part]
            rows, columns = np.repeat(np.arange(len(head)), sizes), k + ranges(0, sizes)
            items = np.pad(head, ((0, 0), (0, sizes.max())), constant_values=UNKNOWN)
            scores = np.where(items == UNKNOWN, -np.inf, own[items])
            twice = np.isin(pair_keys(np.arange(len(head))[:, None], head), pair_keys(rows, best.indices))
            scores[:, :k][twice] = -np.inf
            items[rows, columns] = best.indices
            hidden = seen is not None and seen.has(start + rows, best.indices)
            scores[rows, columns] = np.where(hidden, -np.inf, best.data)
            top = torch.from_numpy(scores).topk(k)
            found.append((top.values, torch.from_numpy(items).gather(1, top.indices)))
    return [(torch.cat([s for s, _ in found]), torch.cat([items for _, items in found])) for found in tops]
