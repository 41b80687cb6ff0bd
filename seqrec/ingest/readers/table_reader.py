"""Read a Parquet file, an Arrow table or a data frame."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import ID_ROLES, Reading, choose_columns
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.limits import MAX_ID_LENGTH, MAX_LINE
from seqrec.ingest.readers.rows import Rows, rows_table

BATCH_ROWS = 100_000


def read_parquet(file: File, reading: Reading) -> Rows:
    with file.open() as stored:
        schema, metadata = (parquet := pq.ParquetFile(stored)).schema_arrow, parquet.metadata
    names = file.names(schema.names)
    chosen = choose_columns(names, reading, str(file))
    wanted = {role: names[position] for role, position in chosen.items() if position < len(schema)}
    check_sizes(metadata, wanted.values(), MAX_ID_LENGTH, file)

    def tables() -> Iterator[pa.Table]:
        # As dictionaries, so that a long value that many rows share is not copied for each of them.
        texts = [
            name for name in wanted.values() if schema.field(name).type in (pa.string(), pa.large_string())
        ]
        with file.open() as stored:
            parquet, start = (
                pq.ParquetFile(stored, metadata=metadata, read_dictionary=texts, pre_buffer=False),
                0,
            )
            for batch in parquet.iter_batches(BATCH_ROWS, columns=list(wanted.values())):
                yield _rows(
                    start, len(batch), {role: batch[name] for role, name in wanted.items()}, wanted, file
                )
                start += len(batch)

    return Rows(names, chosen, tables(), "row")


def read_table(log: Any, reading: Reading) -> Callable[[], Rows]:
    """What opens the table's rows, any number of times."""
    is_pandas = hasattr(log, "iloc") and hasattr(log, "columns")
    if not is_pandas and not hasattr(log, "__arrow_c_stream__"):
        raise SeqrecError(f"a log is a path, an Arrow table or a data frame, not a {type(log).__name__}")
    try:
        table = log if is_pandas else pa.table(log)
        names = [str(name) for name in (table.columns if is_pandas else table.column_names)]
        chosen = choose_columns(names, reading, "the table")
        # Of a pandas frame only the chosen columns are converted, as the others may hold any object.
        columns = [pa.array(table.iloc[:, n]) if is_pandas else table.column(n) for n in chosen.values()]
    except (pa.ArrowException, OverflowError) as error:
        raise SeqrecError(f"cannot read the table: {error}; give each column one type") from None
    wanted = {role: names[position] for role, position in chosen.items()}

    def tables() -> Iterator[pa.Table]:
        start = 0
        for batch in pa.table(columns, list(chosen)).to_batches(BATCH_ROWS):
            yield _rows(start, len(batch), batch, wanted, "the table")
            start += len(batch)

    return lambda: Rows(names, chosen, tables(), "row")


def check_sizes(metadata: pq.FileMetaData, names: Collection[str], longest: int, file: File) -> None:
    """Refuse a small file that inflates to a huge value, before it is inflated."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            size, name = column.total_uncompressed_size, column.path_in_schema.split(".list.")[0]
            # Only its total is known. Real values are short, or do not shrink to a hundredth.
            each = 128 if size > 100 * column.total_compressed_size else longest
            if name in names and size > max(group.num_rows * each, 64 * MAX_LINE):
                raise SeqrecError(
                    f"the column {name!r} of {file} inflates to {size:,} bytes in {group.num_rows:,} rows, "
                    f"as with values of over {longest:,} characters; correct them, or choose another column"
                )


def _rows(start: int, length: int, columns: Any, names: Mapping[str, str], source: object) -> pa.Table:
    texts = {
        role: _as_text(columns[role], role, f"the {role} column {name!r} of {source}")
        for role, name in names.items()
    }
    return rows_table(np.arange(length) + start + 1, texts)


def _as_text(values: pa.Array, role: str, column: str) -> pa.Array:
    """The values as a CSV file would hold them, so that every format gives the same events."""
    if pa.types.is_dictionary(values.type):
        used = values.indices.dictionary_encode()
        texts = _as_text(values.dictionary.take(used.dictionary), role, column)
        return pc.utf8_slice_codeunits(texts, 0, 2 * MAX_ID_LENGTH).take(used.indices)
    if role in ID_ROLES and pa.types.is_floating(values.type):
        raise SeqrecError(
            f"{column} holds floating-point numbers, which round long ids and cannot tell 7 from 7.0; "
            "convert it to integers or text"
        )
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if isinstance(values.type, pa.BaseExtensionType) or (role == "time" and pa.types.is_float32(values.type)):
        raise SeqrecError(f"{column} has type {values.type}; convert it to text, integers or timestamps")
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))  # UTC
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        raise SeqrecError(f"{column} has type {values.type}; convert it to text or integers") from None
