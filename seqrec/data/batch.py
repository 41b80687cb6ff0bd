"""What a model encodes: ragged histories, and the prefixes of them whose states are wanted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec.data.histories import UNKNOWN, Histories, offsets_of, ranges


@dataclass(frozen=True)
class Batch:
    """Prefix i is the first `lengths[i]` events of history `owners[i]`; sorted by owner, then length."""

    histories: Histories
    owners: np.ndarray
    lengths: np.ndarray

    @classmethod
    def whole(cls, histories: Histories) -> Self:
        return cls(histories, np.arange(len(histories)), histories.lengths)

    @classmethod
    def runs(cls, histories: Histories, shortest: np.ndarray | int, counts: np.ndarray) -> Self:
        """For each history, `counts` consecutive prefixes, from `shortest` events on."""
        return cls(histories, np.repeat(np.arange(len(histories)), counts), ranges(shortest, counts))

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def ends(self) -> np.ndarray:
        """Where in the flat arrays the event after each prefix stands."""
        return self.histories.starts[self.owners] + self.lengths

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.histories, self.owners[rows], self.lengths[rows])

    def prefixes(self) -> Histories:
        """Each prefix written out as a history of its own."""
        return self.histories.cut(self.owners, 0, self.lengths)

    def known(self) -> Self:
        """The same prefixes without their unknown items."""
        before = offsets_of(self.histories.items != UNKNOWN)
        return type(self)(
            self.histories.known(), self.owners, before[self.ends] - before[self.ends - self.lengths]
        )
