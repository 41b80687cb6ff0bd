"""Top-k lists as tables, in the log's own ids: for histories, and of the items most like an item."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional as F

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.histories import SECOND, UNKNOWN, Histories
from seqrec.errors import SeqrecError, listed
from seqrec.inference.options import ListOptions
from seqrec.ranking.catalogue import Catalogue
from seqrec.ranking.filters import Allowed
from seqrec.ranking.index import Index
from seqrec.ranking.ranker import Lists
from seqrec.ranking.search import Search, Shelf

TABLE_ROWS, TABLE_LISTS = 1 << 19, 1 << 13

Users = tuple[pa.Array | pa.ChunkedArray, Histories]
"""User ids, and their histories in the model's item indices."""


@dataclass(frozen=True)
class Lister:
    """Answers any number of histories with the same options."""

    bundle: Bundle
    options: ListOptions
    allowed: Allowed
    index: Index | None

    def __post_init__(self) -> None:
        if self.options.at and not self.bundle.ranker.model.reads_query_time:
            raise SeqrecError("this run's lists do not depend on when they are asked for; leave out --at")

    @cached_property
    def search(self) -> Search:
        return Search(self.bundle.scorer, self.allowed.marks, self.index)

    def on(self, device: torch.device) -> Self:
        """With the model on that device."""
        ranker = self.bundle.ranker
        if ranker.model.device.type == device.type:
            return self
        moved = replace(ranker, model=copy.deepcopy(ranker.model).to(device))
        return replace(self, bundle=replace(self.bundle, ranker=moved))

    def rank(self, histories: Histories) -> Lists:
        k, seen = self.options.k, self.options.seen or self.bundle.description.seen
        return self.bundle.ranker.rank(_asked(histories, self.options.at), k, seen, search=self.search)[0]

    def table(self, users: Users) -> pa.Table:
        """A row for each user and rank."""
        lists = self.rank(users[1])
        rows, columns = ranked_columns(self.bundle.catalogue, lists.items, lists.scores)
        return pa.table({"user_id": users[0].take(rows), **columns, "fallback": lists.fallback[rows]})

    def pieces(self, groups: Iterable[Users]) -> Iterator[Users]:
        """The same users, few enough at a time for a table of bounded size."""
        step = _lists_at_once(self.bundle.catalogue, self.options.k)
        for user_ids, histories in groups:
            if len(histories) <= step:
                yield user_ids, histories
                continue
            for rows in np.split(np.arange(len(histories)), range(step, len(histories), step)):
                yield user_ids.take(rows), histories.take(rows)


class Neighbours:
    """By the cosine of vectors less their mean, which adds the same to every item's score."""

    def __init__(self, bundle: Bundle) -> None:
        vectors = bundle.item_vectors("similar items")
        self.catalogue, self.shelf = bundle.catalogue, Shelf(F.normalize(vectors - vectors.mean(0)))

    def tables(self, ids: list[str] | None, k: int, allowed: Allowed) -> Iterator[pa.Table]:
        """`similar_to`, `rank`, `item_id`, `score` and any `title`, for these items or for all."""
        catalogue, search = self.catalogue, Search(self.shelf, allowed.marks)
        if ids == []:
            raise SeqrecError("give one or more items to find similar ones for")
        if unknown := [item for item in ids or () if item not in catalogue.index_of]:
            raise SeqrecError(f"the model does not know {listed(unknown, 5)}; {catalogue.example}")
        asked = np.array([catalogue.index_of[item] for item in ids]) if ids else np.arange(len(catalogue.ids))
        step = _lists_at_once(catalogue, k)
        for items in np.split(asked, range(step, len(asked), step)):
            alone = Batch.whole(Histories(items, np.arange(len(items) + 1), np.full(len(items), UNKNOWN)))
            ((scores, found),) = search.top(self.shelf.encode(alone), min(k, len(catalogue.ids)), [alone])
            rows, columns = ranked_columns(catalogue, found.cpu().numpy(), scores.cpu().numpy())
            yield pa.table({"similar_to": catalogue.ids.take(items[rows]), **columns})


def _lists_at_once(catalogue: Catalogue, k: int) -> int:
    return min(max(TABLE_ROWS // min(k, len(catalogue.ids)), 1), TABLE_LISTS)


def ranked_columns(
    catalogue: Catalogue, items: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """For each filled place: its list's number; and `rank`, `item_id`, `score` and any `title`."""
    rows, places = filled = np.nonzero(scores > -np.inf)
    found = pa.array(items[filled])
    columns = {
        "rank": places.astype(np.int32) + 1,
        "item_id": catalogue.ids.take(found),
        "score": scores[filled],
    }
    return rows, columns | ({} if catalogue.titles is None else {"title": catalogue.titles.take(found)})


def _asked(histories: Histories, at: datetime | None) -> Batch:
    if at is None:
        return Batch.whole(histories)
    if histories.timestamps is None:
        raise SeqrecError(
            "--at needs the times of the history's events; give a --user, a --log with times, or `times`"
        )
    moment = round(at.timestamp() * SECOND)
    if (histories.timestamps > moment).any():
        raise SeqrecError(
            "--at is earlier than an event of a history; give a later time, or a --log that ends there"
        )
    return replace(Batch.whole(histories), query_times=np.full(len(histories), moment))
