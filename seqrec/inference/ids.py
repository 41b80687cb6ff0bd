"""Lists of ids as users give them: typed, in a column of a data frame, or in a file."""

import itertools
import os
from collections.abc import Container, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.errors import SeqrecError, listed
from seqrec.inference.requests import id_text
from seqrec.ingest.columns import plain_name, usual_role
from seqrec.ingest.readers.delimited import Delimited, cells_of
from seqrec.ingest.readers.files import PATH_TYPES, File, files_of
from seqrec.ingest.readers.text import Block, blocks

type Id = str | int
type Ids = Iterable[Id] | str | os.PathLike[str] | storage.S3Path
"""The ids themselves, or the path of a file of them."""

TITLE_LINES = 10


def as_texts(ids: Any, option: str) -> list[str]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) or hasattr(ids, "columns"):
        raise SeqrecError(f"{option} takes a list of ids, or one column of them")
    try:
        return list(map(id_text, ids.to_pylist() if isinstance(ids, pa.Array | pa.ChunkedArray) else ids))
    except ValueError as error:
        raise SeqrecError(f"{option}: {error}") from None


def read_ids(given: Ids, option: str, role: str, familiar: str, known: Container[str]) -> list[str]:
    """The distinct ids, in order.

    `familiar` is the name of the role's column in the training log. A line that is a `known` id is no
    header, even if it reads "Movie", and nor is any after it.
    """
    if not isinstance(given, PATH_TYPES):
        return list(dict.fromkeys(as_texts(given, option)))
    found = (name.strip() for file in files_of(given) for name in _of_file(file, role, familiar, known))
    return list(dict.fromkeys(filter(None, found)))


def _of_file(file: File, role: str, familiar: str, known: Container[str]) -> list[str]:
    fix = f"give a file with one id a line, or with one column named {role}_id"
    if file.is_parquet():
        with file.open() as stored:
            parquet = pq.ParquetFile(stored)
            names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
            if len(columns := [0] if len(names) == 1 else _id_columns(names, role, familiar)) != 1:
                raise SeqrecError(f"{file} has the columns {listed(names)}; {fix}")
            return as_texts(parquet.read([names[columns[0]]]).column(0).drop_null(), str(file))
    try:
        lines = [line for block in blocks(file, None) for line in block.lines()]
    except SeqrecError as error:  # no option names this file's encoding
        raise SeqrecError(str(error).partition(", or name its encoding")[0]) from None
    start, column, names, delimiter = 0, 0, [""], _widest(lines[0]) if lines else ","
    head = itertools.takewhile(lambda line: line.strip().strip('"') not in known, lines[:TITLE_LINES])
    for number, line in enumerate(head, 1):
        if columns := _id_columns(cells := cells_of(line, _widest(line)), role, familiar):
            if columns[1:]:
                raise SeqrecError(f"{file} has the columns {listed(cells)}; {fix}")
            start, column, names, delimiter = number, columns[0], cells, _widest(line)
            break
    ids = []
    for record in Delimited(delimiter, len(names)).records(
        Block(start + 1, "\n".join([*lines[start:], ""])), iter(())
    ):
        if record.fault:  # read as one id, such a row would match no item, and so deny none
            raise SeqrecError(
                f"{file}, line {record.line}: {record.fault}; {fix}, and quote an id that has a comma"
            )
        ids.append(record.cells[column])
    return ids


def _widest(line: str) -> str:
    """The delimiter that gives the most values."""
    return max((",", "\t", ";"), key=lambda delimiter: len(cells_of(line, delimiter)))


def _id_columns(names: list[str], role: str, familiar: str) -> list[int]:
    for fits in (
        lambda name: name == familiar and not name.isdecimal(),
        lambda name: usual_role(name) == role,
        lambda name: plain_name(name) in ("id", "ids", f"{role}s"),
    ):
        if found := [position for position, name in enumerate(names) if fits(name)]:
            return found
    return []
