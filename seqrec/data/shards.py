"""Reading a dataset's sequence shards into arrays."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec.data.histories import EVENT_COLUMNS, Histories
from seqrec.errors import SeqrecError
from seqrec.storage import Location, open_input

Arrays = dict[str, np.ndarray]
"""What a reading task returns: flat arrays, which Ray Data can carry between machines."""

Part = Literal["validation", "test"]
UserIndices = Callable[[pa.ChunkedArray], np.ndarray]
HISTORY_COLUMNS = ["user", *EVENT_COLUMNS]
SCORED_FROM = "scored_from"
"""An optional column: held-out events before this position are history only, and are never scored."""


def read_columns(shards: Sequence[Location], columns: list[str]) -> pa.Table:
    """Those of `columns` that the files have."""
    tables = []
    for shard in shards:
        try:
            with open_input(shard) as file:
                tables.append(pq.ParquetFile(file, pre_buffer=True).read(columns, use_threads=False))
        except (OSError, pa.ArrowInvalid) as error:
            if "AWS Error" in str(error):  # the storage is at fault, not the dataset
                raise
            raise SeqrecError(f"cannot read {shard} ({error}); prepare the dataset again") from None
    return pa.concat_tables(tables)


def read_training(shards: Sequence[Location], held_out_too: bool = False) -> Histories:
    """Each user's training events. Held-out events are cut off here, so nothing later can see them."""
    table = read_columns(shards, [*HISTORY_COLUMNS, "train_end"])
    whole = Histories.from_arrow(table)
    return whole if held_out_too else whole.head(table["train_end"].to_numpy())


def read_held_out(shard: Location, part: Part) -> Arrays:
    """The `Histories`, up to the end of `part`, of the users with targets in it; and where those `begin`."""
    table = read_columns([shard], [*HISTORY_COLUMNS, "train_end", "validation_end", SCORED_FROM])
    whole = Histories.from_arrow(table)
    train_end, validation_end = table["train_end"].to_numpy(), table["validation_end"].to_numpy()
    begin, end = (train_end, validation_end) if part == "validation" else (validation_end, whole.lengths)
    if SCORED_FROM in table.column_names:
        begin = np.maximum(begin, table[SCORED_FROM].to_numpy())
    rows = whole.with_targets(begin, end)
    return whole.cut(rows, 0, end[rows]).arrays() | {"begin": begin[rows]}
