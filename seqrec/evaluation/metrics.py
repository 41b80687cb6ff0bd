"""Ranking metrics for one held-out event a user, computed from how many users have it at each rank."""

import numpy as np

from seqrec.data.histories import UNKNOWN
from seqrec.serving.ranker import Lists

CUTOFFS = (5, 10, 20)
DEPTH = max(CUTOFFS) + 1
"""One more than the longest list, which shows a tie across its end. It is also the rank of a miss."""


def rank_counts(lists: Lists, targets: np.ndarray) -> np.ndarray:
    """(DEPTH,): how many targets have rank 1, 2, ... Items that tie with a target are ranked above it."""
    found = (lists.items == targets[:, None]) & (lists.items != UNKNOWN)
    own = np.where(found, lists.scores, -np.inf).max(1, keepdims=True)
    ranks = np.where(found.any(1), (lists.scores >= own).sum(1), DEPTH)
    return np.bincount(ranks - 1, minlength=DEPTH)


def ranking_metrics(counts: np.ndarray) -> dict[str, float]:
    metrics = {}
    for k in CUTOFFS:
        ranks = np.arange(1, k + 1)
        gains = {"hr": 1, "ndcg": 1 / np.log2(ranks + 1), "precision": 1 / k, "recall": 1, "mrr": 1 / ranks}
        for name, gain in gains.items():
            metrics[f"{name}@{k}"] = float((counts[:k] * gain).sum() / counts.sum())
    return metrics
