"""Writing result tables to Parquet or CSV."""

import itertools
import logging
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.errors import SeqrecError
from seqrec.storage import Location


def write_tables(tables: Iterable[pa.Table], out: storage.PathLike) -> None:
    """Write one or more tables as one file, in the format of its ending. It replaces only its like."""
    path = storage.resolve(out)
    storage.check_access(path, write=True)
    as_csv = path.suffix.lower() == ".csv"
    if path.is_dir() or not (as_csv or path.suffix.lower() == ".parquet"):
        raise SeqrecError(f"cannot write {path}: name a file that ends in .parquet or .csv")
    remaining = iter(tables)
    first, rows = next(remaining), 0
    if path.exists() and not _replaceable(path, as_csv, first.column_names):
        raise SeqrecError(f"{path} holds something other than these results; name another file, or delete it")
    open_writer = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
    with storage.staged(path) as scratch, open_writer(str(scratch), first.schema) as writer:
        for table in itertools.chain([first], remaining):
            writer.write_table(_without_formulas(table) if as_csv else table)
            rows += len(table)
    logging.getLogger("seqrec").info(f"Wrote {rows:,} rows to {path}")


def _replaceable(path: Location, as_csv: bool, columns: list[str]) -> bool:
    with storage.open_input(path) as file:
        try:
            if not file.size():
                return True
            found = (pyarrow.csv.open_csv(file).schema if as_csv else pq.read_schema(file)).names
            return set(found) ^ set(columns) <= {"title", "fallback"}
        except (pa.ArrowInvalid, UnicodeError):
            return False


def _without_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before each id that a spreadsheet would run as a formula."""
    for number, name in enumerate(table.column_names):
        if pa.types.is_string((ids := table[name]).type):
            guarded = pc.replace_substring_regex(ids, r"^([=+\-@\t\r])", r"'\1")
            table = table.set_column(
                number, name, pc.if_else(pc.match_substring_regex(ids, r"^-\d+$"), ids, guarded)
            )
    return table
