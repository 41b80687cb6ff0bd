"""Read JSON lines, or a JSON list. Keys inside objects and lists are columns such as `user.id`."""

import ast
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import NO_COLUMN, SPARSE, Reading, choose_columns, usual_role
from seqrec.ingest.readers.files import File
from seqrec.ingest.readers.rows import MAX_LINE, Rows, inside, rows_table
from seqrec.ingest.readers.text import Block
from seqrec.ingest.workspace import select

Texts = tuple[np.ndarray, pa.Array]
"""Some values' first lines, and their texts."""

Path = tuple[str, ...]
"""JSON pointers. Each but the last leads to a list, and the next one on from its elements."""

_EXACT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_PYTHON = re.compile(r"\s*\{\s*u?'")
_BETWEEN = re.compile(r"[\s,\[\]]*")


def is_json(head: Block) -> bool:
    """Whether the first line begins an object, or the next two do."""
    begins = [bool(re.match(r'\s*\{\s*"', line)) for line in head.lines(3)]
    return bool(re.match(r'[\s\[]*\{\s*"', head.text) or _PYTHON.match(head.text)) or begins[1:] == [
        True,
        True,
    ]


def json_texts(file: File, head: Block, later: Iterator[Block]) -> Iterator[Texts]:
    text = itertools.chain([head], later)
    if _PYTHON.match(head.text):
        return ((lines, pa.array(map(_from_python, texts.to_pylist()))) for lines, texts in map(_lines, text))
    return _elements(file, text) if re.match(r"\s*(\[|\{\s*\n)", head.text) else map(_lines, text)


def load_object(text: str) -> dict[str, Any]:
    """With numbers as the text that spells them. Raises ValueError for anything but an object."""
    try:
        return {**_EXACT.decode(text)}
    except (TypeError, RecursionError) as error:
        raise ValueError(error) from None


def _from_python(line: str) -> str:
    """A dictionary as Python prints it, which older public sets have. No code is run."""
    try:
        return json.dumps(ast.literal_eval(line.strip()))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return line


def read_json(file: File, head: Block, later: Iterator[Block], reading: Reading) -> Rows:
    """The columns are the keys that occur in `head`, and any of `SPARSE` that an option names."""
    texts = json_texts(file, head, later)
    first, paths, samples = next(texts), dict[str, Path](), defaultdict[str, list[str]](list)
    for number, text in enumerate(first[1].to_pylist()):
        with suppress(ValueError, RecursionError):
            for name, path, value in _leaves(load_object(text)):
                if not any(samples[name][:1]) and (value is not None or name not in paths):
                    paths[name] = path
                if number < reading.sample_rows:  # A key that a row lacks is empty there.
                    samples[name] += [""] * (number - len(samples[name])) + [str(value or "")]
    if not paths:
        next(texts, None)  # Raises the more exact message, where there is one.
        raise SeqrecError(f"{file} is JSON, but not an object for each event; write one a line")
    for role, name in reading.given.items():
        if role in SPARSE and usual_role(name) == role and role not in map(usual_role, paths):
            paths |= {name: path for name, path, _ in _leaves({name: None})}
    names = file.names(list(paths))

    def sample(position: int) -> list[str]:
        values = samples[names[position]]
        return values + [""] * (min(len(first[1]), reading.sample_rows) - len(values))

    chosen = choose_columns(names, reading, str(file), sample)
    wanted = {role: paths[names[n]] for role, n in chosen.items() if n < len(paths)}

    def tables() -> Iterator[pa.Table]:
        for lines, some in itertools.chain([first], texts):
            for role in (SPARSE.keys() & reading.roles) - {*chosen, "basket"}:  # Times stand in for that.
                if late := _keys_for(role, some) - set(names):
                    raise SeqrecError(
                        f"{file} has the key {min(late)!r}, but not in its first lines; name it with "
                        f"{reading.option(role)}, or give that option {NO_COLUMN!r}"
                    )
            values = _values(some, wanted)
            faults = values.pop("fault")
            yield rows_table(lines, values, some, faults)

    return Rows(names, chosen, tables(), sample)


def _keys_for(role: str, texts: pa.Array) -> set[str]:
    """The objects' own keys that are usual names for the role and hold a single value."""
    suspects = texts.filter(pc.match_substring_regex(texts, rf'"({SPARSE[role]})"\s*:', ignore_case=True))
    query = """SELECT DISTINCT key FROM (SELECT text, unnest(try(json_keys(text))) AS key FROM input)
               WHERE regexp_full_match(key, $1, 'i')
                   AND json_type(text, '/' || key) NOT IN ('OBJECT', 'ARRAY')"""
    return set(select({"text": suspects}, query, SPARSE[role])["key"].to_pylist())


def _leaves(value: Any, name: str = "", path: Path = ("",)) -> Iterator[tuple[str, Path, Any]]:
    """Each single value in an object, after its name and path."""
    if isinstance(value, dict):
        for key, inner in value.items():
            pointer = path[-1] + "/" + key.replace("~", "~0").replace("/", "~1")
            yield from _leaves(inner, f"{name}.{key}" if name else key, (*path[:-1], pointer))
    elif isinstance(value, list):
        for element in value:
            yield from _leaves(element, name, (*path, ""))
    else:
        yield name, path, value


def _values(texts: pa.Array, paths: dict[str, Path]) -> dict[str, pa.Array]:
    """Each role's value in each text, in as many lists as its path leads through; and each text's `fault`."""
    single = {role: path[0] for role, path in paths.items() if not path[1:]}
    values = _single_values(texts, single) if single else {"fault": pa.nulls(len(texts), pa.string())}
    for pointer in {path[0] for path in paths.values() if path[1:]}:
        query = """SELECT CASE json_type(found) WHEN 'ARRAY' THEN json_extract(found, '$[*]') ELSE [found] END
                   ::VARCHAR[] FROM (SELECT try(json_extract(text, $1)) AS found FROM input)"""
        lists = select({"text": texts}, query, pointer).column(0).combine_chunks()
        onward = {role: path[1:] for role, path in paths.items() if path[1:] and path[0] == pointer}
        inner = _values(lists.flatten().fill_null("null"), onward)
        values |= {role: inside(lists, inner[role]) for role in onward}
        faulty = np.zeros(len(texts), bool)
        faulty[pc.list_parent_indices(lists).filter(inner["fault"].is_valid())] = True
        values["fault"] = pc.if_else(
            faulty, "its list holds a list, an object or broken text", values["fault"]
        )
    return values


def _single_values(texts: pa.Array, pointers: dict[str, str]) -> dict[str, pa.Array]:
    """DuckDB reads the rows. Python reads those again that it refused, or may have rounded or flattened."""
    numbers = {role: n for n, role in enumerate(pointers, 1)}
    doubts = [
        f"regexp_matches(found[{n}], $2)" for role, n in numbers.items() if role not in ("rating", "quantity")
    ]
    parsed = select(
        {"text": texts},
        f"""SELECT coalesce({" OR ".join(["found IS NULL", *doubts])}, false) AS doubted,
                   {", ".join(f'found[{n}] AS "{role}"' for role, n in numbers.items())}
            FROM (SELECT try(json_extract_string(text, $1)) AS found FROM input)""",
        [pointer or "$" for pointer in pointers.values()],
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
    return values


def _exactly(text: str, pointers: dict[str, str]) -> dict[str, str | None]:
    """The roles' values with numbers as they are written, or the row's fault."""
    try:
        whole = _EXACT.decode(text)
    except (ValueError, RecursionError):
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
