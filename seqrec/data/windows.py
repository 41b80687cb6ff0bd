"""Stretches of training histories, and the targets that they predict."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec.data.histories import Histories, offsets_of, ranges


@dataclass(frozen=True)
class Windows:
    """Window i reads `events[start[i] : stop[i]]`.

    The state after each event from `first[i]` on predicts the event that follows it; those are the
    window's targets. Its user's training part ends at `end[i]`.
    """

    events: np.ndarray  # training events only, user after user
    users: np.ndarray
    start: np.ndarray
    first: np.ndarray
    stop: np.ndarray
    end: np.ndarray

    def __len__(self) -> int:
        return len(self.users)

    @property
    def sizes(self) -> np.ndarray:
        """The number of targets of each window."""
        return self.stop - self.first

    def take(self, rows: np.ndarray | slice) -> Self:
        columns = (self.users, self.start, self.first, self.stop, self.end)
        return type(self)(self.events, *(column[rows] for column in columns))

    def inputs(self) -> Histories:
        return Histories.cut(self.events, self.start, self.stop - self.start)

    def ahead(self, horizon: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states followed by at least `horizon` training events.

        Returns their numbers among all the states (M,), their users (M,) and those events (M, horizon).
        """
        counts = np.clip(self.end - horizon - self.first, 0, self.sizes)
        following = ranges(self.first, counts)[:, None] + np.arange(1, horizon + 1)
        rows = ranges(offsets_of(self.sizes)[:-1], counts)
        return rows, np.repeat(self.users, counts), self.events[following]

    def share(self, rank: int, world: int) -> tuple[Self, slice]:
        """One worker's windows, with about an equal part of the targets, and which targets those are."""
        reached = offsets_of(self.sizes)
        goals = reached[-1] * np.array([[rank], [rank + 1]]) / world
        start, stop = np.abs(reached - goals).argmin(1)
        return self.take(slice(start, stop)), slice(int(reached[start]), int(reached[stop]))
