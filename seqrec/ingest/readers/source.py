"""A log, of any format and any number of files, as one stream of rows of text."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError, listed
from seqrec.ingest.columns import CARRIED, ID_ROLES, Reading, usual_role
from seqrec.ingest.id_types import text_ids
from seqrec.ingest.options import LogOptions
from seqrec.ingest.readers.files import File, files_of
from seqrec.ingest.readers.rows import Rows
from seqrec.ingest.readers.table_reader import read_parquet, read_table
from seqrec.ingest.readers.text_reader import read_text

Log = Any
"""A path, folder or glob, or a list of them; an Arrow table; or a data frame."""

CHUNK_BYTES = 64 << 20
_ROW_FILTERS = {"keep_events": "event", "min_rating": "rating", "drop_users": "user", "drop_items": "item"}
"""Each with the column that it reads."""
HISTORY_FILTERS = ("drop_duplicates", "drop_repeats")

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Source:
    name: str
    reading: Reading
    columns: dict[str, str]
    """The name of each role's column; its number where there is no header."""
    files: Sequence[File]
    """Empty for a table."""
    openers: Sequence[Callable[[], Rows | None]]
    """One for each file. It gives None if the file is empty."""
    unit: str
    text_ids: list[str]

    def remembered(self) -> dict[str, Any]:
        """For a dataset's manifest: what a fresh log, and results in a data frame, are to follow."""
        lasting = {*_ROW_FILTERS, *HISTORY_FILTERS}
        filters = self.reading.options.model_dump(include=lasting, exclude_defaults=True)
        return {"filters": filters, "text_ids": self.text_ids}

    def file_name(self, file: int) -> str:
        return str(self.files[file]) if self.files else self.name

    def place(self, rows: pa.Table, row: int) -> str:
        """The file and line of a row of one of the `chunks`."""
        return f"{self.file_name(rows['file'][row].as_py())}, {self.unit} {rows['line'][row]}"

    def chunks(self) -> Iterator[pa.Table]:
        """The rows, as `rows_table` has them and with the number of their `file`. Each call reads anew."""
        pending, size = [], 0
        for table in self.tables():
            pending.append(table)
            if (size := size + table.nbytes) >= CHUNK_BYTES:
                yield pa.concat_tables(pending)
                pending, size = [], 0
        if pending:
            yield pa.concat_tables(pending)

    def tables(self) -> Iterator[pa.Table]:
        """The same rows in the small tables that the readers make."""
        for number, opener in enumerate(self.openers):
            if (rows := opener()) is None:
                continue
            # A writer may leave out a column that is empty throughout a file.
            optional = {c.role: self.columns[c.role] for c in CARRIED.values() if c.role in self.columns}
            if optional | rows.columns != self.columns:
                raise SeqrecError(
                    f"{self.files[number]} has other columns ({listed(rows.names)}) than the files "
                    "before it; give a folder or a glob that holds one log only"
                )
            for table in filter(len, rows.tables):
                values = {name: table[name] for name in table.column_names}
                for role in self.columns.keys() - values.keys():
                    values[role] = pa.repeat(
                        self.files[number].constants.get(self.columns[role], ""), len(table)
                    )
                if "date" in values and "time" in values:
                    values["time"] = _dated(values["date"], values["time"])
                values["file"] = np.full(len(table), number, np.int32)
                yield pa.table(values).select(["file", "line", "text", "fault", *self.columns])


def _dated(dates: pa.Array, times: pa.Array) -> pa.Array:
    """Each time of day after its date. A time that is already whole stays as it is."""
    dates, times = (pc.utf8_trim_whitespace(column.fill_null("")) for column in (dates, times))
    days = pc.replace_substring_regex(dates, r"[T ]00?:00(:00(\.0+)?)?Z?$", "")
    whole = pc.match_substring_regex(times, r"^[^:]{8}")
    return pc.if_else(whole, times, pc.binary_join_element_wise(days, times, " "))


def open_source(log: Log, reading: Reading) -> Source:
    """Find the log's files, and choose its columns from the first one."""
    openers: list[Callable[[], Rows | None]]
    if files := files_of(log):
        name = str(files[0]) + (f" and {len(files) - 1:,} more file(s)" if files[1:] else "")
        openers = [partial(_read_file, file, reading) for file in files]
    else:
        if hasattr(log, "__arrow_c_stream__") and not hasattr(log, "iloc"):
            log = pa.table(log)  # a stream can be read only once
        name, openers = "the table", [read_table(log, reading)]
    if (first := next(filter(None, (opener() for opener in openers)), None)) is None:
        raise SeqrecError(f"{name} is empty; a log needs a row for each event, with a user and an item")
    if (inheriting := _with_inherited(reading, first)) != reading.options:
        return open_source(log, replace(reading, options=inheriting))
    if first.layout:  # A short last file could not be recognised alone.
        alike = replace(reading, options=reading.options.model_copy(update={"layout": first.layout}))
        openers = [partial(_read_file, file, alike) for file in files]
    options = reading.options
    needs = {
        "event": options.keep_events,
        "rating": options.min_rating is not None,
        "time": "date" in first.chosen,
    }
    asked = [role for role in reading.given if role not in ID_ROLES] + [role for role in needs if needs[role]]
    for role in (role for role in asked if role not in first.chosen):
        raise SeqrecError(
            f"an option needs the {role} column, and {name} is read without one; "
            f"name it with {reading.option(role)}, or leave the option out"
        )
    for note in itertools.chain(first.notes, _choices(first, reading)):
        logger.info(note)
    for option in sorted(reading.inherited.keys() & _ROW_FILTERS.keys() - options.model_fields_set):
        logger.warning(
            f"The training log was read with --{option.replace('_', '-')}, but {name} has no "
            f"{_ROW_FILTERS[option]} column, so all its events count"
        )
    texts = text_ids(files[0] if files else log, first.columns)
    return Source(name, reading, first.columns, files, openers, first.unit, texts)


def _with_inherited(reading: Reading, rows: Rows) -> LogOptions:
    taken = {
        option: reading.inherited[option]
        for option, role in _ROW_FILTERS.items()
        if option in reading.inherited.keys() - reading.options.model_fields_set
        and (role in rows.chosen or reading.has_column(role, rows.names))
    }
    return reading.options.model_copy(update=taken)


def _read_file(file: File, reading: Reading) -> Rows | None:
    return read_parquet(file, reading) if file.is_parquet() else read_text(file, reading)


def _choices(rows: Rows, reading: Reading) -> Iterator[str]:
    yield "Columns: " + ", ".join(f"{role} = {name!r}" for role, name in rows.columns.items())
    if reading.ids_only:
        return
    unused = [
        name for position, name in enumerate(rows.names) if name and position not in rows.chosen.values()
    ]
    if "time" not in rows.chosen:
        hint = f" If one of {listed(unused)} holds times, name it with {reading.option('time')}."
        yield f"No time column: the order of the rows is the order of events.{hint if unused else ''}"
    elif others := [name for name in unused if usual_role(name) == "time"]:
        yield f"The order of events does not depend on {listed(others)}"
    if types := [name for name in unused if usual_role(name) == "event"]:
        yield f"Events of every type in {types[0]!r} are kept; --keep-events chooses among them"
