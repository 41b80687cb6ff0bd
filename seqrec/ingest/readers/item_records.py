"""The rows of a file or table that describes items."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import plain_name, usual_role
from seqrec.ingest.options import PrepareOptions
from seqrec.ingest.readers.delimited import DELIMITERS, Delimited, cells_of
from seqrec.ingest.readers.files import File, files_of
from seqrec.ingest.readers.json_reader import Texts, is_json, json_texts, load_object
from seqrec.ingest.readers.rows import MAX_LINE
from seqrec.ingest.readers.table_reader import check_sizes, from_pandas
from seqrec.ingest.readers.text import Block, blocks
from seqrec.ingest.readers.text_layout import MAX_TITLE_LINES, SAMPLE_LINES, best_delimiter, looks_like_header

Row = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its values by column name."""

_BATCH_ROWS = 2000


def is_id_column(name: str, options: PrepareOptions, log_column: str) -> bool:
    if options.items_id is not None:
        return plain_name(name) == plain_name(options.items_id)
    logged = [] if log_column.isdecimal() else [log_column, log_column.rpartition(".")[2]]
    return usual_role(name) == "item" or plain_name(name) in ("id", *map(plain_name, logged))


def item_rows(options: PrepareOptions, log_column: str, wanted: Collection[str]) -> Iterator[Row]:
    """Of tables, only the `wanted` columns are converted; the others, which may hold anything, are None."""
    if not (files := files_of(options.items)):
        table = options.items
        try:
            if is_pandas := hasattr(table, "iloc"):
                table = table.rename(columns=str)
            names = list(table.columns) if is_pandas else (table := pa.table(table)).column_names
            columns = {name: table[name] for name in _distinct(names, wanted, "the items table")}
            columns = {name: from_pandas(c) if is_pandas else c for name, c in columns.items()}
            batches = pa.table(columns or {"": pa.nulls(len(table))}).to_batches(_BATCH_ROWS)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise SeqrecError(f"cannot read the items as a path, a table or a data frame ({error})") from None
        yield from _table_rows("the items table", names, batches)
    for file in files:
        if file.is_parquet():
            with file.open() as stored:
                names = (parquet := pq.ParquetFile(stored)).schema_arrow.names
                check_sizes(parquet.metadata, wanted, MAX_LINE, file)
                batches = parquet.iter_batches(_BATCH_ROWS, columns=_distinct(names, wanted, file))
                yield from _table_rows(str(file), names, batches)
            continue
        text = blocks(file, options.items_encoding, "--items-encoding")
        if (head := next(text, None)) and is_json(head):
            yield from _json_rows(file, json_texts(file, head, text))
        elif head:
            yield from _text_rows(file, head, text, options, log_column, wanted)


def _distinct(names: list[str], wanted: Collection[str], source: object) -> list[str]:
    """Those that are wanted, which must not repeat."""
    for name in (name for name in wanted if names.count(name) > 1):
        raise SeqrecError(f"{source} has more than one column {name!r}; rename one")
    return [name for name in names if name in wanted]


def _table_rows(source: str, names: list[str], batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    rows = (row for batch in batches for row in batch.to_pylist() or [{}] * len(batch))
    return ((f"{source}, row {n}", {name: row.get(name) for name in names}) for n, row in enumerate(rows, 1))


def _json_rows(file: File, found: Iterator[Texts]) -> Iterator[Row]:
    for numbers, texts in found:
        for number, line in zip(numbers, texts.to_pylist(), strict=True):
            try:
                yield f"{file}, line {number}", load_object(line)
            except ValueError:
                raise SeqrecError(f"{file}, line {number}: not a JSON object; write one a line") from None


def _text_rows(
    file: File,
    head: Block,
    later: Iterator[Block],
    options: PrepareOptions,
    log_column: str,
    wanted: Collection[str],
) -> Iterator[Row]:
    lines = head.lines(SAMPLE_LINES)
    delimiters = ("::",) if re.match(r"[^\s,;|]+::", lines[0]) else DELIMITERS[:-1]
    numbered = (options.items_id or "").isdecimal()
    for (number, line), delimiter in itertools.product(
        enumerate(lines[: MAX_TITLE_LINES + 1], head.line), delimiters
    ):
        names = cells_of(line, delimiter)
        if (
            not numbered
            and sum(map(bool, names)) > 1
            and any(is_id_column(n, options, log_column) for n in names)
        ):
            head = head.after(number)
            break
    else:
        delimiter = best_delimiter(lines, delimiters)
        first, *rest = (cells_of(line, delimiter) for line in lines)
        if numbered:
            names = [str(number) for number in range(1, len(first) + 1)]
            head = head.after(head.line) if looks_like_header(first, rest) else head
        elif delimiter == "::":
            names = ["item_id", "title", "genres"][: len(first)]
        else:
            raise SeqrecError(
                f"{file} begins with {lines[0][:80]!r}, which names no item id column beside others; name it "
                "with --items-id, add a header line such as item_id,title, or count the columns from 1, as "
                "in --items-id 1 --items-title 2"
            )
    _distinct(names, wanted, file)
    for block in itertools.chain([head], later):
        for record in Delimited(delimiter, len(names)).records(block, later):
            if record.fault:
                raise SeqrecError(f"{file}, line {record.line}: {record.fault}; correct or remove the line")
            yield f"{file}, line {record.line}", dict(zip(names, record.cells, strict=False))
