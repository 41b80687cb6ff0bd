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
from seqrec.ingest.columns import CARRIED, NO_COLUMN, Reading, choose_columns, usual_role
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.rows import MAX_LINE, Rows, rows_table
from seqrec.ingest.readers.text import Block
from seqrec.ingest.workspace import select

Texts = tuple[np.ndarray, pa.Array]
"""Some values' first lines, and their texts."""

_SPARSE = {column.role: column.usual_names for column in CARRIED.values()}
"""The roles that an event may lack, so that their key can first occur late in a file."""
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


def read_json(file: File, head: Block, later: Iterator[Block], reading: Reading) -> Rows:
    """The columns are the keys that occur in `head`, and any of `_SPARSE` that an option names."""
    texts = json_texts(file, head, later)
    first, pointers = next(texts), dict[str, str]()
    for text in first[1].to_pylist():
        with suppress(ValueError, RecursionError):
            pointers |= dict(_leaves(json.loads(text), ()))
    if not pointers:
        next(texts, None)  # Raises the more exact message, where there is one.
        raise SeqrecError(f"{file} is JSON, but not a flat object for each event; write one a line")
    for role, name in reading.given.items():
        if role in _SPARSE and usual_role(name) == role and role not in map(usual_role, pointers):
            pointers |= dict(_leaves({name: None}, ()))
    names = file.names(list(pointers))
    chosen = choose_columns(names, reading, str(file))
    wanted = {role: pointers[names[n]] for role, n in chosen.items() if n < len(pointers)}

    def tables() -> Iterator[pa.Table]:
        for lines, some in itertools.chain([first], texts):
            for role in (_SPARSE.keys() & reading.roles) - chosen.keys():
                if late := _keys_for(role, some) - set(names):
                    raise SeqrecError(
                        f"{file} has the key {min(late)!r}, but not in its first lines; name it with "
                        f"{reading.option(role)}, or give that option {NO_COLUMN!r}"
                    )
            yield _rows(lines, some, wanted)

    return Rows(names, chosen, tables())


def _keys_for(role: str, texts: pa.Array) -> set[str]:
    """The objects' own keys that are usual names for the role and hold a single value."""
    suspects = texts.filter(pc.match_substring_regex(texts, rf'"({_SPARSE[role]})"\s*:', ignore_case=True))
    query = """SELECT DISTINCT key FROM (SELECT text, unnest(try(json_keys(text))) AS key FROM input)
               WHERE regexp_full_match(key, $1, 'i')
                   AND json_type(text, '/' || key) NOT IN ('OBJECT', 'ARRAY')"""
    return set(select({"text": suspects}, query, _SPARSE[role])["key"].to_pylist())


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
