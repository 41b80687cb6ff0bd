"""Exact top-k over a catalogue of any size, a tile of scores at a time."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, ranges
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.ranking.seen import SeenItems

CPU_TILE = (1 << 22, 1 << 15, 1 << 9)
"""The most scores, items and states in a tile."""
GPU_TILE = (1 << 27, 1 << 18, 1 << 12)


Top = tuple[torch.Tensor, torch.Tensor]
"""Scores and items, each with a row for every state."""


def top_k(
    model: Model,
    states: torch.Tensor,
    k: int,
    exclusions: Sequence[Batch | None],
    allowed: np.ndarray | None = None,
) -> list[Top]:
    """The best `k` fp32 scores and their items, best first, once for each entry of `exclusions`.

    State i is not offered the items in prefix i of that entry or an earlier one, so lists with and
    without seen items cost one pass. `allowed` marks the items that any may be offered. Where too few
    are left, scores are -inf.
    """
    catalogue = len(model.items)
    k = min(k, catalogue)
    tile_scores, tile_items, tile_states = CPU_TILE if states.is_cpu else GPU_TILE
    barriers = None if allowed is None else upload(np.where(allowed, 0, -np.inf), states.device, np.float32)
    if len(states) == 1 and catalogue <= tile_items:
        return _top_of_one(model, states, k, exclusions, barriers)
    width = min(catalogue, max(tile_items, k))
    group = max(math.isqrt(width // k), 1)
    height = max(min(tile_scores // width, tile_states, len(states)), 1)
    buffer = states.new_empty((width + group) * height)
    chunks, seen = [], [None if excluded is None else SeenItems(excluded) for excluded in exclusions]
    for start in range(0, len(states), height):
        rows = slice(start, start + height)
        chunk = states[rows]
        best = [(chunk[:, :0], chunk[:, :0].long())] * len(exclusions)
        hidden = [None if items is None else items.spans(rows) for items in seen]
        for low in range(0, catalogue, width):
            size = min(width, catalogue - low)
            tile = buffer[: -(-size // group) * group * len(chunk)].view(-1, len(chunk))  # (C, n)
            model.score(chunk, slice(low, low + size), tile[:size])
            tile[size:] = -torch.inf
            if barriers is not None:
                tile[:size] += barriers[low : low + size, None]
            for number, spans in enumerate(hidden):
                if spans is not None:
                    _hide(tile[:size], low, *spans)
                found_scores, found_items = _contenders(tile, group, k)
                scores, kept = torch.cat([best[number][0], found_scores], 1).topk(k)
                best[number] = scores, torch.cat([best[number][1], found_items + low], 1).gather(1, kept)
        chunks.append(best)
    return [
        (torch.cat([scores for scores, _ in tops]), torch.cat([items for _, items in tops]))
        for tops in zip(*chunks, strict=True)
    ]


def _top_of_one(
    model: Model,
    state: torch.Tensor,
    k: int,
    exclusions: Sequence[Batch | None],
    barriers: torch.Tensor | None,
) -> list[Top]:
    """For one request, tiles and groups cost more than they save."""
    tile, tops = state.new_empty(len(model.items), 1), list[Top]()
    model.score(state, slice(0, len(tile)), tile)
    if barriers is not None:
        tile += barriers[:, None]
    for excluded in exclusions:
        if excluded is not None:
            histories, events = (
                excluded.histories,
                slice(excluded.ends[0] - excluded.lengths[0], excluded.ends[0]),
            )
            items = histories.items[events][histories.is_target[events]]
            tile.index_fill_(0, upload(items[items != UNKNOWN], tile.device, np.int64), -torch.inf)
        scores, found = tile.view(1, -1).topk(k)
        tops.append((scores, found))
    return tops


def _hide(tile: torch.Tensor, low: int, items: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    """Each item from a span of states. Most of a long history is hidden from all, a row at a time."""
    inside, states = (items >= low) & (items < low + len(tile)), tile.shape[1]
    whole, partly = inside & (counts == states), inside & (counts < states)
    tile.index_fill_(0, upload(items[whole] - low, tile.device, np.int64), -torch.inf)
    cells = ranges((items[partly] - low).astype(np.int64) * states + starts[partly], counts[partly])
    tile.view(-1).index_fill_(0, upload(cells, tile.device), -torch.inf)


def _contenders(tile: torch.Tensor, group: int, k: int) -> Top:
    """k·group items a state, which include each column's top k.

    Those lie in the k groups of rows with the highest maxima, and a maximum is ten times cheaper than `topk`.
    """
    maxima = tile.unflatten(0, (-1, group)).amax(1).T.contiguous()  # (n, C / group)
    groups = maxima.topk(min(k, maxima.shape[1]), sorted=False).indices
    items = (groups[:, :, None] * group + torch.arange(group, device=tile.device)).flatten(1)
    return tile.T.gather(1, items), items
