"""The users of a validation or test part, dealt to the workers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.dataset import Dataset
from seqrec.data.histories import UNKNOWN, Histories, ranges
from seqrec.data.shards import Arrays, Part, UserIndices, read_columns, read_held_out
from seqrec.errors import SeqrecError
from seqrec.runtime import Runtime
from seqrec.storage import Location


@dataclass(frozen=True)
class HeldOut:
    """Histories whose targets from `begin` on are to be predicted."""

    histories: Histories
    begin: np.ndarray
    numbers: np.ndarray | None = None
    """The users' indices in the dataset, where the histories have those of a model."""
    names: np.ndarray | None = None
    """The same for the events' items. They tell apart those that the model does not know."""

    @property
    def named(self) -> Histories:
        return self.histories if self.names is None else replace(self.histories, items=self.names)

    @cached_property
    def events(self) -> np.ndarray:
        """Where each of them stands in the flat arrays."""
        events = ranges(self.histories.starts + self.begin, self.histories.lengths - self.begin)
        return events[self.histories.is_target[events]]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(np.searchsorted(self.events, self.histories.offsets))

    def rolling(self) -> Batch:
        """The prefix before each held-out event's basket."""
        return Batch.before(self.histories, self.events)

    def firsts(self) -> Self:
        """Those whose first basket is held out, with that alone. Nothing is known before it."""
        return self._between(self.begin, self._first_lengths)

    def later(self) -> Self:
        """Those with other baskets to predict, with those alone."""
        return self._between(np.maximum(self.begin, self._first_lengths), self.histories.lengths)

    @property
    def _first_lengths(self) -> np.ndarray:
        return self.histories.at_basket(self.histories.starts + 1) - self.histories.starts

    def _between(self, begin: np.ndarray, end: np.ndarray) -> Self:
        rows = self.histories.with_targets(begin, end)
        numbers = None if self.numbers is None else self.numbers[rows]
        names = self.named.cut(rows, 0, end[rows]).items
        return type(self)(self.histories.cut(rows, 0, end[rows]), begin[rows], numbers, names)

    def frozen(self) -> Batch:
        """Each user's prefix at the cut."""
        return Batch.runs(self.histories, self.begin, np.ones_like(self.begin)).timed()


def held_out(
    dataset: Dataset, part: Part, runtime: Runtime, bundle: Bundle | None = None, limit: int | None = None
) -> Iterator[HeldOut]:
    """This worker's users, in the indices of `bundle`, or else of a model trained on this dataset.

    Every worker gets a share of every shard that has any, even an empty share, so they can stay in step.
    `limit` keeps that many users over all workers: a uniform sample, as users are stored in hash order.
    """
    if bundle:
        bundle.require_times("time" in dataset.manifest.columns, "the dataset")
    items = (
        bundle.item_indices(dataset.item_ids()) if bundle else dataset.model_indices(dataset.trained_items)
    )
    if bundle and (items == UNKNOWN).all():
        raise SeqrecError(
            f"the model knows no item of {dataset.path}; {bundle.catalogue.example}. "
            "Check the item column, and --float-ids"
        )
    read = partial(_read, part=part, user_indices=bundle.user_indices if bundle else None)
    for arrays in runtime.feed(read, dataset.shards):
        begin, numbers = arrays.pop("begin"), arrays.pop("numbers")
        mine = slice(runtime.rank, limit, runtime.world)
        if len(begin):
            named = Histories(**arrays).take(mine)
            yield HeldOut(named.recode(items), begin[mine], numbers[mine], named.items)
        if limit is not None and (limit := limit - len(begin)) <= 0:
            return


def _read(shard: Location, part: Part, user_indices: UserIndices | None) -> Arrays:
    arrays = read_held_out(shard, part)
    arrays["numbers"] = arrays["users"]
    if user_indices:
        ids = read_columns([shard], ["user", "user_id"])
        arrays["users"] = user_indices(ids["user_id"].take(np.searchsorted(ids["user"], arrays["numbers"])))
    return arrays
