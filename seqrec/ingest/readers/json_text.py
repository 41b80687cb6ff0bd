"""The text of each value in a file of JSON lines, or of each element of a JSON list."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.limits import MAX_LINE
from seqrec.ingest.readers.text import Block

Texts = tuple[np.ndarray, pa.Array]
"""Some values' first lines, and their texts."""

_EXACT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_BETWEEN = re.compile(r"[\s,\[\]]*")


def is_json(head: Block) -> bool:
    """Whether the first line begins an object, or the next two do."""
    begins = [bool(re.match(r'\s*\{\s*"', line)) for line in head.lines(3)]
    return bool(re.match(r'[\s\[]*\{\s*"', head.text)) or begins[1:] == [True, True]


def json_texts(file: File, head: Block, later: Iterator[Block]) -> Iterator[Texts]:
    text = itertools.chain([head], later)
    return _elements(file, text) if re.match(r"\s*(\[|\{\s*\n)", head.text) else map(_lines, text)


def load_object(text: str) -> dict[str, Any]:
    """With numbers as the text that spells them. Raises ValueError for anything but an object."""
    try:
        return {**_EXACT.decode(text)}
    except (TypeError, RecursionError) as error:
        raise ValueError(error) from None


def _lines(block: Block) -> Texts:
    lines = pc.utf8_ltrim(block.array(), "\N{ZERO WIDTH NO-BREAK SPACE}")  # Left where files were joined.
    filled = np.flatnonzero(pc.invert(pc.utf8_is_space(lines)))
    return filled + block.line, lines.take(filled)


def _elements(file: File, blocks: Iterator[Block]) -> Iterator[Texts]:
    """Objects that may span lines and blocks, with or without a list round them."""
    rest, line = "", 0
    for block in blocks:
        text, done, line = rest + block.text, 0, line or block.line
        numbers, texts = [], []
        while True:
            start = between.end() if (between := _BETWEEN.match(text, done)) else done
            line += text.count("\n", done, start)
            try:
                done = _EXACT.raw_decode(text, start)[1]
            except (ValueError, RecursionError):
                break
            numbers.append(line)
            texts.append(text[start:done])
            line += texts[-1].count("\n")
        yield np.array(numbers, np.int64), pa.array(texts, pa.string())
        if len(rest := text[start:]) > MAX_LINE:
            break
    if rest:
        raise SeqrecError(
            f"{file}, line {line}: no JSON object of up to {MAX_LINE:,} characters begins here; "
            "correct it, or write one object a line"
        )
