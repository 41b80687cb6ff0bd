"""Read a Parquet file, an Arrow table or a data frame."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import ID_ROLES, Reading, choose_columns
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.rows import MAX_ID_LENGTH, MAX_LINE, Rows, rows_table

BATCH_ROWS = 100_000


def read_parquet(file: File, reading: Reading) -> Rows:
    with file.open() as stored:
        schema, metadata = (parquet := pq.ParquetFile(stored)).schema_arrow, parquet.metadata
    names = file.names(schema.names)
    chosen = choose_columns(names, reading, str(file))
    fields = {role: schema.field(position) for role, position in chosen.items() if position < len(schema)}
    wanted = [field.name for field in fields.values()]
    check_sizes(metadata, wanted, MAX_ID_LENGTH, file)

    def batches() -> Iterator[pa.RecordBatch]:
        # As dictionaries, so that a long value that many rows share is not copied for each of them.
        texts = [field.name for field in fields.values() if field.type in (pa.string(), pa.large_string())]
        with file.open() as stored:
            parquet = pq.ParquetFile(stored, metadata=metadata, read_dictionary=texts, pre_buffer=False)
            yield from (batch.select(wanted) for batch in parquet.iter_batches(BATCH_ROWS, columns=wanted))

    return _rows(names, chosen, batches(), file, fields)


def read_table(log: Any, reading: Reading) -> Callable[[], Rows]:
    """What opens the table's rows, any number of times."""
    is_pandas = hasattr(log, "iloc") and hasattr(log, "columns")
    if not is_pandas and not hasattr(log, "__arrow_c_stream__"):
        raise SeqrecError(f"a log is a path, an Arrow table or a data frame, not a {type(log).__name__}")
    try:
        whole = log if is_pandas else pa.table(log)
        names = [str(name) for name in (whole.columns if is_pandas else whole.column_names)]
        chosen = choose_columns(names, reading, "the table")
        # Of a pandas frame only the chosen columns are converted, as the others may hold any object.
        columns = [pa.array(whole.iloc[:, n]) if is_pandas else whole.column(n) for n in chosen.values()]
    except (pa.ArrowException, OverflowError) as error:
        raise SeqrecError(f"cannot read the table: {error}; give each column one type") from None
    table = pa.table(columns, [names[position] for position in chosen.values()])
    fields, batches = dict(zip(chosen, table.schema, strict=True)), table.to_batches(BATCH_ROWS)
    return lambda: _rows(names, chosen, batches, "the table", fields)


def as_integers(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray | None:
    """Ids, which are kept as text, as they were if they were integers. None if that changes any, as 007."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            if (numbers := ids.cast(kind)).cast(pa.string()).equals(ids):
                return numbers
    return None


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


def _rows(
    names: list[str],
    chosen: dict[str, int],
    batches: Iterable[pa.RecordBatch],
    source: object,
    fields: Mapping[str, pa.Field],
) -> Rows:
    """Each batch has the `fields` of the roles, in their order."""

    def tables() -> Iterator[pa.Table]:
        first = 1
        for batch in batches:
            texts = {
                role: _as_text(values, role, f"the {role} column {field.name!r} of {source}")
                for (role, field), values in zip(fields.items(), batch.columns, strict=True)
            }
            yield rows_table(np.arange(first, first + len(batch)), texts)
            first += len(batch)

    kinds = {role: getattr(field.type, "value_type", field.type) for role, field in fields.items()}
    text_ids = [role for role in ID_ROLES if role in kinds and not pa.types.is_integer(kinds[role])]
    return Rows(names, chosen, tables(), "row", text_ids=text_ids)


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
