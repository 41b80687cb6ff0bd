"""Read a Parquet file, an Arrow table or a data frame."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.types import is_floating, is_integer

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import ID_ROLES, Reading, choose_columns
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.rows import (
    MAX_ID_LENGTH,
    MAX_LINE,
    Rows,
    inside,
    is_listed,
    rows_table,
)

BATCH_ROWS = 100_000
_UNCONVERTED = (pa.ArrowException, OverflowError, TypeError, ValueError)
Batches = Callable[[list[int], int], Iterator[list[pa.Array]]]
"""Reads the columns at those positions, so many rows at a time."""


class Leaf(NamedTuple):
    """A column, or a field somewhere inside one."""

    name: str
    column: int
    path: tuple[str, ...]
    type: pa.DataType


def read_parquet(file: File, reading: Reading) -> Rows:
    with file.open() as stored:
        schema, metadata = (parquet := pq.ParquetFile(stored)).schema_arrow, parquet.metadata

    def batches(columns: list[int], rows: int) -> Iterator[list[pa.Array]]:
        wanted = [schema.names[column] for column in columns]
        check_sizes(metadata, wanted, MAX_ID_LENGTH, file)
        # As dictionaries, so that a long value that many rows share is not copied for each of them.
        texts = [f.name for f in map(schema.field, columns) if f.type in (pa.string(), pa.large_string())]
        with file.open() as stored:
            parquet = pq.ParquetFile(stored, metadata=metadata, read_dictionary=texts, pre_buffer=False)
            for batch in parquet.iter_batches(rows, columns=list(dict.fromkeys(wanted))):
                yield [batch[name] for name in wanted]

    leaves = [leaf for n, field in enumerate(schema) for leaf in _leaves(field.name, n, field.type)]
    return _rows(file.names([leaf.name for leaf in leaves]), leaves, batches, reading, str(file))


def read_table(log: Any, reading: Reading) -> Rows:
    is_pandas = hasattr(log, "iloc") and hasattr(log, "columns")
    if not is_pandas and not isinstance(log, pa.Table):
        raise SeqrecError(f"a log is a path, an Arrow table or a data frame, not a {type(log).__name__}")

    def stretch(column: int, start: int, rows: int) -> pa.Array:
        """Of a pandas frame only the columns in use are converted, as the others may hold any object."""
        if is_pandas:
            return from_pandas(log.iloc[start : start + rows, column])
        return log.column(column)[start : start + rows].combine_chunks()

    def batches(columns: list[int], rows: int) -> Iterator[list[pa.Array]]:
        return ([stretch(column, start, rows) for column in columns] for start in range(0, len(log), rows))

    def kind(column: int) -> pa.DataType:
        with suppress(SeqrecError):  # That is met again if the column is used.
            return stretch(column, 0, reading.sample_rows).type
        return pa.string()

    names = log.columns if is_pandas else log.column_names
    leaves = [leaf for n, name in enumerate(names) for leaf in _leaves(str(name), n, kind(n))]
    return _rows([leaf.name for leaf in leaves], leaves, batches, reading, "the table")


def from_pandas(column: Any) -> pa.Array:
    """A column that mixes numbers and text, as a workbook's may, becomes text."""
    if column.dtype == "category":  # Or each stretch would convert all the categories.
        column = column.astype(object)
    with suppress(*_UNCONVERTED):
        values = pa.array(column)
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    try:
        return pa.array([_spelled(cell) for cell in column.astype(object).where(column.notna(), None)])
    except _UNCONVERTED as error:
        raise SeqrecError(f"cannot read the column {column.name!r}: {error}; give it one type") from None


def _spelled(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {str(key): _spelled(inner) for key, inner in cell.items()}
    if isinstance(cell, list | tuple | np.ndarray):
        return [_spelled(inner) for inner in cell]
    return None if cell is None or cell != cell else str(as_whole(cell))


def as_whole(value: Any) -> Any:
    """A float that is exactly an integer as that integer."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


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


def _leaves(name: str, column: int, kind: pa.DataType, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if _is_list(kind):
        yield from _leaves(name, column, kind.value_type, path)
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(f"{name}.{field.name}", column, field.type, (*path, field.name))
    else:
        yield Leaf(name, column, path, getattr(kind, "value_type", kind))


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(
        kind
    )


def _rows(names: list[str], leaves: list[Leaf], batches: Batches, reading: Reading, source: str) -> Rows:
    @cache
    def sample(position: int) -> list[str]:
        with suppress(SeqrecError, IndexError, StopIteration):  # It holds no text, or stands for a folder.
            (values,) = next(batches([leaves[position].column], reading.sample_rows))
            texts = _as_text(values, leaves[position].path, "", "")
            return (
                (pc.list_flatten(texts, recursive=True) if is_listed(texts) else texts)
                .fill_null("")
                .to_pylist()
            )
        return []

    chosen = choose_columns(names, reading, source, sample)
    stored = {role: leaves[position] for role, position in chosen.items() if position < len(leaves)}
    for role in (role for role in ID_ROLES if role in stored and reading.literal):
        if is_floating(stored[role].type):
            raise SeqrecError(
                f"the {role} ids of {source} are floating-point numbers, which cannot tell 7 from 7.0 as "
                "the training log did; convert them to integers or text"
            )

    def tables() -> Iterator[pa.Table]:
        first = 1
        for batch in batches([leaf.column for leaf in stored.values()], BATCH_ROWS):
            texts = {
                role: _as_text(values, leaf.path, role, f"the {role} column {leaf.name!r} of {source}")
                for (role, leaf), values in zip(stored.items(), batch, strict=True)
            }
            yield rows_table(np.arange(first, first := first + len(batch[0])), texts)

    numbers = [role for role, (*_, kind) in stored.items() if is_integer(kind) or is_floating(kind)]
    text_ids = [role for role in ID_ROLES if role in stored and role not in numbers]
    return Rows(names, chosen, tables(), sample, "row", text_ids=text_ids)


def _as_text(values: pa.Array, path: tuple[str, ...], role: str, column: str) -> pa.Array:
    """The values as a CSV file would hold them, so that every format gives the same events."""
    if _is_list(values.type):
        return inside(values, _as_text(values.flatten(), path, role, column))
    if path:  # A stretch of a data frame may lack the field.
        fields = dict(zip(values.type.names, values.flatten(), strict=True)) if values.type.num_fields else {}
        return _as_text(fields.get(path[0], pa.nulls(len(values))), path[1:], role, column)
    if pa.types.is_dictionary(values.type):
        used = values.indices.dictionary_encode()
        texts = _as_text(values.dictionary.take(used.dictionary), (), role, column)
        return pc.utf8_slice_codeunits(texts, 0, 2 * MAX_ID_LENGTH).take(used.indices)
    if role in ID_ROLES and is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        absent, exact = np.isnan(numbers), 2 ** (np.finfo(numbers.dtype).nmant + 1)
        if not (absent | ((numbers == np.floor(numbers)) & (np.abs(numbers) < exact))).all():
            raise SeqrecError(
                f"{column} holds floating-point numbers that are not whole, or so long that they may have "
                "been rounded; read it as integers or text"
            )
        values = pa.array(numbers, mask=absent).cast(pa.int64())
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
