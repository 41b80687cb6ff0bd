"""Making a model's index, and tuning its effort to a recall on real histories."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.histories import Histories
from seqrec.errors import SeqrecError
from seqrec.ranking.index import Effort, Index
from seqrec.ranking.states import states_of
from seqrec.ranking.top_k import top_k
from seqrec.storage import Location

MIN_ITEMS = 50_000
MIN_QUERIES, TUNING_QUERIES, QUERIES = 100, 400, 4000
DEPTHS = (10, 30, 100, 300)
"""Filters and seen items use up the top of a search, so a list of 10 may need a deeper one."""
LONGEST_SHORTLIST = 8192
RESCORING_COST = 400
"""The codes that are scanned in the time that one more item of a shortlist takes."""

logger = logging.getLogger("seqrec")


@torch.no_grad()
def build_index(
    bundle: Bundle, folder: Location, groups: Iterable[Histories], recall: float
) -> dict[str, Any]:
    """Write the index into the model's folder. Recall is measured on other users than it was tuned on."""
    vectors = bundle.item_vectors("an index").cpu().numpy()
    if len(vectors) < MIN_ITEMS:
        raise SeqrecError(
            f"below {MIN_ITEMS:,} items an index gains nothing, and this model has {len(vectors):,}"
        )
    states = _sample(bundle, groups)
    queries, count = bundle.scorer.queries(states).cpu().numpy(), min(TUNING_QUERIES, len(states) // 2)
    logger.info(f"Indexing {len(vectors):,} items, for queries like those of {len(states):,} users")
    index = Index.build(vectors, queries[count:])
    exact = top_k(bundle.scorer, states[: 2 * count], max(DEPTHS), [None])[0][1].cpu().numpy()
    index = replace(index, efforts=_efforts(index, queries[count : 2 * count], exact[count:], recall))
    if DEPTHS[0] not in index.efforts:
        raise SeqrecError(
            f"no index of this model reaches a recall of {recall}; lower --recall, or do without"
        )
    found = index.nearest(queries[:count], DEPTHS[0])[1]
    measured = {"recall@10": float(np.isfinite(_places(exact[:count, :10], found)).mean()), "users": count}
    index.save(folder, bundle.checksum, {"recall": recall, "measured": measured})
    logger.info(f"The index finds {measured['recall@10']:.1%} of the top 10 of {count} other users")
    return measured


def _sample(bundle: Bundle, groups: Iterable[Histories]) -> torch.Tensor:
    """The states of the first users who have a known item. Users come in hash order, so they are typical."""
    states, missing = [], QUERIES
    for histories in groups:
        if len(rows := np.flatnonzero(histories.known().lengths)[:missing]):
            states.append(states_of(bundle.ranker.model, Batch.whole(histories.take(rows))))
        if not (missing := missing - len(rows)):
            break
    if QUERIES - missing < MIN_QUERIES:
        raise SeqrecError(f"an index is tuned on {MIN_QUERIES} histories or more; give a larger --log")
    return torch.cat(states)


def _efforts(index: Index, queries: np.ndarray, exact: np.ndarray, recall: float) -> dict[int, Effort]:
    """The cheapest effort that reaches the recall at each depth, where any does."""
    cells, cheapest = index.codes.nlist, dict[int, tuple[float, Effort]]()
    in_head = np.isin(exact, index.head)
    for probed in np.unique(np.geomspace(1, cells, 24).round().astype(int)).tolist():
        scanning = probed * len(index.vectors) / cells
        if len(cheapest) == len(DEPTHS) and scanning > max(cheapest.values())[0]:
            break
        places = _places(exact, index.shortlists(queries, Effort(probed, LONGEST_SHORTLIST)))
        places[in_head] = 0
        for depth in DEPTHS:
            if shortlist := _shortlist(places[:, :depth], recall):
                choice = scanning + RESCORING_COST * shortlist, Effort(probed, shortlist)
                cheapest[depth] = min(cheapest.get(depth, choice), choice)
    return {depth: cheapest[depth][1] for depth in DEPTHS if depth in cheapest}


def _shortlist(places: np.ndarray, recall: float) -> int | None:
    """The shortest that reaches the recall with two standard errors to spare, so that other users do too."""
    for length in np.geomspace(2 * places.shape[1], LONGEST_SHORTLIST, 24).astype(int).tolist():
        shares = (places < length).mean(1)
        if shares.mean() - 2 * shares.std() / np.sqrt(len(shares)) >= recall:
            return length
    return None


def _places(wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Where each wanted item stands in its row of `found`; infinity if it is not there."""
    places = np.full(wanted.shape, np.inf)
    for row, (some, offered) in enumerate(zip(wanted, found, strict=True)):
        hits = np.flatnonzero(np.isin(offered, some))
        _, own, theirs = np.intersect1d(some, offered[hits], return_indices=True)
        places[row, own] = hits[theirs]
    return places
