"""Exact top-k over a catalogue of any size, a tile of scores at a time."""

import math

import numpy as np
import torch

from seqrec.data.histories import Histories
from seqrec.devices import upload
from seqrec.models.base import Model

CPU_TILE = (1 << 22, 1 << 15)
"""The most scores, and the most items, in a tile."""
GPU_TILE = (1 << 27, 1 << 18)


def top_k(
    model: Model, states: torch.Tensor, k: int, excluded: Histories | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The best items for each state and their fp32 scores, best first, each (N, min(k, catalogue)).

    State i is not offered the items of `excluded` history i. Where too few are left, scores are -inf.
    """
    catalogue = len(model.items)
    k = min(k, catalogue)
    tile_scores, tile_items = CPU_TILE if states.is_cpu else GPU_TILE
    width = min(catalogue, max(tile_items, k))
    group = max(math.isqrt(width // k), 1)
    height = max(min(tile_scores // width, len(states)), 1)
    buffer = states.new_empty((width + group) * height)
    scores = states.new_empty(len(states), k)
    items = torch.empty_like(scores, dtype=torch.int64)
    for start in range(0, len(states), height):
        rows = slice(start, start + height)
        chunk = states[rows]
        best_scores, best_items = scores[rows, :0], items[rows, :0]
        hidden = None if excluded is None else excluded.take(rows)
        for low in range(0, catalogue, width):
            size = min(width, catalogue - low)
            tile = buffer[: -(-size // group) * group * len(chunk)].view(-1, len(chunk))  # (C, n)
            model.score(chunk, slice(low, low + size), tile[:size])
            tile[size:] = -torch.inf
            if hidden is not None:
                inside = np.flatnonzero((hidden.items >= low) & (hidden.items < low + size))
                cells = (hidden.items[inside] - low).astype(np.int64) * len(chunk) + hidden.owners[inside]
                tile.view(-1).index_fill_(0, upload(cells, tile.device), -torch.inf)
            found_scores, found_items = _contenders(tile, group, k)
            best_scores, kept = torch.cat([best_scores, found_scores], 1).topk(k)
            best_items = torch.cat([best_items, found_items + low], 1).gather(1, kept)
        scores[rows], items[rows] = best_scores, best_items
    return items, scores


def _contenders(tile: torch.Tensor, group: int, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Scores and items, (n, k·group), that include each column's top k.

    Those lie in the k groups of rows with the highest maxima, and a maximum is ten times cheaper than `topk`.
    """
    maxima = tile.unflatten(0, (-1, group)).amax(1).T.contiguous()  # (n, C / group)
    groups = maxima.topk(min(k, maxima.shape[1]), sorted=False).indices
    items = (groups[:, :, None] * group + torch.arange(group, device=tile.device)).flatten(1)
    return tile.T.gather(1, items), items
