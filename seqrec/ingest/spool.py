"""Events on disk, from which any range of users can be read.

Users are ordered by the MD5 of their ids, so that any run of them is a uniform sample. The first digits of
that digest are the user's bucket, and each piece of the log is stored sorted by bucket.
"""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.readers.rows import MAX_HISTORY
from seqrec.ingest.workspace import load_table, save_table, select

PARTITION_EVENTS, PARTITION_BYTES = 2_000_000, 200 << 20
_BUCKET_DIGITS = 3
_BUCKETS = 16**_BUCKET_DIGITS


@dataclass(frozen=True)
class Piece:
    path: Path
    starts: np.ndarray
    """The first row of each bucket, and then the number of rows."""

    @classmethod
    def write(cls, events: pa.Table, folder: Path) -> Self:
        query = f"SELECT ('0x' || md5(id)[:{_BUCKET_DIGITS}])::USMALLINT FROM input"
        runs = pc.run_end_encode(events["user_id"].combine_chunks())  # An order's lines stand together.
        buckets = np.repeat(select({"id": runs.values}, query)[0], np.diff(runs.run_ends, prepend=0))
        table = events.take(np.argsort(buckets, kind="stable"))
        starts = np.append(0, np.cumsum(np.bincount(buckets, minlength=_BUCKETS)))
        return cls(save_table(table, folder / uuid.uuid4().hex), starts)

    @property
    def items_path(self) -> Path:
        return self.path.with_suffix(".items")

    def read(self, first: int, end: int) -> pa.Table:
        """A copy of these buckets, with the items as numbers."""
        table = (
            load_table(self.path)
            .drop_columns("item_id")
            .append_column("item", load_table(self.items_path)[0])
        )
        return table.take(np.arange(self.starts[first], self.starts[end]))


def number_items(pieces: Sequence[Piece]) -> pa.Array:
    """Store a number for each event's item beside each piece, and return the id of each number."""
    ids, waiting = pa.array([], pa.string()), list[Piece]()
    for piece in pieces:
        waiting.append(piece)
        # Each round hashes the known ids again, so it takes enough events to make that a small part.
        if piece is pieces[-1] or sum(p.starts[-1] for p in waiting) >= max(8 * len(ids), PARTITION_EVENTS):
            columns = [load_table(p.path)["item_id"].chunk(0) for p in waiting]
            encoded = pa.chunked_array([ids, *columns]).dictionary_encode().chunks[-len(waiting) :]
            for done, numbers in zip(waiting, encoded, strict=True):
                save_table(pa.table({"item": numbers.indices}), done.items_path)
            ids, waiting = encoded[-1].dictionary, []
    return ids


def check_histories(pieces: Sequence[Piece]) -> None:
    """Refuse a history that is too long, without holding it in memory."""
    for bucket in np.flatnonzero(np.diff(sum(piece.starts for piece in pieces)) > MAX_HISTORY):
        lengths: Counter[str] = Counter()
        for piece in pieces:
            users = load_table(piece.path)["user_id"][piece.starts[bucket] : piece.starts[bucket + 1]]
            lengths.update({count["values"]: count["counts"] for count in pc.value_counts(users).to_pylist()})
        ((user, length),) = lengths.most_common(1)
        if length > MAX_HISTORY:
            raise SeqrecError(
                f"the user {user!r} has {length:,} events, and a history may have {MAX_HISTORY:,}; "
                "drop it with --drop-users, or take another column for users, such as a session id"
            )


def partition_readers(pieces: Sequence[Piece], least: int) -> Iterator[Callable[[], pa.Table]]:
    """What reads each partition: a run of users, with each user's events in the log's order.

    There are `least` of them if the users allow, and more if they would otherwise be too large for memory.
    """
    starts = np.sum([piece.starts for piece in pieces], axis=0)
    size = sum(piece.path.stat().st_size for piece in pieces)
    count = max(least, math.ceil(starts[-1] / PARTITION_EVENTS), math.ceil(size / PARTITION_BYTES))
    edges = np.searchsorted(starts, np.linspace(0, starts[-1], count + 1))
    for first, end in pairwise(edges):
        if starts[end] > starts[first]:
            yield partial(_read, pieces, first, end)


def _read(pieces: Sequence[Piece], first: int, end: int) -> pa.Table:
    # Only the pieces that had a fractional time have the column for it.
    tables = [piece.read(first, end) for piece in pieces]
    return pa.concat_tables(tables, promote_options="default").combine_chunks()
