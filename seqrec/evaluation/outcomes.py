"""What became of each held-out event. Every metric, for any user or slice, follows from that."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from seqrec.data.histories import UNKNOWN
from seqrec.data.shards import Arrays
from seqrec.evaluation.held_out import HeldOut

RANKING_METRICS = ("hr", "ndcg", "precision", "recall", "mrr")
RATING_METRICS = ("rmse", "mae")
FACTS = {"user": np.int32, "history": np.int32, "popularity": np.int64}
"""The user's index in the dataset, their events before the part, and the item's training events."""
RESULTS = {"rank_all": np.int8, "rank_unseen": np.int8, "error_frozen": float, "error_rolling": float}
"""For each scope, the item's place in the list, 0 if it has none; or the rating less its prediction."""
SLICES = 5


@dataclass(frozen=True)
class Outcomes:
    columns: Arrays
    """A row for each event, in order of user."""
    one_list: bool = False
    """Whether a user's events were all looked for in one list, or each in its own."""

    @classmethod
    def of(
        cls, users: HeldOut, counts: np.ndarray, kept: np.ndarray, results: Arrays, one_list: bool = False
    ) -> Self:
        """From the `results` of all of these users' held-out events, of which the `kept` ones count."""
        events = users.rolling()
        items = users.histories.items[events.ends]
        facts = {
            "user": (users.histories.users if users.numbers is None else users.numbers)[events.owners],
            "history": users.begin[events.owners],
            "popularity": np.where(items == UNKNOWN, 0, counts[items]),
        }
        return cls.typed({name: values[kept] for name, values in (facts | results).items()}, one_list)

    @classmethod
    def typed(cls, columns: Arrays, one_list: bool) -> Self:
        types = FACTS | RESULTS
        return cls({name: values.astype(types[name]) for name, values in columns.items()}, one_list)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = parts[0].columns
        return replace(parts[0], columns={n: np.concatenate([p.columns[n] for p in parts]) for n in names})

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

    def per_user(self, scope: str, metric: str) -> np.ndarray:
        """A value for each user. Their mean is the metric, such as "ndcg@10" or "rmse"."""
        if metric in RATING_METRICS:
            return self._errors(self.columns[f"error_{scope}"], metric)
        name, _, k = metric.partition("@")
        return self._gains(self.columns[f"rank_{scope}"], name, int(k))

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

    def _gains(self, ranks: np.ndarray, name: str, k: int) -> np.ndarray:
        hits = np.flatnonzero((ranks > 0) & (ranks <= k))
        places = np.arange(1, k + 1)
        worth = {"ndcg": 1 / np.log2(places + 1), "mrr": 1 / places, "precision": np.full(k, 1 / k)}
        gains = worth.get(name, np.ones(k))
        values = np.zeros(len(self.sizes))
        first_only = self.one_list and name in ("hr", "mrr")
        (np.maximum if first_only else np.add).at(values, self.owners[hits], gains[ranks[hits] - 1])
        if not self.one_list or name == "recall":
            return values / self.sizes
        return values / gains.cumsum()[np.minimum(self.sizes, k) - 1] if name == "ndcg" else values

    def _errors(self, errors: np.ndarray, metric: str) -> np.ndarray:
        """These are means over ratings, so a user's value is the metric plus their influence on it."""
        totals = np.bincount(self.owners, errors**2 if metric == "rmse" else abs(errors))
        mean = totals.sum() / len(self)
        influence = (totals - mean * self.sizes) / self.sizes.mean()
        if metric == "mae" or mean == 0:
            return mean + influence
        return np.sqrt(mean) + influence / (2 * np.sqrt(mean))
