"""A log, of any format and any number of files, as one stream of rows of text."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError, listed
from seqrec.ingest.columns import CARRIED, NO_COLUMN, Reading, usual_role
from seqrec.ingest.readers.files import File, files_of
from seqrec.ingest.readers.rows import Rows
from seqrec.ingest.readers.table_reader import read_parquet, read_table
from seqrec.ingest.readers.text_reader import read_text

Log = Any
"""A path, folder or glob, or a list of them; an Arrow table; or a data frame."""
Opener = Callable[[], Rows | None]
"""It gives None for an empty file."""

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
    openers: Sequence[Opener]
    """One for each file."""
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
    name = "the table"
    if files := files_of(log):
        name = str(files[0]) + (f" and {len(files) - 1:,} more file(s)" if files[1:] else "")
    elif hasattr(log, "__arrow_c_stream__") and not hasattr(log, "iloc"):
        log = pa.table(log)  # a stream can be read only once

    def openers_with(**changes: Any) -> list[Opener]:
        changed = reading.changed(**changes)
        return [partial(_read_file, file, changed) for file in files] or [read_table(log, changed)]

    if (first := _first(openers := openers_with())) is None:
        raise SeqrecError(f"{name} is empty; a log needs a row for each event, with a user and an item")
    if inherited := _inherited(reading, first):
        return open_source(log, reading.changed(**inherited))
    if first.layout:  # A short last file could not be recognised alone.
        openers = openers_with(layout=first.layout)
    _check_needed_columns(first, reading, name)
    for note in itertools.chain(first.notes, _choices(first, reading)):
        logger.info(note)
    for option in sorted(reading.inherited.keys() & _ROW_FILTERS.keys() - reading.options.model_fields_set):
        if option == "keep_events" and reading.options.event is None:
            for column in first.unused:
                if _has_types(openers_with, column, reading.inherited[option]):
                    raise SeqrecError(
                        f"the training log was read with --keep-events, and the column {column!r} of {name} "
                        f"has those types; name it with {reading.option('event')}, or give that option "
                        f"{NO_COLUMN!r} if all events count"
                    )
        logger.warning(
            f"The training log was read with --{option.replace('_', '-')}, but {name} has no "
            f"{_ROW_FILTERS[option]} column, so all its events count"
        )
    return Source(name, reading, first.columns, files, openers, first.unit, first.text_ids)


def _first(openers: Sequence[Opener]) -> Rows | None:
    return next(filter(None, (opener() for opener in openers)), None)


def _check_needed_columns(rows: Rows, reading: Reading, name: str) -> None:
    options = reading.options
    needs = {
        "event": options.keep_events,
        "rating": options.min_rating is not None,
        "time": "date" in rows.chosen,
    }
    for role in [*reading.given, *filter(needs.get, needs)]:
        if role not in rows.chosen:
            raise SeqrecError(
                f"an option needs the {role} column, and {name} is read without one; "
                f"name it with {reading.option(role)}, or leave the option out"
            )


def _has_types(openers_with: Callable[..., list[Opener]], column: str, types: list[str]) -> bool:
    """Whether the first rows have any of these event types in that column."""
    with suppress(SeqrecError, KeyError):  # It holds no text, or stands for a folder.
        rows = _first(openers_with(event=column, keep_events=types))
        for table in itertools.islice(rows.tables if rows else (), 1):
            found = {str(value).strip().lower() for value in table["event"].unique().to_pylist()}
            return not found.isdisjoint(map(str.lower, types))
    return False


def _inherited(reading: Reading, rows: Rows) -> dict[str, Any]:
    """The training log's filters that are still to be taken over, and that these rows have a column for."""
    return {
        option: reading.inherited[option]
        for option, role in _ROW_FILTERS.items()
        if option in reading.inherited.keys() - reading.options.model_fields_set
        and (role in rows.chosen or reading.has_column(role, rows.names))
    }


def _read_file(file: File, reading: Reading) -> Rows | None:
    return read_parquet(file, reading) if file.is_parquet() else read_text(file, reading)


def _choices(rows: Rows, reading: Reading) -> Iterator[str]:
    yield "Columns: " + ", ".join(f"{role} = {name!r}" for role, name in rows.columns.items())
    if reading.ids_only:
        return
    unused = rows.unused
    if "time" not in rows.chosen:
        hint = f" If one of {listed(unused)} holds times, name it with {reading.option('time')}."
        yield f"No time column: the order of the rows is the order of events.{hint if unused else ''}"
    elif others := [name for name in unused if usual_role(name) == "time"]:
        yield f"The order of events does not depend on {listed(others)}"
    if types := [name for name in unused if usual_role(name) == "event"]:
        yield f"Events of every type in {types[0]!r} are kept; --keep-events chooses among them"
