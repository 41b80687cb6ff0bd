"""A partition's events in order, as flat arrays. Between steps it is a table with a row for each user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from seqrec.data.histories import offsets_of
from seqrec.ingest.columns import CARRIED
from seqrec.ingest.times import Unit
from seqrec.ingest.workspace import select


@dataclass(frozen=True)
class Sequences:
    user_ids: pa.Array
    offsets: np.ndarray
    lists: dict[str, np.ndarray]
    """The event columns that the log has. With times come `moments`, a number that only events of one
    user and of exactly one time share."""

    @classmethod
    def order(cls, events: pa.Table, unit: Unit) -> Self:
        """Users by digest, and their events by time and then by row."""
        users = events["user_id"].combine_chunks().dictionary_encode()
        by_digest = _sorted_rows({"id": users.dictionary}, "md5(id), id")
        keys = {"owner": np.argsort(by_digest).astype(np.int32)[users.indices.to_numpy()]}
        for name in ("moment", "fraction", "tie_moment", "tie_fraction"):
            if name in events.column_names:
                keys[name] = events[name].fill_null(0).to_numpy()
        rows = _sorted_rows(keys, ", ".join(keys))

        keys = {name: values[rows] for name, values in keys.items()}
        lists = {"items": events["item"].to_numpy()[rows]}
        if "moment" in keys:
            lists["timestamps"] = unit(keys["moment"], keys.get("fraction", 0))
            lists["moments"] = np.cumsum(
                np.any([changes(key) for key in keys.values()], axis=0), dtype=np.int32
            )
        for name, column in CARRIED.items():
            if column.role in events.column_names:
                lists[name] = events[column.role].to_numpy()[rows].astype(column.dtype, copy=False)
        return cls(users.dictionary.take(by_digest), offsets_of(np.bincount(keys["owner"])), lists)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        user_ids, *columns = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        lists = {
            name: c.flatten().to_numpy() for name, c in zip(table.column_names[1:], columns, strict=True)
        }
        return cls(user_ids, offsets_of(columns[0].value_lengths().to_numpy()), lists)

    def table(self) -> pa.Table:
        offsets = pa.array(self.offsets, pa.int32())
        lists = {name: pa.ListArray.from_arrays(offsets, values) for name, values in self.lists.items()}
        return pa.table({"user_id": self.user_ids, **lists})

    def __len__(self) -> int:
        """The number of events."""
        return int(self.offsets[-1])

    @property
    def items(self) -> np.ndarray:
        return self.lists["items"]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each event, the number of its user."""
        return self.each_event(np.arange(len(self.user_ids), dtype=np.int32))

    def each_event(self, of_users: np.ndarray) -> np.ndarray:
        return np.repeat(of_users, self.lengths)

    def count(self, events: np.ndarray) -> np.ndarray:
        """How many of each user's events are marked. No user is without events."""
        return np.add.reduceat(events, self.offsets[:-1], dtype=np.int32)

    def before(self, ends: np.ndarray) -> np.ndarray:
        """Marks the first `ends` events of each user."""
        return np.arange(len(self)) < self.each_event(self.offsets[:-1] + ends)

    def keep(self, events: np.ndarray) -> Self:
        """The marked events, and the users who have any."""
        lengths = self.count(events)
        lists = {name: values[events] for name, values in self.lists.items()}
        return type(self)(self.user_ids.filter(lengths > 0), offsets_of(lengths[lengths > 0]), lists)


def _sorted_rows(columns: dict[str, Any], order: str) -> np.ndarray:
    """The numbers of the rows, in that order and then in their own."""
    rows = np.arange(len(next(iter(columns.values()))), dtype=np.int32)
    return select(columns | {"row": rows}, f"SELECT row FROM input ORDER BY {order}, row")["row"].to_numpy()


def changes(values: np.ndarray) -> np.ndarray:
    """Marks the first value, and each that differs from the one before."""
    marks = np.ones(len(values), bool)
    marks[1:] = values[1:] != values[:-1]
    return marks
