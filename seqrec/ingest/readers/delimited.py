"""Lines of values with a delimiter between them: row by row, or a regular block at once."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seqrec.ingest.readers.rows import MAX_LINE
from seqrec.ingest.readers.text import Block

DELIMITERS = ("\t", ",", ";", "|", " ")
"""Besides these there is "::". A space stands for any run of spaces and tabs."""
_UNIT = "\x1f"  # Stands in for "::", as the parsers take one character.

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


class Record(NamedTuple):
    line: int
    text: str
    cells: list[str]
    fault: str | None


def cells_of(line: str, delimiter: str) -> list[str]:
    """The values of one line, read leniently, to tell what a file's layout is."""
    reader = csv.reader([_plain(line, delimiter)], delimiter=_character(delimiter), skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    width: int

    def columns(self, block: Block, lines: pa.Array, positions: Sequence[int]) -> list[pa.Array] | None:
        """Those columns, a value for each of the block's `lines`; None if it takes `records` to read it."""
        character, text = _character(self.delimiter), _plain(block.text, self.delimiter)
        if '"' in text:
            # pyarrow accepts any misplaced quote, so it sees only values that are wholly quoted or have none.
            escaped = rf"\x{ord(character):02x}"
            value = rf'("([^"\n]|"")*"|[^"\n{escaped}]*)'
            plain = lines if text is block.text else Block(block.line, text).array()
            if not pc.all(pc.match_substring_regex(plain, rf"^{value}({escaped}{value})*\n$")).as_py():
                return None
        names = [str(position) for position in range(self.width)]
        wanted = [names[position] for position in positions]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(lines.buffers()[2] if text is block.text else text.encode()),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=16 * MAX_LINE, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=character, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [column.combine_chunks() for column in table.columns]

    def records(self, block: Block, later: Iterator[Block]) -> Iterator[Record]:
        """The rows that hold a value. Where a quoted value runs on, the next of `later` is read too."""
        pending, number = deque(block.lines()), block.line
        while pending:
            taken = [pending.popleft()]
            cells: list[str] | None = _plain(taken[0], self.delimiter).split(_character(self.delimiter))
            if '"' in taken[0]:
                cells = self._quoted(taken, pending, later)
            if cells is None:
                fault = 'a quoted value is not closed where it should be; write a quote inside one as ""'
                yield Record(number, taken[0], [], fault)
            elif "".join(cells).strip():
                text = "\n".join(taken)
                fault = f"expected {self.width} columns but found {len(cells)} in {text[:80]!r}"
                yield Record(number, text, cells, None if self._fits(cells) else fault)
            number += len(taken)

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and not "".join(cells[self.width :]).strip()

    def _quoted(self, taken: list[str], pending: deque[str], later: Iterator[Block]) -> list[str] | None:
        """The values of the row that begins in `taken`, to which its further lines are moved."""
        character = _character(self.delimiter)

        def lines() -> Iterator[str]:
            size = closed = 0
            while size <= MAX_LINE and closed <= self.width:
                yield _plain(taken[-1], self.delimiter) + "\n"
                size += len(taken[-1]) + 1
                closed += taken[-1].replace('""', "").count(f'"{character}')
                if not pending:
                    pending.extend(next(later, Block(0, "")).lines())
                if not pending:
                    return
                taken.append(pending.popleft())

        def literal(line: str) -> list[str]:
            return _plain(line, self.delimiter).split(character)

        cells = _strictly(lines(), character)
        # Many programs write tabs or "::" with no quoting at all. A quote there is only a character.
        unquoted = self.delimiter in ("\t", "::") and self._fits(literal(taken[0]))
        swallows_row = unquoted and len(taken) > 1 and self._fits(literal(taken[-1]))
        if (
            cells is not None
            and not swallows_row
            and (self._fits(cells) or (len(taken) == 1 and not unquoted))
        ):
            return cells
        pending.extendleft(reversed(taken[1:]))
        del taken[1:]
        if unquoted:
            return literal(taken[0])
        # What may still be meant: spaces after a closing quote, or Spark's backslash before an inner one.
        respelled = re.sub(f'" +(?={re.escape(character)}|$)', '"', taken[0]).replace('\\"', '""')
        return _strictly(iter([respelled]), character)


def _strictly(lines: Iterator[str], character: str) -> list[str] | None:
    try:
        return next(csv.reader(lines, delimiter=character, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _character(delimiter: str) -> str:
    return _UNIT if delimiter == "::" else delimiter


def _plain(text: str, delimiter: str) -> str:
    """The same lines with one character between values."""
    if delimiter == "::":
        return text.replace("::", _UNIT)
    if delimiter == " " and (
        " " in (text[:1], text[-1:]) or any(irregular in text for irregular in ("\t", "  ", "\n ", " \n"))
    ):
        text = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", text)
        return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
    return text
