"""Read a Parquet file or folder, an Arrow table or a data frame."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec.data.columns import ID_ROLES, choose_columns
from seqrec.data.log_options import LogOptions
from seqrec.data.source import Source, describe_source
from seqrec.data.workspace import Workspace
from seqrec.errors import SeqrecError

BATCH_ROWS = 500_000


def is_parquet(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() == ".parquet":
        return True
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def read_parquet(path: Path, options: LogOptions, work: Workspace) -> Source:
    files = _files(path) if path.is_dir() else [path]
    starts = [0]
    for file in files:
        try:
            with pq.ParquetFile(file) as parquet:
                partitions = _partitions(file.relative_to(path))
                stored = parquet.schema_arrow.names
                names = stored + [name for name in partitions if name not in stored]
                chosen = choose_columns(names, options, str(file))
                found = describe_source(str(path), names, chosen, lambda row: _locate(files, starts, row))
                if file == files[0]:
                    source = found
                    _create_raw(work, chosen)
                elif found.columns != source.columns:
                    raise SeqrecError(f"{file} has other columns than {files[0]}; a folder holds one log")
                wanted = [name for name in source.columns.values() if name in stored]
                for batch in parquet.iter_batches(BATCH_ROWS, columns=wanted):
                    columns = {
                        role: batch[name] if name in stored else pa.repeat(partitions[name], len(batch))
                        for role, name in source.columns.items()
                    }
                    _append(work, columns, source)
                starts.append(starts[-1] + parquet.metadata.num_rows)
        except (pa.ArrowException, OSError) as error:
            raise SeqrecError(f"cannot read {file} as Parquet: {error}") from None
    return source


def read_table(log: Any, options: LogOptions, work: Workspace) -> Source:
    is_pandas = hasattr(log, "iloc") and hasattr(log, "columns")
    if not is_pandas and not hasattr(log, "__arrow_c_stream__"):
        raise SeqrecError(f"a log is a path, an Arrow table or a data frame, not a {type(log).__name__}")
    table = log if is_pandas else pa.table(log)
    names = [str(name) for name in (table.columns if is_pandas else table.column_names)]
    chosen = choose_columns(names, options, "the table")
    source = describe_source("the table", names, chosen, lambda row: f"the table, row {row + 1}")
    # Of a pandas frame only the chosen columns are converted, as the others may hold any object.
    columns = {
        role: pa.array(table.iloc[:, position]) if is_pandas else table.column(position)
        for role, position in chosen.items()
    }
    _create_raw(work, chosen)
    for start in range(0, len(table), BATCH_ROWS):
        _append(work, {role: values[start : start + BATCH_ROWS] for role, values in columns.items()}, source)
    return source


def _files(folder: Path) -> list[Path]:
    """The data files under a folder, part-2 before part-10, without the markers that writers leave."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise SeqrecError(f"{folder} holds no Parquet files; give a log file or a folder of Parquet files")
    return sorted(
        files, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), file)
    )


def _partitions(relative: Path) -> dict[str, str]:
    """The columns that `name=value` folders stand for. Values stay text, so that 007 is not 7."""
    pairs = (part.split("=", 1) for part in relative.parent.parts if "=" in part)
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _locate(files: list[Path], starts: list[int], row: int) -> str:
    position = bisect_right(starts, row) - 1
    return f"{files[position]}, row {row - starts[position] + 1}"


def _create_raw(work: Workspace, roles: Iterable[str]) -> None:
    columns = ", ".join(f'"{role}" VARCHAR' for role in roles)
    work.db.execute(f"CREATE TABLE raw ({columns})")


def _append(work: Workspace, columns: dict[str, pa.Array], source: Source) -> None:
    texts = {role: _as_text(values, role, source) for role, values in columns.items()}
    work.db.from_arrow(pa.table(texts)).insert_into("raw")


def _as_text(values: pa.Array, role: str, source: Source) -> pa.Array:
    """The values as a CSV file would hold them, so that every format gives the same events."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    column = f"the {role} column {source.columns[role]!r} of {source.name}"
    if role in ID_ROLES and pa.types.is_floating(kind):
        raise SeqrecError(
            f"{column} holds floating-point numbers, which round long ids and cannot tell 7 from 7.0; "
            "convert it to integers or text"
        )
    if pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp(kind.unit))  # UTC
    try:
        return values.cast(pa.large_string())
    except pa.ArrowException:
        raise SeqrecError(f"{column} has type {kind}; convert it to text or integers") from None
