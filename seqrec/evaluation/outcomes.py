"""What became of each held-out event. Every metric, for any user or slice, follows from that."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, pair_keys
from seqrec.data.shards import Arrays
from seqrec.evaluation.held_out import HeldOut
from seqrec.ranking.seen import SeenItems

RANKING_METRICS = ("hr", "ndcg", "precision", "recall", "mrr")
RATING_METRICS = ("rmse", "mae")
FACTS = {"user": np.int32, "history": np.int32, "popularity": np.int64, "repeat": bool}
"""The user's index in the dataset; their events before the list was made, or for ratings before the part; the
item's training events; and whether it was a target among those of the user."""
RESULTS = {"rank_all": np.int8, "rank_unseen": np.int8, "error_frozen": float, "error_rolling": float}
"""For each scope, the item's place in the list, 0 if it has none; or the rating less its prediction."""
SLICES = 5


@dataclass(frozen=True)
class Outcomes:
    columns: Arrays
    """A row for each event, in order of user."""

    @classmethod
    def of(cls, users: HeldOut, read: Batch, counts: np.ndarray, kept: np.ndarray, results: Arrays) -> Self:
        """From what was `read` for each held-out event, and its `results`. Only the `kept` ones count."""
        items, named = users.histories.items[users.events], users.named.items[users.events]
        facts = {
            "user": (users.histories.users if users.numbers is None else users.numbers)[read.owners],
            "history": read.lengths,
            "popularity": np.where(items == UNKNOWN, 0, counts[items]),
            "repeat": SeenItems(replace(read, histories=users.named)).has(np.arange(len(items)), named),
        }
        return cls.typed({name: values[kept] for name, values in (facts | results).items()})

    @classmethod
    def typed(cls, columns: Arrays) -> Self:
        types = FACTS | RESULTS
        return cls({name: values.astype(types[name]) for name, values in columns.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        )

    def __len__(self) -> int:
        return len(self.columns["user"])

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})

    @cached_property
    def owners(self) -> np.ndarray:
        """For each event, the place of its user among these."""
        users = self.columns["user"]
        return np.cumsum(np.diff(users, prepend=users[:1]) != 0)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each user's events."""
        return np.bincount(self.owners)

    @cached_property
    def lists(self) -> np.ndarray:
        """For each event, the number of the list that should hold it. Each history of a user has one."""
        return np.cumsum(np.diff(pair_keys(self.owners, self.columns["history"]), prepend=-1) != 0) - 1

    @property
    def several_wanted(self) -> bool:
        """Whether any list had several items to find."""
        return bool((np.diff(self.lists) == 0).any())

    def per_user(self, scope: str, metric: str) -> np.ndarray:
        """A value for each user. Their mean is the metric, such as "ndcg@10" or "rmse"."""
        if metric in RATING_METRICS:
            return self._errors(self.columns[f"error_{scope}"], metric)
        owners = self.owners[np.diff(self.lists, prepend=-1) != 0]
        return np.bincount(owners, self.per_list(scope, metric)) / np.bincount(owners)

    def per_list(self, scope: str, metric: str) -> np.ndarray:
        name, cutoff = metric.split("@")
        ranks, k, wanted = self.columns[f"rank_{scope}"], int(cutoff), np.bincount(self.lists)
        hits, places = np.flatnonzero((ranks > 0) & (ranks <= k)), np.arange(1, k + 1)
        worth = {"ndcg": 1 / np.log2(places + 1), "mrr": 1 / places, "precision": np.full(k, 1 / k)}
        gains, values = worth.get(name, np.ones(k)), np.zeros(len(wanted))
        (np.maximum if name in ("hr", "mrr") else np.add).at(values, self.lists[hits], gains[ranks[hits] - 1])
        return values / {"recall": wanted, "ndcg": gains.cumsum()[np.minimum(wanted, k) - 1]}.get(name, 1)

    def by(self, column: str, edges: Sequence[int] | None = None) -> dict[str, Self]:
        """Slices by "history" or "popularity", from each edge up to the next. By default, of like size."""
        values = self.columns[column]
        if edges is None:  # none at all is another matter than a few
            some, shares = values[values > 0], np.arange(SLICES) / SLICES
            edges = [0, *np.unique(np.quantile(some, shares, method="lower"))] if len(some) else [0]
        slices = {}
        for low, end in itertools.pairwise([*edges, np.inf]):
            if (rows := (values >= low) & (values < end)).any():
                high = "+" if end == np.inf else "" if end == low + 1 else f"-{end - 1}"
                slices[f"{low}{high}" if low or values[rows].any() else "0"] = self.take(rows)
        return slices

    def _errors(self, errors: np.ndarray, metric: str) -> np.ndarray:
        """These are means over ratings, so a user's value is the metric plus their influence on it."""
        totals = np.bincount(self.owners, errors**2 if metric == "rmse" else abs(errors))
        mean = totals.sum() / len(self)
        influence = (totals - mean * self.sizes) / self.sizes.mean()
        if metric == "mae" or mean == 0:
            return mean + influence
        return np.sqrt(mean) + influence / (2 * np.sqrt(mean))
