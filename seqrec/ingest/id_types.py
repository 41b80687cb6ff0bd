"""Ids are kept as text. This tells which of them were integers, so that they can be given back as such."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec.ingest.columns import ID_ROLES
from seqrec.ingest.readers.files import File


def as_integers(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray | None:
    """None if that would change any, such as 007."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            if (numbers := ids.cast(kind)).cast(pa.string()).equals(ids):
                return numbers
    return None


def text_ids(log: Any, columns: Mapping[str, str]) -> list[str]:
    """Of "user" and "item", those whose column has a type other than integers. A text file has no types."""
    if isinstance(log, File):
        if not log.is_parquet():
            return []
        with log.open() as stored:
            schema = pq.read_schema(stored)
    elif hasattr(log, "iloc"):
        names = list(map(str, log.columns))
        firsts = {columns[role]: log.iloc[:1, names.index(columns[role])] for role in ID_ROLES}
        schema = pa.schema({name: pa.array(first).type for name, first in firsts.items()})
    else:
        schema = log.schema
    kinds = {field.name: getattr(field.type, "value_type", field.type) for field in schema}
    return [role for role in ID_ROLES if not pa.types.is_integer(kinds.get(columns[role], pa.int64()))]
