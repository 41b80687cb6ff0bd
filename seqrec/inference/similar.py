"""The items whose learned vectors are most like an item's."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from torch.nn import functional as F

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.errors import SeqrecError, listed
from seqrec.inference.lists import lists_at_once, ranked_columns
from seqrec.ranking.search import Search, Shelf


class Neighbours:
    """By the cosine of vectors less their mean, which adds the same to every item's score."""

    def __init__(self, bundle: Bundle) -> None:
        vectors = bundle.item_vectors("similar items")
        self.catalogue, self.shelf = bundle.catalogue, Shelf(F.normalize(vectors - vectors.mean(0)))

    def tables(self, ids: list[str] | None, k: int, allowed: np.ndarray | None) -> Iterator[pa.Table]:
        """`similar_to`, `rank`, `item_id`, `score` and any `title`, for these items or for all."""
        catalogue, search = self.catalogue, Search(self.shelf, allowed)
        if ids == []:
            raise SeqrecError("give one or more items to find similar ones for")
        if unknown := [item for item in ids or () if item not in catalogue.index_of]:
            raise SeqrecError(
                f"the model does not know {listed(unknown, 5)}; "
                f"its ids look like {catalogue.ids[0].as_py()!r}"
            )
        asked = np.array([catalogue.index_of[item] for item in ids]) if ids else np.arange(len(catalogue.ids))
        step = lists_at_once(catalogue, k)
        for items in np.split(asked, range(step, len(asked), step)):
            alone = Batch.whole(Histories(items, np.arange(len(items) + 1), np.full(len(items), UNKNOWN)))
            ((scores, found),) = search.top(self.shelf.encode(alone), min(k, len(catalogue.ids)), [alone])
            rows, columns = ranked_columns(catalogue, found.cpu().numpy(), scores.cpu().numpy())
            yield pa.table({"similar_to": catalogue.ids.take(items[rows]), **columns})
