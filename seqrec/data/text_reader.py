"""Read a CSV, TSV, `::` or whitespace-separated log.

Python's codecs turn the file into a plain UTF-8 copy with the same line numbers, which DuckDB parses.
"""

import codecs
import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import duckdb
import pyarrow as pa

from seqrec.data.columns import ID_ROLES
from seqrec.data.log_options import LogOptions
from seqrec.data.source import Source, describe_source
from seqrec.data.text_layout import DOUBLE_COLON_ROLES, Layout, find_layout, is_double_colon
from seqrec.data.workspace import Workspace
from seqrec.errors import SeqrecError

MAX_LINE = 1_000_000  # characters
SAMPLE_LINES = 200

logger = logging.getLogger("seqrec")


def read_text(path: Path, options: LogOptions, work: Workspace) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    blocks = _blocks(path)
    head = next(blocks, "")
    if colons := is_double_colon(head.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]):
        head, blocks = head.replace("::", "\t"), (block.replace("::", "\t") for block in blocks)
    lines = head.split("\n", SAMPLE_LINES)
    layout = find_layout(lines[:SAMPLE_LINES], options, str(path), DOUBLE_COLON_ROLES if colons else ID_ROLES)
    if not layout.header_line:
        logger.info("%s has no header line", path.name)
    elif "".join(lines[: layout.header_line - 1]).strip():
        logger.info("Skipped the title above the header on line %d", layout.header_line)

    copy = work.folder / "log.csv"
    with copy.open("w", encoding="utf-8", newline="") as file:
        for block in chain(["\n".join(lines[layout.header_line :])], blocks):
            file.write(_tidy(block, layout.delimiter))

    selected = ", ".join(f'c{position} AS "{role}"' for role, position in layout.chosen.items())
    types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(layout.names)))
    try:
        work.db.execute(
            f"""CREATE TABLE raw AS SELECT {selected} FROM read_csv(
                ?, delim = ?, columns = {{{types}}}, header = false, auto_detect = false, strict_mode = true,
                quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false,
                max_line_size = {4 * MAX_LINE}, buffer_size = {16 * MAX_LINE})""",
            [str(copy), layout.delimiter],
        )
    except duckdb.InvalidInputException as error:
        for _ in _row_lines(copy, layout, path):  # Raises at the malformed row, with its true line number.
            pass
        raise SeqrecError(f"{path} is malformed: {str(error).splitlines()[0]}") from None

    def locate(row: int) -> str:
        return f"{path}, line {next(islice(_row_lines(copy, layout, path), row, None))}"

    return describe_source(str(path), layout.names, layout.chosen, locate)


def _blocks(path: Path) -> Iterator[str]:
    """The decompressed, decoded text in blocks of whole lines, each ending in a line feed."""
    with pa.input_stream(path) as stream:
        binary = io.BufferedReader(stream)
        utf16 = binary.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # Bytes that are not UTF-8 become surrogates, whose place in the block gives the line.
        text = io.TextIOWrapper(binary, "utf-16" if utf16 else "utf-8-sig", errors="surrogateescape")
        line = 1
        while block := text.read(MAX_LINE):
            block += text.readline(MAX_LINE)
            if "\0" in block or (not block.isascii() and _UNDECODED.search(block)):
                line += _UNDECODED.split(block, 1)[0].count("\n")
                raise SeqrecError(
                    f"{path}, line {line}: not UTF-8 text; save the log as UTF-8 CSV or Parquet"
                )
            line += block.count("\n")
            block = block if block.endswith("\n") else block + "\n"
            if len(block) - block.rfind("\n", 0, -1) > MAX_LINE:
                raise SeqrecError(
                    f"{path} has a line of over {MAX_LINE:,} characters near line {line}; "
                    "a log has one event a line"
                )
            yield block


_UNDECODED = re.compile("[\0\udc80-\udcff]")


def _tidy(block: str, delimiter: str) -> str:
    """Empty the lines that hold no value, and reduce whitespace that separates columns to one space."""
    block = "\n" + block
    if delimiter == " " and any(irregular in block for irregular in ("\t", "  ", "\n ", " \n")):
        block = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", block)
        block = block.replace("\n ", "\n").replace(" \n", "\n")
    return re.sub(f"\n[ \t{delimiter}]+(?=\n)", "\n", block)[1:]


def _row_lines(copy: Path, layout: Layout, path: Path) -> Iterable[int]:
    """The line of the log on which each row starts. Slow, so used only to word a message."""
    with copy.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
        line = layout.header_line + 1
        try:
            for cells in rows:
                if cells and (len(cells) < len(layout.names) or any(cells[len(layout.names) :])):
                    raise SeqrecError(
                        f"{path}, line {line}: expected {len(layout.names)} columns but found {len(cells)} "
                        f"in {layout.delimiter.join(cells)[:80]!r}; correct or remove the line"
                    )
                if cells:
                    yield line
                line = layout.header_line + rows.line_num + 1
        except csv.Error:
            raise SeqrecError(
                f"{path}, line {line}: a quoted value is not closed where it should be; "
                'close it, and write a quote inside it as ""'
            ) from None
