"""Ranking metrics over the whole catalogue, averaged per user and then over users."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrec.data.histories import UNKNOWN, pair_keys
from seqrec.evaluation.held_out import HeldOut
from seqrec.evaluation.outcomes import RANKING_METRICS, Outcomes
from seqrec.ranking.ranker import Ranker, Seen

CUTOFFS = (5, 10, 20)
NAMES = [f"{name}@{k}" for k in CUTOFFS for name in RANKING_METRICS]
SCOPES: dict[str, Seen] = {"all": "keep", "unseen": "drop"}
"""`all` ranks every item, `unseen` leaves out the user's earlier ones."""
DEPTH = max(CUTOFFS) + 1
"""One more than the longest list, which shows a tie across its end."""
COVERAGE_AT = 10


@dataclass(frozen=True)
class RankingMeasure:
    one_list: bool
    """One list for all of a user's held-out items, or else one for each basket from those before it."""
    scopes: tuple[str, ...] = tuple(SCOPES)
    firsts_apart: bool = False
    """Whether to leave out a user's first basket, for which every model has only the popular items."""

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.scopes), len(NAMES)

    @property
    def results(self) -> list[str]:
        return [f"rank_{scope}" for scope in self.scopes]

    def scored(self, users: HeldOut) -> HeldOut:
        return users.later() if self.firsts_apart else users

    def outcomes(self, ranker: Ranker, users: HeldOut, offers: np.ndarray) -> Outcomes:
        """Also adds to `offers`, (scopes, items), how often each item was in the top `COVERAGE_AT`."""
        events = users.rolling()
        targets, named = users.histories.items[users.events], users.named.items[users.events]
        asked, lists_of_targets = (users.frozen(), events.owners) if self.one_list else events.distinct()
        # A key for each wanted (list, item). That of an item that the model does not know is negative.
        catalogue = len(ranker.counts)
        keys = np.where(
            targets == UNKNOWN,
            -2 - pair_keys(lists_of_targets, named),
            lists_of_targets * catalogue + targets,
        )
        keys, firsts = np.unique(keys, return_index=True)
        results = {name: np.zeros(len(events), np.int8) for name in self.results}
        found = ranker.rank(asked, DEPTH, *(SCOPES[scope] for scope in self.scopes))
        for ranks, lists, counts in zip(results.values(), found, offers, strict=True):
            filled = lists.items != UNKNOWN
            np.add.at(counts, lists.items[:, :COVERAGE_AT][filled[:, :COVERAGE_AT]], 1)
            offered = np.arange(len(asked))[:, None] * catalogue + lists.items
            relevant = np.isin(offered, keys) & filled
            rows = np.flatnonzero(relevant.any(1))
            places, hits = _places(lists.scores[rows], relevant[rows])
            ranks[firsts[np.searchsorted(keys, offered[rows][hits])]] = places[hits]
        return Outcomes.of(users, asked.take(lists_of_targets), ranker.counts, np.sort(firsts), results)

    def totals(self, outcomes: Outcomes) -> np.ndarray:
        return np.array([[outcomes.per_user(scope, name).sum() for name in NAMES] for scope in self.scopes])

    def metrics(self, sums: np.ndarray, users: int) -> dict[str, Any]:
        means = (sums / users).round(12).tolist()  # the order of summation is not part of the result
        return {
            scope: dict(zip(NAMES, row, strict=True)) for scope, row in zip(self.scopes, means, strict=True)
        }


def _places(scores: np.ndarray, relevant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's place, from 1, with the wanted ones below the others that tie with them; and the hits."""
    last = scores[:, -1:]
    hits = relevant & (scores > last) if scores.shape[1] == DEPTH else relevant
    return np.lexsort((hits, -scores)).argsort(1) + 1, hits


def coverage(offers: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    """How widely one scope's lists spread over the catalogue, whose items have these training events."""
    head = np.argsort(-counts, kind="stable")[: max(len(counts) // 100, 1)]
    return {
        "items": int(np.count_nonzero(offers)),
        "share": np.count_nonzero(offers) / len(counts),
        "top_percent_share": float(offers[head].sum() / max(offers.sum(), 1)),
    }
