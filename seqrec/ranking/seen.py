"""Which items each of many prefixes holds as targets: where purchases are predicted, a view is none.

Writing every prefix out would cost the square of a history's length. But an item is in all the prefixes that
reach past its first event, so that one event says it all.
"""

import numpy as np

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, offsets_of, pair_keys, ranges


class SeenItems:
    def __init__(self, batch: Batch) -> None:
        self.batch, self.ends, histories = batch, batch.ends, batch.histories
        known = np.flatnonzero((histories.items != UNKNOWN) & histories.is_target)
        keys = pair_keys(histories.owners[known], histories.items[known])
        self.keys, firsts = np.unique(keys, return_index=True)
        self.firsts = known[firsts]
        """Where in the flat arrays the pair of a history and an item in each of `keys` first occurs."""

    def has(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each of these prefixes holds the item beside it. The two broadcast."""
        return self._first(self.batch.owners[rows], items) < self.ends[rows]

    def spans(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each history's distinct items; the first of these prefixes that holds each; and how many do."""
        owners = self.batch.owners[rows]
        pairs = slice(*np.searchsorted(self.keys, [int(owners[0]) << 32, int(owners[-1] + 1) << 32]))
        starts = np.searchsorted(self.ends[rows], self.firsts[pairs], "right")
        stops = np.searchsorted(owners, self.keys[pairs] >> 32, "right")
        return self.batch.histories.items[self.firsts[pairs]], starts, np.maximum(stops - starts, 0)

    def first_unseen(self, order: np.ndarray, k: int) -> np.ndarray:
        """(N, k): the first items of `order` that each prefix lacks, then `UNKNOWN`.

        Give each item the position of its first event. A prefix's j-th is where the j-th largest position
        so far along `order` reaches the prefix's end. That only rises, so it is found by bisection.
        """
        histories = self.batch.histories
        sizes = np.minimum(histories.lengths + k, len(order))
        owners, items = np.repeat(np.arange(len(histories)), sizes), order[ranges(0, sizes)]
        positions = pair_keys(owners, self._first(owners, items))
        ends, stops = pair_keys(self.batch.owners, self.ends), offsets_of(sizes)[self.batch.owners + 1]
        found, largest = np.empty((len(ends), k), np.int64), np.maximum.accumulate(positions)
        for column in found.T:
            places = np.searchsorted(largest, ends)
            column[:] = np.where(places < stops, items.take(places, mode="clip"), UNKNOWN)
            earlier = np.append(-1, largest[:-1])
            largest = np.maximum.accumulate(np.minimum(earlier, positions))
        return found

    def _first(self, owners: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Past all events, for an item that its history lacks."""
        keys, never = pair_keys(owners, items), len(self.batch.histories.items)
        if not len(self.keys):
            return np.full(keys.shape, never)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.firsts[places], never)
