"""Ranking metrics over the whole catalogue, averaged per user and then over users."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrec.data.histories import UNKNOWN
from seqrec.evaluation.held_out import HeldOut
from seqrec.serving.ranker import Lists, Ranker, Seen

CUTOFFS = (5, 10, 20)
NAMES = [f"{name}@{k}" for k in CUTOFFS for name in ("hr", "ndcg", "precision", "recall", "mrr")]
SCOPES: dict[str, Seen] = {"all": "keep", "unseen": "drop"}
"""`all` ranks every item, `unseen` leaves out the user's earlier ones."""
DEPTH = max(CUTOFFS) + 1
"""One more than the longest list, which shows a tie across its end."""


@dataclass(frozen=True)
class RankingMeasure:
    one_list: bool
    """One list for all of a user's held-out items, or else a list for each from the events before it."""
    scopes: tuple[str, ...] = tuple(SCOPES)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.scopes), len(NAMES)

    def sums(self, ranker: Ranker, users: HeldOut) -> np.ndarray:
        events = users.rolling()
        targets = users.histories.items[events.ends].astype(np.int64)
        if self.one_list:
            asked, lists_of_targets, weights = users.frozen(), events.owners, np.ones(len(users.begin))
        else:
            asked, lists_of_targets, weights = events, np.arange(len(events)), 1 / users.sizes[events.owners]
        # A key for each wanted (list, item). Unknown items cannot be told apart, so each counts as one more.
        catalogue, known = len(ranker.counts), targets != UNKNOWN
        keys = np.unique(lists_of_targets[known] * catalogue + targets[known])
        wanted = np.bincount(np.concatenate([keys // catalogue, lists_of_targets[~known]]))
        sums = []
        for lists in ranker.rank(asked, DEPTH, *(SCOPES[scope] for scope in self.scopes)):
            offered = np.arange(len(asked))[:, None] * catalogue + lists.items
            relevant = np.isin(offered, keys) & (lists.items != UNKNOWN)
            rows = np.flatnonzero(relevant.any(1))
            hits = _hits(Lists(lists.items[rows], lists.scores[rows]), relevant[rows])
            sums.append(_metrics(hits, wanted[rows]) @ weights[rows])
        return np.array(sums)

    def metrics(self, sums: np.ndarray, users: int) -> dict[str, Any]:
        means = (sums / users).round(12).tolist()  # the order of summation is not part of the result
        return {
            scope: dict(zip(NAMES, row, strict=True)) for scope, row in zip(self.scopes, means, strict=True)
        }


def _hits(lists: Lists, relevant: np.ndarray) -> np.ndarray:
    """(N, DEPTH): where the wanted items stand once each is put below the others that tie with it."""
    missing = (0, 0), (0, DEPTH - relevant.shape[1])
    scores = np.pad(lists.scores, missing, constant_values=-np.inf)
    relevant = np.pad(relevant, missing) & (scores > scores[:, -1:])
    return np.take_along_axis(relevant, np.lexsort((relevant, -scores)), 1)


def _metrics(hits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(len(NAMES), N)"""
    rows = []
    for k in CUTOFFS:
        top, ranks = hits[:, :k], np.arange(1, k + 1)
        found, gains = top.sum(1), 1 / np.log2(ranks + 1)
        ideal = gains.cumsum()[np.minimum(wanted, k) - 1]
        rows += [found > 0, top @ gains / ideal, found / k, found / wanted, (top / ranks).max(1)]
    return np.array(rows)
