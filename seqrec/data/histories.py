"""What an event can carry, and ragged sequences of events: flat arrays and offsets, oldest event first."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Self, get_type_hints

import numpy as np
import pyarrow as pa

UNKNOWN = -1
"""The index of an item or a user that the model does not know."""
SECOND = 1_000_000
"""In the unit of timestamps."""


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`start, start + 1, ...` for each start and length, end to end."""
    offsets = offsets_of(lengths)
    begins = offsets[:-1]
    shifts = np.repeat(starts - begins, lengths)
    return np.arange(offsets[-1]) + shifts


def pair_keys(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """One integer for each pair of 32-bit ones, in the pairs' order."""
    return (major.astype(np.int64) << 32) + minor


@dataclass(frozen=True)
class EventColumn:
    """Marks a field of `Histories` that has a value for each event. A dataset stores it under that name."""

    role: str
    """Its name in one of a request's `events`; and with `usual_names`, that of its option."""
    asked: str
    """The name of a request's list of them. Empty if it follows from the others."""
    dtype: type[np.generic]
    missing: float
    """The value of an event that has none."""
    usual_names: str = ""
    """For one that is stored as it is read: a pattern for its name, in lower-case letters and digits."""


ITEM = EventColumn(
    "item", "history", np.int32, UNKNOWN, r"(item|product|movie|article|business|sku|(parent)?asin)(id)?|iid"
)
RATING = EventColumn("rating", "ratings", np.float32, np.nan, r"rating|stars|overall")
TIME = EventColumn(
    "time",
    "times",
    np.int64,
    0,
    r"(event|order|purchase|invoice|transaction|click|visit|review|unix|unixreview)?"
    r"(time|date|datetime|timestamp|ts)(utc|ms)?"
    r"|(created|occurred|ordered|purchased|viewed|clicked|rated)(at|on)|tdat",
)
ALONE = -1
"""The basket of an event that shares it with none."""
BASKET = EventColumn("basket", "baskets", np.int32, ALONE)
TYPE = EventColumn("type", "types", np.int16, UNKNOWN)
QUANTITY = EventColumn("quantity", "quantities", np.float32, np.nan)
TARGET = EventColumn("target", "", np.int8, 1)


@dataclass(frozen=True)
class Histories:
    items: Annotated[np.ndarray, ITEM]  # (events,)
    offsets: np.ndarray  # (histories + 1,)
    users: np.ndarray  # (histories,)
    ratings: Annotated[np.ndarray | None, RATING] = None  # (events,)
    timestamps: Annotated[np.ndarray | None, TIME] = None  # (events,), in microseconds
    baskets: Annotated[np.ndarray | None, BASKET] = None  # (events,), equal for neighbours of one basket
    types: Annotated[np.ndarray | None, TYPE] = None  # (events,), among the manifest's `event_types`
    quantities: Annotated[np.ndarray | None, QUANTITY] = None  # (events,)
    targets: Annotated[np.ndarray | None, TARGET] = None  # (events,), 0 for one that is history only

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        """From the columns `user`, `items` and any other event columns, with a list for each history."""
        lists = {name: table[name].combine_chunks() for name in EVENT_COLUMNS if name in table.column_names}
        events = {name: values.flatten().to_numpy() for name, values in lists.items()}
        offsets = offsets_of(lists["items"].value_lengths().to_numpy())
        return cls(offsets=offsets, users=table["user"].to_numpy(), **events)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after another, with every event column `filled`."""
        events = {name: np.concatenate([part.filled(name) for part in parts]) for name in EVENT_COLUMNS}
        offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
        return cls(offsets=offsets, users=np.concatenate([part.users for part in parts]), **events)

    def filled(self, name: str) -> np.ndarray:
        """An event column, also if these histories lack it."""
        if (values := getattr(self, name)) is not None:
            return values
        return np.full(len(self.items), EVENT_COLUMNS[name].missing, EVENT_COLUMNS[name].dtype)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            field.name: array for field in fields(self) if (array := getattr(self, field.name)) is not None
        }

    def __len__(self) -> int:
        return len(self.users)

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

    @property
    def times(self) -> np.ndarray:
        """The timestamps. Events that have none count as simultaneous."""
        return self.filled("timestamps")

    @cached_property
    def is_target(self) -> np.ndarray:
        """Marks the events of the kind that is predicted."""
        return self.filled("targets").astype(bool)

    @cached_property
    def opens_basket(self) -> np.ndarray:
        """Marks the first event of each basket."""
        if self.baskets is None:
            return np.ones(len(self.items), bool)
        return (np.diff(pair_keys(self.owners, self.baskets), prepend=ALONE) != 0) | (self.baskets == ALONE)

    @cached_property
    def basket_starts(self) -> np.ndarray:
        """For each event, where the first of its basket stands. It is predicted from those before that."""
        return np.maximum.accumulate(np.arange(len(self.items)) * self.opens_basket)

    def at_basket(self, places: np.ndarray) -> np.ndarray:
        """Places in the flat arrays, each moved on to the next basket if it is inside one."""
        if self.baskets is None:
            return places
        bounds = np.append(np.flatnonzero(self.opens_basket), len(self.items))
        return bounds[np.searchsorted(bounds, places)]

    @cached_property
    def wanted(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the targets stand, and the offsets of their baskets among them."""
        events = np.flatnonzero(self.is_target)
        return events, np.append(np.flatnonzero(np.diff(self.basket_starts[events], prepend=-1)), len(events))

    def one_target_of(self, baskets: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Where a target of each of these `wanted` baskets stands.

        A hash of `draws` picks it: in the same way on every worker, and whatever the basket's order.
        """
        targets, offsets = self.wanted
        hashes = (draws * 2_654_435_761 % 2**32) >> 12
        starts, sizes = offsets[baskets], offsets[baskets + 1] - offsets[baskets]
        return targets[starts + hashes % sizes]

    def with_targets(self, begin: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The histories that have a target from their position `begin` on, and before `end`."""
        before = offsets_of(self.is_target)
        return np.flatnonzero(before[self.starts + end] > before[self.starts + begin])

    def one_by_one(self) -> Self:
        """With every event a target, and in a basket of its own."""
        return replace(self, baskets=None, targets=None)

    def cut(self, rows: np.ndarray | slice, skip: np.ndarray | int, lengths: np.ndarray) -> Self:
        """`lengths` events of each of these histories, after the first `skip`."""
        return self.select(ranges(self.starts[rows] + skip, lengths), offsets_of(lengths), self.users[rows])

    def take(self, rows: np.ndarray | slice) -> Self:
        ends = self.offsets[1:][rows]
        return self.cut(rows, 0, ends - self.starts[rows])

    def head(self, lengths: np.ndarray) -> Self:
        return self.cut(slice(None), 0, lengths)

    def tail(self, length: int) -> Self:
        """At most the last `length` events of each history."""
        kept = np.minimum(self.lengths, length)
        return self.cut(slice(None), self.lengths - kept, kept)

    def recode(self, indices: np.ndarray) -> Self:
        """The same histories with item `i` renamed `indices[i]`."""
        return replace(self, items=indices[self.items])

    def known(self) -> Self:
        """The same histories without their unknown items."""
        keep = self.items != UNKNOWN
        return self.select(keep, offsets_of(keep)[self.offsets], self.users)

    def select(self, events: np.ndarray, offsets: np.ndarray, users: np.ndarray) -> Self:
        chosen = {name: values[events] for name, values in self.arrays().items() if name in EVENT_COLUMNS}
        return type(self)(offsets=offsets, users=users, **chosen)


EVENT_COLUMNS: dict[str, EventColumn] = {
    name: column
    for name, hint in get_type_hints(Histories, include_extras=True).items()
    for column in getattr(hint, "__metadata__", ())
}
"""Reading a log, storing, slicing, batching and requests are all written over these."""
ASKED = {column.role: column.asked for column in EVENT_COLUMNS.values() if column.asked}
