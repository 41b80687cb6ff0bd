"""RMSE and MAE over the held-out ratings, in all and by the length of the user's history at the cut."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from seqrec.data.histories import offsets_of
from seqrec.evaluation.held_out import HeldOut
from seqrec.evaluation.outcomes import Outcomes
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.states import ratings_of, states_of

GROUPS = {"0": 0, "1-4": 1, "5-9": 5, "10-19": 10, "20-49": 20, "50+": 50}
SCOPES = ("frozen", "rolling")
"""`frozen` reads the events before the cut, `rolling` all those before the one predicted."""


class RatingMeasure:
    shape: tuple[int, ...] = len(SCOPES), 3, len(GROUPS)
    results = tuple(f"error_{scope}" for scope in SCOPES)

    def scored(self, users: HeldOut) -> HeldOut:
        return replace(users, histories=users.histories.one_by_one())

    def outcomes(self, ranker: Ranker, users: HeldOut, offers: np.ndarray) -> Outcomes:
        """Of the events that have a rating. Nothing is offered."""
        assert users.histories.ratings is not None
        events = users.rolling()
        items, ratings = (
            users.histories.items[users.events],
            users.histories.ratings[users.events].astype(float),
        )
        at_cut = replace(events, lengths=users.begin[events.owners])
        rolling = states_of(ranker.model, events)
        if ranker.model.reads_query_time:  # the history stops at the cut, but the clock goes on
            frozen = states_of(ranker.model, at_cut)
        else:
            frozen = rolling[torch.from_numpy(offsets_of(users.sizes)[events.owners])]
        errors = (ratings - ratings_of(ranker.model, states, items) for states in (frozen, rolling))
        results = dict(zip(self.results, errors, strict=True))
        return Outcomes.of(users, at_cut, ranker.counts, ~np.isnan(ratings), results)

    def totals(self, outcomes: Outcomes) -> np.ndarray:
        """For each scope and group: the ratings, their squared errors and their absolute errors."""
        groups = np.searchsorted(list(GROUPS.values()), outcomes.columns["history"], side="right") - 1
        return np.array(
            [
                [np.bincount(groups, part, len(GROUPS)) for part in (None, errors**2, abs(errors))]
                for errors in map(outcomes.columns.__getitem__, self.results)
            ]
        )

    def metrics(self, sums: np.ndarray, users: int) -> dict[str, Any]:
        return {
            scope: _errors(*groups.sum(1))
            | {
                "by_history_length": {
                    name: _errors(*row) for name, row in zip(GROUPS, groups.T, strict=True) if row[0]
                }
            }
            for scope, groups in zip(SCOPES, sums, strict=True)
        }


def _errors(ratings: float, squared: float, absolute: float) -> dict[str, Any]:
    return {"rmse": math.sqrt(squared / ratings), "mae": float(absolute / ratings), "ratings": int(ratings)}
