"""Writing result tables to Parquet or CSV."""

import itertools
import logging
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.errors import SeqrecError, listed
from seqrec.storage import Location

FORMULA = r"(?s)^\s*[=+\-@]."
NUMBER = r"^[+-]\d*[.,]?\d+([eE][+-]?\d+)?$"
"""It starts as a formula does, but a spreadsheet only reads it."""

logger = logging.getLogger("seqrec")


def write_tables(tables: Iterable[pa.Table], out: storage.PathLike) -> None:
    """Write one or more tables as one file, in the format of its ending. It replaces only its like."""
    path = storage.resolve(out)
    storage.check_access(path, write=True)
    as_csv = path.suffix.lower() == ".csv"
    if path.is_dir() or not (as_csv or path.suffix.lower() == ".parquet"):
        raise SeqrecError(f"cannot write {path}: name a file that ends in .parquet or .csv")
    remaining = iter(tables)
    first, rows, changed = next(remaining), 0, dict[str, set[str]]()
    if path.exists() and not _replaceable(path, as_csv, first.column_names):
        raise SeqrecError(f"{path} holds something other than these results; name another file, or delete it")
    open_writer = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
    with storage.staged(path) as scratch, open_writer(str(scratch), first.schema) as writer:
        for table in itertools.chain([first], remaining):
            writer.write_table(_without_formulas(table, changed) if as_csv else table)
            rows += len(table)
    logger.info(f"Wrote {rows:,} rows to {path}")
    for name, texts in changed.items():
        logger.warning(
            f"{len(texts):,} distinct value(s) of {name} ({listed(sorted(texts), 3)}) got an apostrophe in "
            "front, or a spreadsheet would run them as formulas. They no longer match your own; "
            "to get them unchanged, name a file that ends in .parquet"
        )


def _replaceable(path: Location, as_csv: bool, columns: list[str]) -> bool:
    with storage.open_input(path) as file:
        try:
            if not file.size():
                return True
            found = (pyarrow.csv.open_csv(file).schema if as_csv else pq.read_schema(file)).names
            return set(found) ^ set(columns) <= {"title", "fallback"}
        except (pa.ArrowInvalid, UnicodeError):
            return False


def _without_formulas(table: pa.Table, changed: dict[str, set[str]]) -> pa.Table:
    """Put an apostrophe before each text that a spreadsheet would run, and note it under its column."""
    for number, (name, texts) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if texts.type not in (pa.string(), pa.large_string()):
            continue
        runs = pc.and_not(pc.match_substring_regex(texts, FORMULA), pc.match_substring_regex(texts, NUMBER))
        if formulas := texts.filter(runs).unique().to_pylist():
            changed.setdefault(name, set()).update(formulas)
            guarded = pc.utf8_replace_slice(texts, 0, 0, "'")
            table = table.set_column(number, name, pc.if_else(runs, guarded, texts))
    return table
