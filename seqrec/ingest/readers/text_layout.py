"""The layout of a text log, from its first lines: the delimiter, the header and where the events start."""

import re
from dataclasses import dataclass

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import ID_ROLES, Reading, choose_columns, names_ids, usual_role
from seqrec.ingest.readers.delimited import DELIMITERS, Delimited, cells_of
from seqrec.ingest.readers.files import File

MAX_TITLE_LINES = 20
SAMPLE_LINES = 200
_DOUBLE_COLON_ROLES = ("user", "item", "rating", "time")
_DOUBLE_COLON = re.compile(r"\s*[^\s,;|:]+ *:: *[^\s,;|:]+ *(::|\s*$)")
# An ISO date, or seconds or milliseconds from 1995 to 2033.
_LIKE_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?|([89]\d{8}|1\d{9})(\d{3}|\.\d+)?")


@dataclass(frozen=True)
class Layout:
    format: Delimited
    names: list[str]
    """The header's cells, or "1", "2"... without one; then the columns that folders stand for."""
    chosen: dict[str, int]
    header_line: int
    """Counted from 1; 0 without a header. Events start on the next line."""


def histories_delimiter(lines: list[str], reading: Reading, file: File) -> str | None:
    """The delimiter, if each line is a user and all their items."""
    lines = [line for line in lines if line.strip()]
    delimiter = max(DELIMITERS, key=lambda candidate: sum(line.count(candidate) for line in lines))
    if reading.options.layout == "events" or any(column.isdecimal() for column in reading.given.values()):
        return None
    rows = [cells_of(line.rstrip(delimiter), delimiter) for line in lines]
    mixed = 2 * sum(bool(re.search(r"[\t,;|]|\d \d", "/".join(row))) for row in rows) > len(rows)
    if reading.options.layout:
        if mixed or (rows and rows[0] and usual_role(rows[0][0]) == "user"):
            raise SeqrecError(
                f"--layout histories needs {file} to have no header, and one kind of separator between ids"
            )
        return delimiter
    lengths = [len(row) for row in rows]
    # Events with some malformed lines among them are nearly all of one length, and repeat their users.
    ragged = len(set(lengths)) >= 3 and max(map(lengths.count, set(lengths))) < 0.9 * len(rows)
    like_ids = ragged and not mixed and all(row and all(map(_has_digit, row)) for row in rows)
    return delimiter if like_ids and len({row[0] for row in rows}) == len(rows) else None


def find_layout(lines: list[str], first_line: int, reading: Reading, file: File) -> Layout | None:
    """None if the lines hold no value."""
    filled = [(n, line) for n, line in enumerate(lines, first_line) if line.strip("".join(DELIMITERS))]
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
                chosen = choose_columns(names, reading, str(file))
                return Layout(Delimited(delimiter, len(cells)), names, chosen, number)
            above = max(above, values * _has_digit(line))

    delimiter = max(delimiters, key=lambda candidate: _agreement(lines, candidate))
    first, *rest = (cells_of(line, delimiter) for line in lines)
    start = f"{file}, line {numbers[0]} ({lines[0].strip()[:80]!r})"
    if len(first) < 2:
        raise SeqrecError(
            f"{start}: expected a user and an item column, separated by commas, tabs, semicolons or spaces; "
            "save the log as CSV, TSV, JSON lines or Parquet"
        )
    user, item, time = map(reading.option, ("user", "item", "time"))
    given, roles = reading.given, _DOUBLE_COLON_ROLES if colons else ID_ROLES
    if not all(column.isdecimal() for column in given.values()) or _looks_like_header(first, rest):
        choose_columns(first, reading, str(file))  # Raises the more exact message, where there is one.
        raise SeqrecError(
            f"{start} may be a header or an event. If it is a header, give {user} and {item} its names; "
            "if not, add a header line"
        )
    usual = {role: str(number) for number, role in enumerate(roles[: len(first)], 1)}
    familiar = reading.familiar.values()
    if not given and familiar and all(n.isdecimal() and int(n) <= len(first) for n in familiar):
        given = dict(reading.familiar)
    elif given.items() <= usual.items() and len(first) <= len(roles) and _looks_like_event(first, rest):
        given = usual
    elif not all(role in given for role in ID_ROLES):
        raise SeqrecError(
            f"{start} names no user and item columns. If it is a header, give {user} and {item} its names; "
            f"if it is an event, give column numbers, such as {user} 1 {item} 2 {time} 3; "
            "if it is a user and all their items, give --layout histories"
        )
    else:
        given = _time_column(first, rest, set(given.values())) | given
    numbered = reading.changed(**{role: n for role, n in given.items() if role in reading.roles})
    names = file.names([str(number) for number in range(1, len(first) + 1)])
    chosen = choose_columns(names, numbered, str(file))
    return Layout(Delimited(delimiter, len(first)), names, chosen, 0)


def check_single_items(lines: list[str], layout: Layout, reading: Reading, file: File) -> None:
    """Refuse rows that each hold a user's list of items, which would be read as one odd item."""
    positions = [layout.chosen[role] for role in ID_ROLES]
    rows = [row for line in lines if len(row := cells_of(line, layout.format.delimiter)) > max(positions)]
    users, items = ([row[position] for row in rows] for position in positions)
    ids = (re.split(r"[\s,;|]+", item) for item in items)
    lists = sum(len(some) > 1 and all(map(_has_digit, some)) for some in ids)
    if 2 * lists > len(rows) == len(set(users)) and not reading.options.layout:
        raise SeqrecError(
            f"each row of {file} seems to hold a list of items, such as {max(items, key=len)[:40]!r}. "
            "Write a row for each event, or `user item item ...` lines with one separator; "
            "if they are ids, give --layout events"
        )


def _time_column(first: list[str], rest: list[list[str]], taken: set[str]) -> dict[str, str]:
    """Some logs list the newest event first, so the one column that holds times is not left unread."""
    found = [
        str(number)
        for number, (cell, below) in enumerate(_cells_and_columns(first, rest), 1)
        if str(number) not in taken and all(map(_LIKE_TIME.fullmatch, [cell, *below]))
    ]
    return {"time": found[0]} if len(found) == 1 else {}


def _agreement(lines: list[str], delimiter: str) -> int:
    """How many lines have as many cells as the first, which must have several."""
    first, *rest = (len(cells_of(line, delimiter)) for line in lines)
    return 0 if first < 2 else 1 + rest.count(first)


def _looks_like_header(first: list[str], rest: list[list[str]]) -> bool:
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
