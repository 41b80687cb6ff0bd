"""Which users had which items: what the models of neighbours and of co-occurrence are fitted on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import Field

from seqrec.data.histories import offsets_of
from seqrec.devices import keep_freed_memory
from seqrec.models.base import Training
from seqrec.models.counting.audience import latest_events
from seqrec.models.counting.profiles import ProfileConfig
from seqrec.models.counting.sparse import product, rows_of, stacked

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PRIOR_USERS = 10
"""An item's share of users for whom it was a target counts so many more, who behave as all do."""
CELLS_AT_ONCE, DENSE_CELLS = 1 << 20, 1 << 26
DENSE_SPEED = 80
"""A sparse product's step takes as long as so many of a dense one."""


class PairsConfig(ProfileConfig):
    pairs: int = Field(30_000_000, ge=1, le=10**9)
    """A log with more pairs of a user and an item than about this is read in a uniform sample of users."""


@dataclass(frozen=True)
class Pairs:
    had: csr_array
    """(users, items): 1 for each user's latest `history` items, whatever the type of the event."""
    last_times: np.ndarray
    """Of each user."""
    worth: np.ndarray
    """(items,): how much more often than usual an item that is met becomes a target. 1 if all events are."""

    @classmethod
    def of(cls, training: Training, items: int, config: PairsConfig) -> Pairs:
        keep_freed_memory()
        blocks, times, met, wanted = [], [], np.zeros(items), np.zeros(items)
        for whole in training():
            part = latest_events(whole)
            bought = part if whole.targets is None else latest_events(whole, whole.is_target)
            met += np.bincount(part.items, minlength=items)
            wanted += np.bincount(bought.items, minlength=items)
            part = part.take(np.flatnonzero(part.lengths)).tail(config.history)
            blocks.append(rows_of(np.ones(len(part.items)), part.items, part.offsets, items))
            times.append(part.times[part.offsets[1:] - 1])
            if sum(block.nnz for block in blocks) >= config.pairs:
                break
        usual = max(wanted.sum(), 1) / max(met.sum(), 1)
        worth = (wanted / usual + PRIOR_USERS) / (met + PRIOR_USERS)
        return cls(stacked(blocks), np.concatenate(times), worth.astype(np.float32))

    @property
    def users(self) -> np.ndarray:
        """Of each item."""
        return np.bincount(self.had.indices, minlength=self.had.shape[1])


def co_occurrences(had: csr_array) -> Iterator[tuple[slice, csr_array | np.ndarray]]:
    """The users that each two items share, for a range of items at a time. Dense, where that is quicker."""
    holders, sizes, (users, items) = had.T.tocsr(), np.diff(had.indptr).astype(np.int64), had.shape
    dense = users * items <= DENSE_CELLS and (had.nnz + 20 * items) * items < DENSE_SPEED * (sizes @ sizes)
    table = torch.from_numpy(had.toarray()) if dense else None
    cells = offsets_of(
        np.full(items, items) if dense else np.minimum(holders @ sizes, items).astype(np.int64)
    )
    starts = np.flatnonzero(np.diff(cells[:-1] // CELLS_AT_ONCE, prepend=-1))
    for rows in map(slice, starts, [*starts[1:], items]):
        yield rows, holders[rows] @ had if table is None else product(holders[rows], table).numpy()
