"""Read a text log: delimited events, JSON lines, Netflix Prize files, or a line for each user."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.ingest.columns import ID_ROLES, Reading, choose_columns
from seqrec.ingest.readers.delimited import Delimited, cells_of
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.json_reader import is_json, read_json
from seqrec.ingest.readers.rows import Rows, inside, rows_table
from seqrec.ingest.readers.text import Block, blocks
from seqrec.ingest.readers.text_layout import (
    SAMPLE_LINES,
    check_single_items,
    find_histories,
    find_layout,
)
from seqrec.ingest.workspace import select

_BATCH_RECORDS = 50_000
_MOVIE = re.compile(r"^(\d+): *$", re.MULTILINE)
_ELEMENT = r"""'[^']*'|"[^"]*"|[^\s,\[\]]+"""
_FIRST_VALUE = {"histories": "a user", "counted": "one user's number of items"}
_NETFLIX = ["customer", "rating", "date", "movie"]


def read_text(file: File, reading: Reading) -> Rows | None:
    later = blocks(file, reading.options.encoding)
    if (head := next(later, None)) is None:
        return None
    if is_json(head):
        return read_json(file, head, later, reading)
    if _MOVIE.match(head.text):
        chosen = choose_columns(_NETFLIX, reading, str(file))
        tables = _netflix_rows(itertools.chain([head], later), chosen)
        return Rows(_NETFLIX, chosen, tables, notes=["Read as a Netflix Prize file"])
    lines = head.lines(SAMPLE_LINES)
    if found := find_histories(lines, reading, file):
        tables = (_history_rows(block, *found) for block in itertools.chain([head], later))
        notes = [f"Each line is read as {_FIRST_VALUE[found[1]]} and then the items, oldest first"]
        return Rows(list(ID_ROLES), {"user": 0, "item": 1}, tables, layout=found[1], notes=notes)
    if (layout := find_layout(head, reading, file)) is None:
        return None
    listed = [role for role, n in layout.chosen.items() if _are_lists(layout.sample(n))]
    if "item" not in listed or reading.options.layout:
        check_single_items(layout, reading, file)
        listed = []
    notes = []
    if not layout.header_line:
        notes.append(f"{file.path.name} has no header line")
    elif "".join(lines[: layout.header_line - head.line]).strip():
        notes.append(f"Skipped the title above the header on line {layout.header_line}")
    events = itertools.chain([head.after(layout.header_line) if layout.header_line else head], later)
    tables = (_with_lists(table, listed) for table in _delimited_rows(layout.format, layout.chosen, events))
    return Rows(layout.names, layout.chosen, tables, layout.sample, notes=notes)


def _are_lists(cells: list[str]) -> bool:
    """Whether they are written as `[1, 2]` or `['a' 'b']`."""
    return any(cells) and all(re.fullmatch(r"(\[[^\[\]{}]*\])?", cell) for cell in cells)


def _with_lists(table: pa.Table, roles: list[str]) -> pa.Table:
    for role in roles:
        query = "SELECT regexp_extract_all(text, $1) FROM input"
        lists = select({"text": table[role]}, query, _ELEMENT).column(0).combine_chunks()
        elements = pc.replace_substring_regex(lists.flatten(), r"""^'(.*)'$|^"(.*)"$""", r"\1\2")
        table = table.drop_columns(role).append_column(role, inside(lists, elements))
    return table


def _delimited_rows(form: Delimited, chosen: dict[str, int], text: Iterator[Block]) -> Iterator[pa.Table]:
    stored = {role: position for role, position in chosen.items() if position < form.width}
    for block in text:
        lines = block.array()
        if (columns := form.columns(block, lines, list(stored.values()))) is not None:
            table = rows_table(
                np.arange(len(lines)) + block.line, dict(zip(stored, columns, strict=True)), lines
            )
            if pc.min(pc.binary_length(pc.ascii_ltrim_whitespace(columns[0]))).as_py() == 0:
                blank = pc.match_substring_regex(lines, rf'^[\s"{form.delimiter[0]}]*$')
                table = table.filter(pc.invert(blank))
            yield table
            continue
        records = form.records(block, text)
        while batch := list(itertools.islice(records, _BATCH_RECORDS)):
            numbers, texts, rows, faults = zip(*batch, strict=True)
            values = {role: [row[n] if n < len(row) else "" for row in rows] for role, n in stored.items()}
            yield rows_table(numbers, values, texts, faults)


def _netflix_rows(text: Iterator[Block], chosen: dict[str, int]) -> Iterator[pa.Table]:
    """A line `movie:` stands above that movie's lines of `customer,rating,date`."""
    movie = ""
    for block in text:
        pieces, line = _MOVIE.split(block.text), block.line
        for current, ratings in zip([movie, *pieces[1::2]], pieces[::2], strict=True):
            for table in _delimited_rows(Delimited(",", 3), chosen, iter([Block(line, ratings)])):
                for role in (role for role, position in chosen.items() if position == 3):
                    table = table.append_column(role, pa.repeat(current, len(table)))
                yield table
            movie, line = current, line + ratings.count("\n")


def _history_rows(block: Block, delimiter: str, layout: str) -> pa.Table:
    numbers: list[int] = []
    users: list[str] = []
    items: list[str] = []
    for number, line in enumerate(block.lines(), block.line):
        if any(cells := cells_of(line, delimiter)):
            history = list(filter(None, cells[1:])) or [""]
            numbers += [number] * len(history)
            users += [str(number) if layout == "counted" else cells[0]] * len(history)
            items += history
    return rows_table(numbers, {"user": users, "item": items})
