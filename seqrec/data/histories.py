"""Ragged item sequences on the host: one flat array and offsets, oldest event first."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

UNKNOWN = -1
"""The index of an item that the model does not know."""


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`start, start + 1, ...` for each start and length, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


@dataclass(frozen=True)
class Histories:
    items: np.ndarray  # (events,)
    offsets: np.ndarray  # (histories + 1,)

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> Self:
        lists = column.combine_chunks()
        return cls(lists.flatten().to_numpy(), offsets_of(lists.value_lengths().to_numpy()))

    @classmethod
    def cut(cls, items: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Self:
        """The histories `items[start : start + length]`."""
        return cls(items[ranges(starts, lengths)], offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def starts(self) -> np.ndarray:
        return self.offsets[:-1]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """For each event, the number of its history."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, rows: np.ndarray | slice) -> Self:
        return self.cut(self.items, self.offsets[:-1][rows], self.offsets[1:][rows] - self.offsets[:-1][rows])

    def head(self, lengths: np.ndarray) -> Self:
        return self.cut(self.items, self.starts, lengths)

    def tail(self, length: int) -> Self:
        lengths = np.minimum(self.lengths, length)
        return self.cut(self.items, self.offsets[1:] - lengths, lengths)

    def recode(self, indices: np.ndarray) -> Self:
        """The same histories with item `i` renamed `indices[i]`."""
        return type(self)(indices[self.items], self.offsets)

    def known(self) -> Self:
        """The same histories without their unknown items."""
        keep = self.items != UNKNOWN
        return type(self)(self.items[keep], offsets_of(keep)[self.offsets])
