"""Results as pandas data frames, whose ids join with those that the model was given."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from seqrec.artifacts.bundle import Bundle
from seqrec.inference.options import Columns
from seqrec.inference.sources import reading_of
from seqrec.ingest.columns import ID_ROLES
from seqrec.ingest.readers.table_reader import as_integers, read_table

if TYPE_CHECKING:
    import pandas as pd

ROLES = {"user_id": "user", "item_id": "item", "similar_to": "item"}


def as_frame(
    table: pa.Table, bundle: Bundle, log: Any = None, columns: Columns | None = None
) -> "pd.DataFrame":
    """Ids are integers as in `log`, if that is a data frame, or else as in the training log."""
    integers: Collection[str] = bundle.description.integer_ids
    if hasattr(log, "iloc"):
        rows = read_table(log, replace(reading_of(bundle, columns), ids_only=True))
        integers = set(ID_ROLES) - set(rows.text_ids)
    for position, name in enumerate(table.column_names):
        wanted = ROLES.get(name) in integers and not table[name].null_count
        if wanted and (numbers := as_integers(table[name])) is not None:
            table = table.set_column(position, name, numbers)
    return table.to_pandas()
