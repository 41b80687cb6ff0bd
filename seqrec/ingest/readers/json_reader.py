"""Read JSON lines, or a JSON list. The keys of a nested object are columns such as `user.id`."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import Reading, choose_columns
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.json_text import json_texts, load_object
from seqrec.ingest.readers.rows import Rows, rows_table
from seqrec.ingest.readers.text import Block
from seqrec.ingest.workspace import select


def read_json(file: File, head: Block, later: Iterator[Block], reading: Reading) -> Rows:
    """The columns are the keys that occur in `head`."""
    texts = json_texts(file, head, later)
    first, pointers = next(texts), dict[str, str]()
    for text in first[1].to_pylist():
        with suppress(ValueError, RecursionError):
            pointers |= dict(_leaves(json.loads(text), ()))
    if not pointers:
        next(texts, None)  # Raises the more exact message, where there is one.
        raise SeqrecError(f"{file} is JSON, but not a flat object for each event; write one a line")
    names = file.names(list(pointers))
    chosen = choose_columns(names, reading, str(file))
    wanted = {role: pointers[names[n]] for role, n in chosen.items() if n < len(pointers)}
    return Rows(names, chosen, (_rows(*some, wanted) for some in itertools.chain([first], texts)))


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The name and JSON pointer of each single value in an object."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    elif keys and not isinstance(value, list):
        yield ".".join(keys), "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def _rows(lines: np.ndarray, texts: pa.Array, pointers: dict[str, str]) -> pa.Table:
    """DuckDB reads the rows. Python reads those again that it refused, or may have rounded or flattened."""
    numbers = {role: n for n, role in enumerate(pointers, 1)}
    doubts = [f"regexp_matches(found[{n}], $2)" for role, n in numbers.items() if role != "rating"]
    parsed = select(
        {"text": texts},
        f"""SELECT coalesce({" OR ".join(["found IS NULL", *doubts])}, false) AS doubted,
                   {", ".join(f'found[{n}] AS "{role}"' for role, n in numbers.items())}
            FROM (SELECT try(json_extract_string(text, $1)) AS found FROM input)""",
        list(pointers.values()),
        r"^([\[{]|-?\d+([.e][-+.e\d]*)$)",
    )
    values = {role: parsed[role].combine_chunks() for role in pointers}
    values["fault"] = pa.nulls(len(texts), pa.string())
    doubted = parsed["doubted"].combine_chunks()
    if again := [_exactly(text, pointers) for text in texts.filter(doubted).to_pylist()]:
        for name, column in values.items():
            values[name] = pc.replace_with_mask(
                column, doubted, pa.array([row.get(name) for row in again], pa.string())
            )
    faults = values.pop("fault")
    return rows_table(lines, values, texts, faults)


def _exactly(text: str, pointers: dict[str, str]) -> dict[str, str | None]:
    """The roles' values with numbers as they are written, or the row's fault."""
    try:
        whole = load_object(text)
    except ValueError:
        return {"fault": "not a JSON object on one line"}
    row: dict[str, str | None] = {}
    for role, pointer in pointers.items():
        value: Any = whole
        for key in pointer.split("/")[1:]:
            value = value.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(value, dict) else None
        if isinstance(value, list | dict) or re.search("[\ud800-\udfff]", str(value)):
            return {"fault": f"the {role} is a list, an object or broken text"}
        row[role] = json.dumps(value) if isinstance(value, bool) else value
    return row
