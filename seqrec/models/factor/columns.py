"""The training events by item, and the base of the models that read an item's ratings."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch.nn import functional as F

from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, Histories, offsets_of, pair_keys, ranges
from seqrec.data.windows import Windows
from seqrec.models.base import Training, look_up
from seqrec.models.factor.biased_mf import BiasedMF
from seqrec.models.layers.ratings import ratings_in

EVENTS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Columns:
    whole: Histories
    """An item's column is a history with the roles swapped: its "items" are the raters, oldest first."""
    anchors: np.ndarray
    """One event of each item, as the key of its user and its position in their history."""

    @classmethod
    def read(cls, training: Training) -> Self:
        parts = [
            (h.items, h.users[h.owners], ranges(0, h.lengths), ratings_in(h), h.times) for h in training()
        ]
        items, users, positions, ratings, times = map(np.concatenate, zip(*parts, strict=True))
        order, offsets = np.lexsort((times, items)), offsets_of(np.bincount(items))
        whole = Histories(users[order], offsets, np.arange(len(offsets) - 1), ratings[order], times[order])
        middles = order[(offsets[:-1] + offsets[1:]) // 2]
        return cls(whole, pair_keys(users[middles], positions[middles]))

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def due(self, windows: Windows) -> Histories:
        """The columns whose anchors are among these targets. An epoch thus has every column once."""
        histories, owners = windows.histories, np.repeat(windows.owners, windows.sizes)
        items = histories.items[windows.events]
        keys = pair_keys(histories.users[owners], windows.events - histories.offsets[owners])
        return self.whole.take(items[self.anchors[items] == keys])

    def by_user(self) -> Histories:
        """The same events with the roles swapped back."""
        whole = self.whole
        order = np.lexsort((whole.times, whole.items))
        users, lengths = np.unique(whole.items, return_counts=True)
        return Histories(
            whole.owners[order], offsets_of(lengths), users, ratings_in(whole)[order], whole.times[order]
        )


def pieces(histories: Histories) -> list[slice]:
    """Runs of histories with a bounded number of events."""
    firsts = np.flatnonzero(np.diff(histories.starts // EVENTS_AT_ONCE, prepend=-1)).tolist()
    return list(map(slice, firsts, [*firsts[1:], len(histories)]))


class ColumnModel(BiasedMF):
    """Only training has the columns. What is saved and served is each item's `summary` of its own."""

    columns: Columns
    kept: torch.Tensor

    def __init__(self, dim: int, width: int, facts: Facts) -> None:
        super().__init__(dim, facts)
        self.register_buffer("kept", torch.zeros(len(facts.counts), width))
        self.kept_for: tuple[int, int] | None = None
        self.register_state_dict_pre_hook(ColumnModel._refresh)

    def prime(self, training: Training) -> None:
        self.columns = Columns.read(training)

    @abstractmethod
    def summary(self, columns: Histories) -> torch.Tensor:
        """A row for each column."""

    def summaries(self, items: np.ndarray | slice) -> torch.Tensor:
        if isinstance(items, np.ndarray) and self.training and torch.is_grad_enabled():
            distinct = np.unique(items[items != UNKNOWN])
            rows = F.pad(self.summary(self.columns.whole.take(distinct)), (0, 0, 0, 1))  # never empty
            return look_up(rows, np.where(items == UNKNOWN, UNKNOWN, np.searchsorted(distinct, items)))
        self._refresh()
        return self.kept[items] if isinstance(items, slice) else look_up(self.kept, items)

    @torch.no_grad()
    def _refresh(self, *_: Any) -> None:
        """Summarise all columns again, if the weights have changed."""
        weights = self.users.weight.data_ptr(), sum(weight._version for weight in self.parameters())
        if hasattr(self, "columns") and weights != self.kept_for:
            for rows in pieces(self.columns.whole):
                self.kept[rows] = self.summary(self.columns.whole.take(rows))
            self.kept_for = weights
