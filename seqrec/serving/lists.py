"""Top-k lists as tables and files, in the log's own ids."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pydantic import PositiveInt

from seqrec import storage
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.errors import SeqrecError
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
    seen: Seen | None


def list_tables(bundle: Bundle, groups: Iterable[Users], options: ListOptions) -> Iterator[pa.Table]:
    """A row for each user and rank, in tables of bounded size."""
    k, seen = options.k, options.seen or bundle.description.seen
    step = max(TABLE_ROWS // min(k, len(bundle.item_ids)), 1)
    for user_ids, histories in groups:
        for start in range(0, len(histories), step):
            (lists,) = bundle.ranker.rank(histories.take(slice(start, start + step)), k, seen)
            rows, ranks = filled = np.nonzero(lists.items != UNKNOWN)
            items = bundle.item_ids.take(lists.items[filled])
            yield pa.table(
                [user_ids.take(rows + start), ranks + 1, items, lists.scores[filled]], schema=SCHEMA
            )


def write_lists(tables: Iterable[pa.Table], path: Path) -> int:
    """Write Parquet or CSV, by the file's ending, and return the number of rows."""
    as_csv = path.suffix.lower() == ".csv"
    if path.is_dir() or not (as_csv or path.suffix.lower() == ".parquet"):
        raise SeqrecError(f"cannot write lists to {path}: name a file that ends in .parquet or .csv")
    rows = 0
    open_writer = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
    with storage.staged(path) as scratch, open_writer(str(scratch), SCHEMA) as writer:
        for table in tables:
            writer.write_table(_without_formulas(table) if as_csv else table)
            rows += len(table)
    return rows


def _without_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before each id that a spreadsheet would run as a formula."""
    for name in ("user_id", "item_id"):
        ids = table[name]
        guarded = pc.replace_substring_regex(ids, r"^([=+\-@\t\r])", r"'\1")
        harmless = pc.match_substring_regex(ids, r"^-\d+$")
        table = table.set_column(SCHEMA.get_field_index(name), name, pc.if_else(harmless, ids, guarded))
    return table
