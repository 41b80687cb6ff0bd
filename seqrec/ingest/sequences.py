"""A partition's events in order, as flat arrays. Between steps it is a table with a row for each user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.data.histories import EVENT_COLUMNS, UNKNOWN, offsets_of, pair_keys
from seqrec.ingest.columns import CARRIED
from seqrec.ingest.times import Unit
from seqrec.ingest.workspace import select

NO_ORDER = -1
_AS_READ = {name: column.role for name, column in CARRIED.items()}
_AS_READ |= {"quantities": "quantity", "parts": "part", "rows": "row"}


@dataclass(frozen=True)
class Ordering:
    """What only the whole log tells about its events."""

    unit: Unit
    newest_first: bool
    types: list[str]
    """The names of the event types, by number."""
    targets: list[str]


@dataclass(frozen=True)
class Sequences:
    user_ids: pa.Array
    offsets: np.ndarray
    lists: dict[str, np.ndarray]
    """The event columns that the log has. With times come `moments`, a number that only events of one
    user and of exactly one time share. `orders` numbers the order ids, `parts` has the user's own split, and
    `rows` the places in a log that has such a split and no times."""

    @classmethod
    def order(cls, events: pa.Table, how: Ordering) -> Self:
        """Users by digest, and their events by time and then by row."""
        users = events["user_id"].combine_chunks().dictionary_encode()
        by_digest = _sorted_rows({"id": users.dictionary}, "md5(id), id, row")
        keys = {"owner": np.argsort(by_digest).astype(np.int32)[users.indices.to_numpy()]}
        for name in ("moment", "fraction", "tie_moment", "tie_fraction", "part"):
            if name in events.column_names:
                keys[name] = events[name].fill_null(0).to_numpy()
        rows = _sorted_rows(keys, ", ".join([*keys, "row DESC" if how.newest_first else "row"]))

        lists, firsts = dict[str, np.ndarray](), rows
        if "basket" in events.column_names:
            orders = events["basket"].to_numpy()
            rows, firsts = _gathered(rows, keys["owner"][rows], orders[rows])
            lists["orders"] = np.where(orders[rows] == NO_ORDER, NO_ORDER, firsts).astype(np.int32)
        lists = {"items": events["item"].to_numpy()[rows], **lists}
        keys = {name: values[firsts] for name, values in keys.items() if name != "part"}
        if "moment" in keys:
            lists["timestamps"] = how.unit(keys["moment"], keys.get("fraction", 0))
            lists["moments"] = np.cumsum(
                np.any([changes(key) for key in keys.values()], axis=0), dtype=np.int32
            )
        read = {name: events[role] for name, role in _AS_READ.items() if role in events.column_names}
        if how.types:
            read["types"] = pc.index_in(events["event"], pa.array(how.types)).fill_null(UNKNOWN)
        if how.targets:
            read["targets"] = pc.is_in(events["event"], pa.array(how.targets))
        lists |= {name: values.to_numpy()[rows] for name, values in read.items()}
        for name in lists.keys() & EVENT_COLUMNS:
            lists[name] = lists[name].astype(EVENT_COLUMNS[name].dtype, copy=False)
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

    @property
    def targets(self) -> np.ndarray:
        """Marks the events to predict."""
        return self.lists["targets"] > 0 if "targets" in self.lists else np.ones(len(self), bool)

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
    """The numbers of the rows in that order, in which `row` is that number."""
    rows = np.arange(len(next(iter(columns.values()))), dtype=np.int32)
    return select(columns | {"row": rows}, f"SELECT row FROM input ORDER BY {order}")["row"].to_numpy()


def _gathered(rows: np.ndarray, owners: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with each order's moved up to its first; and for each, that first row, whose time it takes."""
    runs = np.flatnonzero(changes(owners) | changes(orders) | (orders == NO_ORDER))
    numbers = np.unique(orders[runs], return_inverse=True)[1]
    keys = np.where(orders[runs] == NO_ORDER, -1 - runs, pair_keys(owners[runs], numbers))
    _, earliest, of_runs = np.unique(keys, return_index=True, return_inverse=True)
    firsts = np.repeat(runs[earliest][of_runs], np.diff(runs, append=len(rows)))
    moved = np.argsort(firsts, kind="stable")
    return rows[moved], rows[firsts[moved]]


def changes(values: np.ndarray) -> np.ndarray:
    """Marks the first value, and each that differs from the one before."""
    marks = np.ones(len(values), bool)
    marks[1:] = values[1:] != values[:-1]
    return marks
