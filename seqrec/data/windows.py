"""Stretches of training histories, and the targets that they predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from seqrec.data.batch import Batch
from seqrec.data.histories import Histories, offsets_of, ranges


@dataclass(frozen=True)
class Ahead:
    """The states that have `horizon` baskets of targets after them."""

    rows: np.ndarray  # (M,) their numbers among all the states of the windows
    owners: np.ndarray  # (M,) their histories
    events: np.ndarray  # (M, horizon) where a target of each stands in the flat arrays


@dataclass(frozen=True)
class Windows:
    """Window i has the targets among the events `first[i]` to `stop[i] - 1` of history `owners[i]`.

    Each is predicted from the events between `start[i]` and its basket. Training has no window without one.
    """

    histories: Histories  # training events only
    owners: np.ndarray
    start: np.ndarray
    first: np.ndarray
    stop: np.ndarray

    @classmethod
    def before(cls, histories: Histories, events: np.ndarray, window: int) -> Self:
        """A window for each of these targets of the flat arrays, with all the context that fits."""
        prefixes = Batch.before(histories, events)
        first = events - histories.offsets[prefixes.owners]
        return cls(histories, prefixes.owners, np.maximum(prefixes.lengths - window, 0), first, first + 1)

    def __len__(self) -> int:
        return len(self.owners)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of targets of each window."""
        if self.histories.targets is None:
            return self.stop - self.first
        bounds = self.histories.offsets[self.owners] + np.stack([self.first, self.stop])
        return np.diff(np.searchsorted(self.histories.wanted[0], bounds), axis=0)[0]

    @cached_property
    def events(self) -> np.ndarray:
        """Where each target stands in the flat arrays."""
        events = ranges(self.histories.offsets[self.owners] + self.first, self.stop - self.first)
        return events[self.histories.is_target[events]]

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(
            self.histories, self.owners[rows], self.start[rows], self.first[rows], self.stop[rows]
        )

    @cached_property
    def inputs(self) -> Batch:
        """The prefix before each target."""
        whole = Batch.before(self.histories, self.events)
        windows = np.repeat(np.arange(len(self)), self.sizes)
        lengths = whole.lengths - self.start[windows]
        read = self.histories.cut(self.owners, self.start, lengths[np.cumsum(self.sizes) - 1])
        return Batch(read, windows, lengths, whole.query_times)

    def upcoming(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """(N, horizon): where each target stands, then one of each later basket; and which exist.

        The last basket fills up a short row. Which of a basket's targets is taken is as good as random.
        """
        targets, offsets = self.histories.wanted
        ends = np.repeat(self.histories.offsets[self.owners + 1], self.sizes)
        own, last = (
            np.searchsorted(offsets, np.searchsorted(targets, places))[:, None] - 1
            for places in (self.events + 1, ends)
        )
        later = own + np.arange(horizon)
        baskets = np.minimum(later, last)
        events = self.histories.one_target_of(baskets, self.events[:, None] + baskets)
        events[:, 0] = self.events
        return events, later <= last

    def following(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """The same, with the events' items."""
        events, present = self.upcoming(horizon)
        return self.histories.items[events], present

    def ahead(self, horizon: int) -> Ahead:
        events, present = self.upcoming(horizon)
        rows = np.flatnonzero(present[:, -1])
        return Ahead(rows, np.repeat(self.owners, self.sizes)[rows], events[rows])

    def share(self, rank: int, world: int) -> tuple[Self, slice]:
        """One worker's windows, with about an equal part of the targets, and which targets those are."""
        if world == 1:
            return self, slice(0, len(self.events))
        reached = offsets_of(self.sizes)
        goals = reached[-1] * np.array([[rank], [rank + 1]]) / world
        start, stop = np.abs(reached - goals).argmin(1)
        return self.take(slice(start, stop)), slice(int(reached[start]), int(reached[stop]))
