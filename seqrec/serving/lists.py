"""Top-k lists as tables, in the log's own ids."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pydantic import PositiveInt

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.serving.bundle import Bundle
from seqrec.serving.ranker import Seen
from seqrec.settings import Settings

SCHEMA = pa.schema(
    {"user_id": pa.string(), "rank": pa.int32(), "item_id": pa.string(), "score": pa.float32()}
)
TABLE_ROWS = 1 << 21

Users = tuple[pa.Array | pa.ChunkedArray, Histories]
"""User ids, and their histories in the model's item indices."""


class ListOptions(Settings):
    k: PositiveInt
    seen: Seen | None = None


def list_tables(bundle: Bundle, groups: Iterable[Users], options: ListOptions) -> Iterator[pa.Table]:
    """A row for each user and rank, in tables of bounded size."""
    k, seen = options.k, options.seen or bundle.description.seen
    step = max(TABLE_ROWS // min(k, len(bundle.item_ids)), 1)
    for user_ids, histories in groups:
        for start in range(0, len(histories), step):
            (lists,) = bundle.ranker.rank(Batch.whole(histories.take(slice(start, start + step))), k, seen)
            rows, ranks = filled = np.nonzero(lists.items != UNKNOWN)
            items = bundle.item_ids.take(lists.items[filled])
            yield pa.table(
                [user_ids.take(rows + start), ranks + 1, items, lists.scores[filled]], schema=SCHEMA
            )
