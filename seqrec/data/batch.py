"""What a model encodes: ragged histories, and the prefixes of them whose states are wanted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from seqrec.data.histories import UNKNOWN, Histories, offsets_of, pair_keys, ranges


@dataclass(frozen=True)
class Batch:
    """Prefix i is the first `lengths[i]` events of history `owners[i]`; sorted by owner, then length."""

    histories: Histories
    owners: np.ndarray
    lengths: np.ndarray
    query_times: np.ndarray | None = None
    """For each prefix, the timestamp of the event that is to be predicted, where that is known."""

    @classmethod
    def whole(cls, histories: Histories) -> Self:
        return cls(histories, np.arange(len(histories)), histories.lengths)

    @classmethod
    def runs(cls, histories: Histories, shortest: np.ndarray | int, counts: np.ndarray) -> Self:
        """For each history, `counts` consecutive prefixes, from `shortest` events on."""
        return cls(histories, np.repeat(np.arange(len(histories)), counts), ranges(shortest, counts))

    @classmethod
    def before(cls, histories: Histories, events: np.ndarray) -> Self:
        """What each of these events of the flat arrays is predicted from: the baskets before its own."""
        owners, times = np.searchsorted(histories.offsets, events, side="right") - 1, histories.timestamps
        lengths = histories.basket_starts[events] - histories.offsets[owners]
        return cls(histories, owners, lengths, None if times is None else times[events])

    def distinct(self) -> tuple[Self, np.ndarray]:
        """Each prefix once, and the number of each of ours among those."""
        opens = np.diff(pair_keys(self.owners, self.lengths), prepend=-1) != 0
        return self.take(opens), np.cumsum(opens) - 1

    def timed(self) -> Self:
        """The same prefixes, each asked at the time of the event that follows it in its history."""
        times = self.histories.timestamps
        return self if times is None else replace(self, query_times=times[self.ends])

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def ends(self) -> np.ndarray:
        """Where in the flat arrays the event after each prefix stands."""
        return self.histories.starts[self.owners] + self.lengths

    def take(self, rows: np.ndarray | slice) -> Self:
        times = None if self.query_times is None else self.query_times[rows]
        return type(self)(self.histories, self.owners[rows], self.lengths[rows], times)

    def prefixes(self) -> Histories:
        """Each prefix written out as a history of its own."""
        return self.histories.cut(self.owners, 0, self.lengths)

    def recent_events(self, count: int) -> np.ndarray:
        """(N, count): where each prefix's last events stand, oldest first, after -1 for any it lacks."""
        back = np.arange(count, 0, -1)
        lengths, ends = self.lengths[:, None], self.ends[:, None]
        return np.where(back <= lengths, ends - back, -1)

    def recent(self, count: int) -> np.ndarray:
        """Their items, after `UNKNOWN`."""
        return np.append(self.histories.items, np.int64(UNKNOWN))[self.recent_events(count)]

    def known(self) -> Self:
        """The same prefixes without their unknown items."""
        if (known := self.histories.items != UNKNOWN).all():
            return self
        before = offsets_of(known)
        lengths = before[self.ends] - before[self.ends - self.lengths]
        return replace(self, histories=self.histories.known(), lengths=lengths)
