"""Reading a dataset's sequence shards into arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec.data.histories import Histories
from seqrec.errors import SeqrecError

Arrays = dict[str, np.ndarray]
"""What a reading task returns: flat arrays, which Ray Data can carry between machines."""

Part = Literal["validation", "test"]


def read_columns(shards: Sequence[Path], columns: list[str]) -> pa.Table:
    tables = []
    for shard in shards:
        try:
            tables.append(pq.ParquetFile(shard).read(columns, use_threads=False))
        except (OSError, pa.ArrowInvalid) as error:
            raise SeqrecError(f"cannot read {shard} ({error}); prepare the dataset again") from None
    return pa.concat_tables(tables)


def read_training(shards: Sequence[Path]) -> Histories:
    """Each user's training events. Held-out events are cut off here, so nothing later can see them."""
    table = read_columns(shards, ["items", "train_end"])
    return Histories.from_arrow(table["items"]).head(table["train_end"].to_numpy())


def read_held_out(shard: Path, part: Part) -> Arrays:
    """The `Histories` of the users who have an event in `part`, each ending with that event."""
    table = read_columns([shard], ["items", "train_end", "validation_end"])
    whole = Histories.from_arrow(table["items"])
    train_end, validation_end = table["train_end"].to_numpy(), table["validation_end"].to_numpy()
    begin, end = (train_end, validation_end) if part == "validation" else (validation_end, whole.lengths)
    return vars(whole.head(end).take(np.flatnonzero(end > begin)))
