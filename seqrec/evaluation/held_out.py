"""The users of a validation or test part, dealt to the workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.dataset import Dataset
from seqrec.data.histories import Histories
from seqrec.data.shards import Arrays, Part, UserIndices, read_columns, read_held_out
from seqrec.runtime import Runtime
from seqrec.storage import Location


@dataclass(frozen=True)
class HeldOut:
    """Histories whose events from `begin` on are to be predicted."""

    histories: Histories
    begin: np.ndarray
    numbers: np.ndarray | None = None
    """The users' indices in the dataset, where the histories have those of a model."""

    @property
    def sizes(self) -> np.ndarray:
        return self.histories.lengths - self.begin

    def rolling(self) -> Batch:
        """The prefix before each held-out event."""
        return Batch.runs(self.histories, self.begin, self.sizes).timed()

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
    read = partial(_read, part=part, user_indices=bundle.user_indices if bundle else None)
    for arrays in runtime.feed(read, dataset.shards):
        begin, numbers = arrays.pop("begin"), arrays.pop("numbers")
        mine = slice(runtime.rank, limit, runtime.world)
        if len(begin):
            yield HeldOut(Histories(**arrays).take(mine).recode(items), begin[mine], numbers[mine])
        if limit is not None and (limit := limit - len(begin)) <= 0:
            return


def _read(shard: Location, part: Part, user_indices: UserIndices | None) -> Arrays:
    arrays = read_held_out(shard, part)
    arrays["numbers"] = arrays["users"]
    if user_indices:
        ids = read_columns([shard], ["user", "user_id"])
        arrays["users"] = user_indices(ids["user_id"].take(np.searchsorted(ids["user"], arrays["numbers"])))
    return arrays
