"""The layout of a text log, from its first lines: the delimiter, the header and where the events start."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import islice

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import ID_ROLES, Reading, Sample, choose_columns, names_ids, usual_role
from seqrec.ingest.readers.delimited import DELIMITERS, Delimited, cells_of
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.text import Block
from seqrec.ingest.times import are_dates

MAX_TITLE_LINES = 20
SAMPLE_LINES = 200
_DOUBLE_COLON_ROLES = ("user", "item", "rating", "time")
_DOUBLE_COLON = re.compile(r"\s*[^\s,;|:]+ *:: *[^\s,;|:]+ *(::|\s*$)")


@dataclass(frozen=True)
class Layout:
    format: Delimited
    names: list[str]
    """The header's cells, or "1", "2"... without one; then the columns that folders stand for."""
    chosen: dict[str, int]
    header_line: int
    """Counted from 1; 0 without a header. Events start on the next line."""
    sample: Sample


def find_histories(lines: list[str], reading: Reading, file: File) -> tuple[str, str] | None:
    """The delimiter and the value of `--layout`, if each line holds all the items of a user."""
    lines = [line for line in lines if line.strip()]
    delimiter = max(DELIMITERS, key=lambda candidate: sum(line.count(candidate) for line in lines))
    if reading.options.layout == "events" or any(column.isdecimal() for column in reading.given.values()):
        return None
    rows = [cells_of(line.rstrip(delimiter), delimiter) for line in lines]
    mixed = 2 * sum(bool(re.search(r"[\t,;|]|\d \d", "/".join(row))) for row in rows) > len(rows)
    lengths = [len(row) for row in rows]
    counted = len(set(lengths)) >= 3 and all(row[:1] == [str(len(row) - 1)] for row in rows)
    if counted and len({row[0] for row in rows}) < len(rows):
        return delimiter, "counted"
    if reading.options.layout:
        if mixed or (rows and rows[0] and usual_role(rows[0][0]) == "user"):
            raise SeqrecError(
                f"--layout histories needs {file} to have no header, and one kind of separator between ids"
            )
        return delimiter, reading.options.layout
    # Events with some malformed lines among them are nearly all of one length, and repeat their users.
    ragged = len(set(lengths)) >= 3 and max(map(lengths.count, set(lengths))) < 0.9 * len(rows)
    like_ids = ragged and not mixed and all(row and all(map(_has_digit, row)) for row in rows)
    return (delimiter, "histories") if like_ids and len({row[0] for row in rows}) == len(rows) else None


def find_layout(head: Block, reading: Reading, file: File) -> Layout | None:
    """None if the first lines hold no value."""

    def layout(form: Delimited, names: list[str], reading: Reading, header_line: int) -> Layout:
        @cache
        def rows() -> list[list[str]]:
            records = form.records(head.after(header_line) if header_line else head, iter(()))
            return [record.cells for record in islice(records, reading.sample_rows) if not record.fault]

        def sample(position: int) -> list[str]:
            return [row[position].strip() for row in rows() if position < form.width]

        return Layout(form, names, choose_columns(names, reading, str(file), sample), header_line, sample)

    lines = head.lines(SAMPLE_LINES)
    filled = [(n, line) for n, line in enumerate(lines, head.line) if line.strip("".join(DELIMITERS))]
    if not filled:
        return None
    numbers, lines = [number for number, _ in filled], [line for _, line in filled]
    colons = 2 * sum(bool(_DOUBLE_COLON.match(line)) for line in lines) > len(lines)
    delimiters = ("::",) if colons else DELIMITERS
    for delimiter in delimiters:
        above = 0
        for number, line in filled[: MAX_TITLE_LINES + 1]:
            cells = cells_of(line, delimiter)
            names, values = file.names(cells), sum(map(bool, cells))
            # A line with fewer values than the header, or with no digit, is taken for a title.
            if above < values and names_ids(names, reading):
                return layout(Delimited(delimiter, len(cells)), names, reading, number)
            above = max(above, values * _has_digit(line))

    delimiter = best_delimiter(lines, delimiters)
    first, *rest = (cells_of(line, delimiter) for line in lines)
    start = f"{file}, line {numbers[0]} ({lines[0].strip()[:80]!r})"
    if len(first) < 2:
        raise SeqrecError(
            f"{start}: expected a user and an item column, separated by commas, tabs, semicolons or spaces; "
            "save the log as CSV, TSV, JSON lines or Parquet"
        )
    user, item, time = map(reading.option, ("user", "item", "time"))
    given, roles = reading.given, _DOUBLE_COLON_ROLES if colons else ID_ROLES
    if not all(column.isdecimal() for column in given.values()) or looks_like_header(first, rest):
        choose_columns(first, reading, str(file))  # Raises the more exact message, where there is one.
        raise SeqrecError(
            f"{start} may be a header or an event. If it is a header, give {user} and {item} its names; "
            "if not, add a header line"
        )
    usual = {role: str(number) for number, role in enumerate(roles[: len(first)], 1)}
    familiar = reading.familiar.values()
    agrees = all(reading.familiar.get(role) == given[role] for role in ID_ROLES if role in given)
    if agrees and familiar and all(n.isdecimal() and int(n) <= len(first) for n in familiar):
        given = {role: n for role, n in reading.familiar.items() if n not in given.values()} | given
    elif given.items() <= usual.items() and len(first) <= len(roles) and _looks_like_event(first, rest):
        given = usual
    elif not all(role in given for role in ID_ROLES):
        columns = [[cell, *below] for cell, below in _cells_and_columns(first, rest)]
        times = [number for number, values in enumerate(columns, 1) if are_dates(values)][-1:]
        others = [number for number in range(1, len(first) + 2) if number not in times]
        example = f"{user} {others[0]} {item} {others[1]}" + "".join(f" {time} {n}" for n in times)
        raise SeqrecError(
            f"{start} names no user and item columns. If it is a header, give {user} and {item} its names; "
            f"if it is an event, give column numbers, such as {example}; "
            "if it is a user and all their items, give --layout histories"
        )
    numbered = reading.changed(**{role: n for role, n in given.items() if role in reading.roles})
    names = file.names([str(number) for number in range(1, len(first) + 1)])
    return layout(Delimited(delimiter, len(first)), names, numbered, 0)


def check_single_items(layout: Layout, reading: Reading, file: File) -> None:
    """Refuse rows that each hold a user's list of items, which would be read as one odd item."""
    users, items = (layout.sample(layout.chosen[role])[:SAMPLE_LINES] for role in ID_ROLES)
    ids = (re.split(r"[\s,;|]+", item) for item in items)
    lists = sum(len(some) > 1 and all(map(_has_digit, some)) for some in ids)
    if 2 * lists > len(items) == len(set(users)) and not reading.options.layout:
        raise SeqrecError(
            f"each row of {file} seems to hold a list of items, such as {max(items, key=len)[:40]!r}. "
            "Write a row for each event, or `user item item ...` lines with one separator; "
            "if they are ids, give --layout events"
        )


def best_delimiter(lines: list[str], delimiters: tuple[str, ...]) -> str:
    """That which gives the most lines as many cells as the first, which must have several."""

    def agreement(delimiter: str) -> int:
        first, *rest = (len(cells_of(line, delimiter)) for line in lines)
        return 0 if first < 2 else 1 + rest.count(first)

    return max(delimiters, key=agreement)


def looks_like_header(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the first row has no number or date, and has a column name or a word above numbers."""
    if any(cell[:1].isdigit() for cell in first):
        return False
    if any(usual_role(cell) or re.fullmatch(r"(?i)(col|column|field)[ _]?\d+", cell) for cell in first):
        return True
    return any(
        all(value[:1].isdigit() for value in below) or (not _has_digit(cell) and all(map(_has_digit, below)))
        for cell, below in _cells_and_columns(first, rest)
        if below
    )


def _looks_like_event(first: list[str], rest: list[list[str]]) -> bool:
    return any(_has_digit(cell) or cell in below for cell, below in _cells_and_columns(first, rest))


def _cells_and_columns(first: list[str], rest: list[list[str]]) -> list[tuple[str, list[str]]]:
    rows = [row for row in rest if len(row) == len(first)]
    return [(cell, [row[position] for row in rows]) for position, cell in enumerate(first)]


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
