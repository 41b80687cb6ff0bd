"""A file's text, in blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa

from seqrec.errors import SeqrecError
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.rows import MAX_LINE

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16's, with which it begins.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODED = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Block:
    line: int
    """The number of its first line in the file, from 1."""
    text: str
    """Whole lines, each ending in a line feed; of a JSON list, any stretch."""

    def lines(self, most: int = -1) -> list[str]:
        return self.text.split("\n", most)[:-1]

    def after(self, line: int) -> Self:
        """What follows the line of that number."""
        return type(self)(line + 1, self.text.split("\n", line + 1 - self.line)[-1])

    def array(self) -> pa.Array:
        """The lines, with their line feeds."""
        data = self.text.encode()
        offsets = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == 10) + 1).astype(np.int32)
        return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def blocks(file: File, encoding: str | None, option: str = "--encoding") -> Iterator[Block]:
    """From the first line that is not empty. A byte-order mark overrules `encoding`, which `option` gives."""
    with file.decompressed() as stream:
        binary = io.BufferedReader(cast(Any, stream), 1 << 20)
        start = binary.peek(4)
        encoding = next((name for mark, name in _BOMS.items() if start.startswith(mark)), encoding or "utf-8")
        # Bytes that cannot be decoded become surrogates, whose place in the block gives the line.
        reader = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
        line, begun, whole_lines = 1, False, True
        while text := reader.read(MAX_LINE):
            if not begun:  # A JSON list is often one line, so there the limit is on each of its objects.
                whole_lines = not re.match(r'\s*\[\s*\{\s*"', text)
            text += reader.readline(MAX_LINE) if whole_lines else ""
            if "\0" in text or (not text.isascii() and _UNDECODED.search(text)):
                line += _UNDECODED.split(text, 1)[0].count("\n")
                nul, example = (" (it has NUL bytes)", "utf-16-le") if "\0" in text else ("", "cp1252")
                raise SeqrecError(
                    f"{file}, line {line}: not {encoding.upper()} text{nul}; save it as plain UTF-8, "
                    f"or name its encoding, such as {option} {example}"
                )
            text = text if text.endswith("\n") or not whole_lines else text + "\n"
            lines = text.count("\n")
            if whole_lines and len(text) - text.rfind("\n", 0, -1) - 2 > MAX_LINE:
                raise SeqrecError(
                    f"{file}, line {line + lines - 1}: a line of over {MAX_LINE:,} characters; "
                    "write one row a line"
                )
            if lines < len(text):
                filled = text if begun else text.lstrip("\n")
                yield Block(line + len(text) - len(filled), filled)
                begun = True
            line += lines
