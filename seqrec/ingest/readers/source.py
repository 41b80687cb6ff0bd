"""A log, of any format and any number of files, as one stream of rows of text."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError, listed
from seqrec.ingest.columns import NO_COLUMN, SPARSE, Reading, mostly_empty, plain_name, usual_role
from seqrec.ingest.description import flag
from seqrec.ingest.readers.files import File, files_of
from seqrec.ingest.readers.rows import Rows, is_listed, unnested
from seqrec.ingest.readers.table_reader import read_parquet, read_table
from seqrec.ingest.readers.text_reader import read_text
from seqrec.ingest.rules import DATASET_FILTERS, ROW_RULES, taken_over
from seqrec.ingest.times import are_dates

Log = Any
"""A path, folder or glob, or a list of them; an Arrow table; or a data frame."""
Opener = Callable[[], Rows | None]
"""It gives None for an empty file."""

CHUNK_BYTES = 64 << 20
_OTHER_DATES = r".*(birth|signup|regist|joined|since|release|launch|expir).*|dob"
_OTHER_NUMBERS = r".*(id|no|nr|num|number|code|key|sku|ean|upc|gtin|isbn|phone|mobile|tel)"
"""Names under which a number only looks like a Unix time."""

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
    guessed: list[str]
    """The roles whose column was told by its values."""

    def file_name(self, file: int) -> str:
        return str(self.files[file]) if self.files else self.name

    def place(self, rows: pa.Table, row: int) -> str:
        """The file and line of a row of one of the `chunks`."""
        return f"{self.file_name(rows['file'][row].as_py())}, {self.unit} {rows['line'][row]}"

    def chunks(self) -> Iterator[pa.Table]:
        """The rows of `rows_table`, with their `file` and whether they were `listed`, read anew."""
        pending, size = [], 0
        for table in self.tables():
            pending.append(table)
            if (size := size + table.nbytes) >= CHUNK_BYTES:
                yield pa.concat_tables(pending)
                pending, size = [], 0
        if pending:
            yield pa.concat_tables(pending)

    def column(self, role: str) -> Iterator[pa.Array]:
        """The well-formed rows' values, read anew."""
        for table in self.tables():
            yield pc.utf8_trim_whitespace(table[role].filter(table["fault"].is_null()).fill_null(""))

    def tables(self) -> Iterator[pa.Table]:
        """The same rows in the small tables that the readers make."""
        last: dict[str, str] = {}
        for number, opener in enumerate(self.openers):
            if (rows := opener()) is None:
                continue
            # A writer may leave out a column that is empty throughout a file.
            optional = {role: self.columns.get(role) for role in ("event", *SPARSE)}
            found = {
                r: n for r, n in rows.columns.items() if r in self.columns or r not in ("event", "basket")
            }
            if optional | found != optional | self.columns:
                raise SeqrecError(
                    f"{self.files[number]} has other columns ({listed(rows.names)}) than the files "
                    "before it; give a folder or a glob that holds one log only"
                )
            for table in filter(len, rows.tables):
                for role in self.columns.keys() - table.column_names:
                    constant = self.files[number].constants.get(self.columns[role], "")
                    table = table.append_column(role, pa.repeat(constant, len(table)))
                if "earlier" in self.columns:
                    table = _with_earlier(table, last)
                yield self._finished(table, number)

    def _finished(self, table: pa.Table, file: int) -> pa.Table:
        in_lists, table = is_listed(table["item"]), unnested(table)
        values = {name: table[name] for name in ("line", "text", "fault", *self.columns)}
        for role in (role for role in self.columns if is_listed(values[role])):
            raise SeqrecError(
                f"the {role} column {self.columns[role]!r} of {self.name} has several values for one item; "
                f"give {self.reading.option(role)} another, or {self.reading.option('item')} a list too"
            )
        if "date" in values and "time" in values:
            values["time"] = _dated(values["date"], values["time"])
        marks = {"file": np.full(len(table), file, np.int32), "listed": pa.repeat(in_lists, len(table))}
        return pa.table(values | marks)


def _with_earlier(table: pa.Table, last: dict[str, str]) -> pa.Table:
    """Rows that each hold a session so far and its next item. `last` has each session's latest item."""
    items, faults = [], table["fault"].to_pylist()
    for row, event in enumerate(table.select(["user", "earlier", "item"]).to_pylist()):
        earlier = re.findall(r"""[^\s,\[\]'"]+""", str(event["earlier"] or ""))
        latest, last[event["user"]] = last.get(event["user"]), (event["item"] or "").strip()
        if latest is not None and earlier[-1:] != [latest]:
            faults[row] = (
                faults[row] or "its list of earlier items does not go on from the session's last row"
            )
        items.append([*(earlier if latest is None else []), event["item"]])
    changed = {"item": pa.array(items, pa.list_(pa.string())), "fault": pa.array(faults, pa.string())}
    return pa.table({name: table[name] for name in table.column_names} | changed | {"earlier": table["user"]})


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

    def openers_of(reading: Reading) -> list[Opener]:
        return [partial(_read_file, file, reading) for file in files] or [partial(read_table, log, reading)]

    def opened(reading: Reading) -> Rows:
        if (rows := _first(openers_of(reading))) is None:
            raise SeqrecError(f"{name} is empty; a log needs a row for each event, with a user and an item")
        return rows

    first = opened(reading := taken_over(reading, ("ties", *DATASET_FILTERS)))
    changes = _inherited(reading, first, name) | _time_by_values(first, reading, name)
    if changes:
        first = opened(reading := reading.changed(**changes))
    _check_needed_columns(first, reading, name)
    for note in [*first.notes, *_choices(first, reading)]:
        logger.info(note)
    guessed = ["time"] if "time" in changes else []
    if "user" not in reading.given and any(usual_role(name) == "user" for name in first.unused):
        guessed += [] if reading.familiar.get("user") == first.columns["user"] else ["user"]
    # The other files follow the first: a short one could not be recognised alone.
    later = reading.changed(layout=first.layout or reading.options.layout)
    later = replace(later, familiar=first.columns, sample_rows=reading.sample_rows // 10)
    return Source(name, reading, first.columns, files, openers_of(later), first.unit, first.text_ids, guessed)


def _first(openers: Sequence[Opener]) -> Rows | None:
    return next(filter(None, (opener() for opener in openers)), None)


def _check_needed_columns(rows: Rows, reading: Reading, name: str) -> None:
    options = reading.options
    needs = {
        "event": reading.needs("event"),
        "rating": options.min_rating is not None,
        "time": "date" in rows.chosen,
    }
    for role in [*reading.given, *filter(needs.get, needs)]:
        if role not in rows.chosen:
            raise SeqrecError(
                f"an option needs the {role} column, and {name} is read without one; "
                f"name it with {reading.option(role)}, or leave the option out"
            )


def _inherited(reading: Reading, rows: Rows, name: str) -> dict[str, Any]:
    """The training log's rules for rows, where the user gave no other and these rows have their column."""
    taken = {}
    for option in sorted(ROW_RULES.keys() & reading.inherited.keys() - reading.options.given().keys()):
        role, rule = ROW_RULES[option], reading.inherited[option]
        if role in rows.chosen:
            taken[option] = rule
            continue
        for column in rows.unused if role == "event" and reading.options.event is None else []:
            if {*map(str.lower, rows.sample(rows.names.index(column)))} & {*map(str.lower, rule)}:
                raise SeqrecError(
                    f"the training log was read with {flag(option)}, and the column {column!r} of {name} has "
                    f"those types; name it with {reading.option(role)}, or give that option {NO_COLUMN!r} "
                    "if all events count"
                )
        logger.warning(
            f"The training log was read with {flag(option)}, but {name} has no {role} column, "
            "so all its events count"
        )
    return taken


def _time_by_values(rows: Rows, reading: Reading, name: str) -> dict[str, str]:
    """A time column is never left unread for its name, as the rows may stand in any order."""
    if "time" not in reading.roles or (reading.literal and "time" not in reading.familiar):
        return {}
    if "time" in rows.chosen and (
        "date" in rows.chosen or are_dates(rows.sample(rows.chosen["time"]), "time")
    ):
        return {}
    found = [
        column
        for column in rows.unused
        if not re.fullmatch(_OTHER_DATES, plain_name(column))
        and not mostly_empty(values := rows.sample(rows.names.index(column)))
        and not (re.fullmatch(_OTHER_NUMBERS, plain_name(column)) and max(values).isdecimal())
        and are_dates(values, column)
        and not any(_describes(values, rows.sample(rows.chosen[role])) for role in ("user", "item"))
    ]
    option = reading.option("time")
    if found and "time" in rows.chosen:
        logger.warning(
            f"The time column {rows.columns['time']!r} holds no dates, and {listed(found)} does; "
            f"if events happened in that order, give {option} {found[0]}"
        )
        return {}
    if found[1:]:
        raise SeqrecError(
            f"{name} has more than one possible time column: {listed(found)}. Choose one with {option}, "
            f"or give it {NO_COLUMN!r} to keep the order of the rows"
        )
    return {"time": found[0]} if found else {}


def _describes(dates: list[str], ids: list[str]) -> bool:
    """Whether each id has one date, such as that of a birth or a release, and the rows do not follow them."""
    if len(dates) != len(ids) or len(ids) - len(set(ids)) < 10 or len(set(dates)) < 5:
        return False
    runs = 1 + sum(a != b for a, b in pairwise(dates))
    return len(set(zip(ids, dates, strict=True))) == len(set(ids)) and runs > len(set(dates))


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
    for name in (name for name in unused if usual_role(name) == "earlier"):
        yield f"The items listed in {name!r} have no times, so only each row's own item is an event"
    if "event" in rows.chosen and not reading.needs("event"):
        yield (
            f"Events of every type in {rows.columns['event']!r} are kept and predicted; "
            "--target-events and --keep-events choose among them"
        )
