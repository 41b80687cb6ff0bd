"""Titles, text, attributes and vectors for a log's items, from `--items`."""

import ast
import itertools
import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from seqrec.errors import SeqrecError, listed
from seqrec.ingest.columns import NULL_LIKE, plain_name
from seqrec.ingest.options import PrepareOptions
from seqrec.ingest.readers.delimited import cells_of
from seqrec.ingest.readers.item_records import Row, is_id_column, item_rows
from seqrec.ingest.readers.table_reader import as_whole

TYPES = {
    "title": pa.string(),
    "text": pa.string(),
    "attributes": pa.list_(pa.string()),
    "vector": pa.list_(pa.float32()),
}
# Other columns are left out unless asked for: an average rating or a sales rank gives away held-out events.
_USUAL_NAMES = {
    "title": "title|name",
    "text": "text|(detail)?desc(ription)?|summary|overview|plot|features",
    "attributes": (
        "attributes?|(main|sub)?categor(y|ies)|genres?|tags?|brand|vendor|manufacturer|store|authors?|artists?"
        "|directors?|publisher|department|type|class|colou?r|city"
    ),
    "vector": "vector|emb(edding)?s?",
}
_USUAL_FORM = "(item|product|prod|movie|article|business)?({})(name|ids?)?"
_NO_VALUE = {"", "(no genres listed)", *NULL_LIKE}
_SAMPLE_ROWS = 2000
FEW_UNTOUCHED = 10_000
"""More untouched items than this, and than the log has items, are kept only on request."""

logger = logging.getLogger("seqrec")


def describe_items(
    ids: pa.ChunkedArray, options: PrepareOptions, log_column: str, filtered: Iterable[str] = ()
) -> tuple[pa.Table, list[str], int]:
    """`item_id` and the columns of `TYPES` that the items file fills, with a value or null for each of `ids`.

    The untouched items follow: those with text or a vector that are neither among `ids` nor `filtered`.
    With them come the names of the attributes, also of any that no item has, and the number of items
    whose rows differed.
    """
    indices = {_id(item): index for index, item in enumerate(ids.to_pylist())}
    indices = {f"{item}.0": index for item, index in indices.items() if item.isdecimal()} | indices
    keys, roles = choose_item_columns(options, log_column)
    key = keys[0] if len(keys) == 1 else _matching_key(keys, indices, options, log_column)
    roles = {role: kept for role, names in roles.items() if (kept := [n for n in names if n != key])}
    chosen = ", ".join(f"{role} = {listed(names)}" for role, names in {"id": [key], **roles}.items())
    logger.info(f"Item columns: {chosen}")

    found = _Rows(roles)
    width = None
    wanted = [name for names in roles.values() for name in names]
    untouched = _Untouched(roles, options.items_untouched, len(ids), [*indices, *filtered, key])
    for place, row in item_rows(options, log_column, [key, *wanted]):
        if isinstance(item := as_whole(row.get(key)), float):
            raise SeqrecError(f"{place}: the id is not a whole number; read {key!r} as integers or text")
        values = {name: row.get(name) for name in wanted}
        if (index := indices.get(_id(item))) is None:
            untouched.add(item, values)
            continue
        for name in roles.get("vector", []):
            values[name] = vector = _vector(values[name], place)
            if vector is not None and len(vector) != (width := width or len(vector)):
                raise SeqrecError(f"{place}: this vector's length differs from the first one's; correct it")
        if not found.add(index, values):
            raise SeqrecError(f"{place}: the item {item!r} has two different vectors; keep one")
    if not found.first:
        raise SeqrecError(
            f"the column {key!r} of --items has none of the log's item ids, which look like "
            f"{ids[0].as_py()!r}; name the right column with --items-id"
        )
    (logger.info if 2 * len(found.first) > len(ids) else logger.warning)(
        f"--items describes {len(found.first):,} of the {len(ids):,} items"
    )
    others = untouched.usable(width)
    rows = [*(found.merged(index) for index in range(len(ids))), *others.values()]
    columns = {"item_id": pa.chunked_array([*ids.chunks, pa.array(list(others), ids.type)])}
    for role, names in roles.items():
        cells = [[row.get(name) for row in rows] for name in names]
        if (column := pa.array(_combined(role, names, cells), TYPES[role]))[: len(ids)].null_count < len(ids):
            columns[role] = column
    return pa.table(columns), list(map(_attribute_name, roles.get("attributes", []))), found.differing


class _Variants(tuple[Any, ...]):
    """The cells of one item's several rows."""


class _Rows:
    """Makes one row of an item's rows, as for its variants or its order lines."""

    def __init__(self, roles: dict[str, list[str]]) -> None:
        self.attributes, self.vector = roles.get("attributes", []), roles.get("vector", [])
        self.first: dict[Any, dict[str, Any]] = {}
        # Rows are told apart as text, in which NaN equals itself.
        self.others: dict[Any, dict[str, dict[str, Any]]] = defaultdict(dict)
        self.counts: Counter[tuple[Any, str]] = Counter()

    def add(self, item: Any, values: dict[str, Any]) -> bool:
        """False if its vector is not the one that the item has."""
        if (first := self.first.setdefault(item, values)) is values:
            return True
        for name in self.vector:
            first[name] = first[name] or values[name]
            if values.pop(name) not in (None, first[name]):
                return False
        self.others[item].setdefault(text := repr(values), values)
        self.counts[item, text] += 1
        return True

    @property
    def differing(self) -> int:
        return sum(
            any(not _agree(self.first[i], r) for r in rows.values()) for i, rows in self.others.items()
        )

    def merged(self, item: Any) -> dict[str, Any]:
        """The attributes of all its rows, so that a filter misses none, and else the commonest value."""
        merged = dict(self.first.get(item, {}))
        others = [(row, self.counts[item, text]) for text, row in self.others.get(item, {}).items()]
        for name in merged.keys() - self.vector if others else ():
            cells, counts = dict[str, Any](), Counter[str]()
            for row, count in [(self.first[item], 1), *others]:
                if any(_texts(row[name])):
                    cells[repr(row[name])] = row[name]
                    counts[repr(row[name])] += count
            if name in self.attributes:
                merged[name] = _Variants(cells.values())
            elif cells:
                merged[name] = cells[counts.most_common(1)[0][0]]
        return merged


def _agree(first: dict[str, Any], other: dict[str, Any]) -> bool:
    return all(repr(first[name]) == repr(value) for name, value in other.items())


class _Untouched:
    """Collects the rows of items without an event. A faulty one is left out, and never stops the job."""

    def __init__(
        self, roles: dict[str, list[str]], wish: str | None, touched: int, barred: list[str]
    ) -> None:
        self.vector, self.texts = roles.get("vector", []), roles.get("title", []) + roles.get("text", [])
        self.limit = math.inf if wish == "keep" else max(touched, FEW_UNTOUCHED)
        self.wanted, self.barred = wish != "drop", set(map(_loosely, barred)) | _NO_VALUE
        self.rows = _Rows(roles)
        self.faulty: set[str] = set()

    def add(self, item: Any, values: dict[str, Any]) -> None:
        item = _id(item)
        if not self.wanted or len(self.rows.first) > self.limit or _loosely(item) in self.barred:
            return
        try:
            values |= {name: _vector(values[name], item) for name in self.vector}
        except SeqrecError:
            self.faulty.add(item)
            return
        has_text = any(_texts([values[name] for name in self.texts]))
        described = has_text or any(values[name] for name in self.vector) or item in self.rows.first
        if described and not self.rows.add(item, values):
            self.faulty.add(item)

    def usable(self, width: int | None) -> dict[str, dict[str, Any]]:
        """In order of id. `width` is that of the other items' packed vectors."""
        if len(rows := self.rows.first) > self.limit:
            logger.warning(
                f"--items describes more than {self.limit:,} items that have no event. They would swamp the "
                "others, so they will not be recommended unless you give --items-untouched keep"
            )
            return {}
        for name in self.vector:
            self.faulty |= {item for item, row in rows.items() if row[name] and len(row[name]) != width}
        if self.faulty:
            logger.warning(
                f"Leaving out {len(self.faulty):,} item(s) without an event, such as {min(self.faulty)!r}, "
                "that have a malformed vector, or two"
            )
        kept = {item: self.rows.merged(item) for item in sorted(rows.keys() - self.faulty)}
        if kept:
            logger.info(f"Items without an event, which a model that reads text can offer: {len(kept):,}")
        return kept


def choose_item_columns(options: PrepareOptions, log_column: str) -> tuple[list[str], dict[str, list[str]]]:
    """The columns that may hold the ids, and those of each role."""
    sample: Iterable[Row] = itertools.islice(item_rows(options, log_column, []), _SAMPLE_ROWS)
    names = list(dict.fromkeys(name for _, row in sample for name in row))
    if not names:
        raise SeqrecError("--items holds no rows; give it a row for each item")
    found = f"Its columns are {listed(names)}"
    if not (keys := [name for name in names if is_id_column(name, options, log_column)]):
        raise SeqrecError(f"--items has no item id column. {found}; name it with --items-id")
    roles: dict[str, list[str]] = {}
    for role, usual in _USUAL_NAMES.items():
        given = getattr(options, f"items_{role}")
        if given is None:
            roles[role] = [n for n in names if re.fullmatch(_USUAL_FORM.format(usual), plain_name(n))]
        else:
            wanted = [given] if isinstance(given, str) else given
            by_plain_name = {plain_name(name): name for name in names}
            if missing := [name for name in wanted if plain_name(name) not in by_plain_name]:
                raise SeqrecError(f"--items has no column {missing[0]!r}. {found}; correct --items-{role}")
            roles[role] = [by_plain_name[plain_name(name)] for name in wanted]
    roles["title"] = sorted(roles["title"], key=lambda name: "title" not in plain_name(name))[:1]
    roles["vector"] = roles["vector"][:1]
    if not any(roles.values()):
        raise SeqrecError(
            f"--items has no column of a usual name beside the ids. {found}; "
            "name them with --items-title, --items-text, --items-attributes or --items-vector"
        )
    return keys, roles


def _matching_key(keys: list[str], ids: Container[str], options: PrepareOptions, log_column: str) -> str:
    """Of columns such as id and sku, the one that holds the log's ids. A row counter may match by chance."""
    rows = item_rows(options, log_column, keys)
    matching = sorted({key for _, row in rows for key in keys if _id(row.get(key)) in ids})
    matching = [key for key in matching if plain_name(key) == plain_name(log_column)] or matching
    if len(matching) > 1:
        raise SeqrecError(f"--items has the log's ids in {listed(matching)}; choose one with --items-id")
    return (matching or keys)[0]


def _id(value: Any) -> str:
    """The two files may spell an accent as one character or as two."""
    return "" if value is None else unicodedata.normalize("NFC", str(as_whole(value)).strip())


def _loosely(item: str) -> str:
    """A row whose id has lost its leading zeros or its case, as in a spreadsheet, is no new item."""
    return re.sub(r"^0+(?=.)|\.0$", "", _id(item).lower())


def _combined(role: str, names: Sequence[str], cells: list[list[Any]]) -> list[Any]:
    """One value for each item from `cells`, which has a list for each of the role's columns."""
    if role == "vector":
        return [None if packed is None else np.frombuffer(packed, np.float32) for packed in cells[0]]
    if role == "attributes":
        tokens = zip(*map(_tokens, names, cells), strict=True)
        return [list(dict.fromkeys(itertools.chain(*parts))) or None for parts in tokens]
    return [" ".join(" ".join(_texts(list(row))).split()) or None for row in zip(*cells, strict=True)]


def _texts(value: Any) -> Iterator[str]:
    """The texts in a value, however it is nested."""
    if isinstance(value, dict):
        yield from (f"{key}: {text}" for key, inner in value.items() for text in _texts(inner))
    elif isinstance(value, list | tuple):
        yield from (text for inner in value for text in _texts(inner))
    elif value is not None and value == value:  # NaN is a data frame's missing value.
        # JSON can hold half of a character, which UTF-8 cannot.
        text = str(value).strip().encode(errors="replace").decode()
        yield "" if text in ("NULL", "\\N", "NaN") else text


def _attribute_name(column: str) -> str:
    return re.sub(r":(token|float)(_seq)?$", "", column.lower())


def _tokens(name: str, column: list[Any]) -> list[list[str]]:
    """`name=value` for each value in each cell. A whole column is taken to list its values in one way."""
    variants = [cell if isinstance(cell, _Variants) else [cell] for cell in column]
    texts = [cell for cells in variants for cell in cells if isinstance(cell, str)]
    spaced, name = name.endswith(":token_seq"), _attribute_name(name)
    separator = r"\|"
    if spaced:
        separator = r"\s+"
    elif all(re.fullmatch(r"[\d\s,]*", text) for text in texts):
        separator = r"[\s,]+"
    elif name.endswith("s") and not any("|" in text for text in texts):
        separator = "[,;]"

    def values(cell: Any) -> Iterator[str]:
        if isinstance(cell, str) and cell.startswith("["):  # A list from pandas, with or without commas.
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return _texts(ast.literal_eval(re.sub(r"(['\"])\s+(?=['\"])", r"\1, ", cell)))
        if isinstance(cell, str) and cell[:1] + cell[-1:] == "{}":  # How PostgreSQL writes one.
            return _texts(cells_of(cell[1:-1], ","))
        return _texts(re.split(separator, cell) if isinstance(cell, str) else cell)

    found = ([value for cell in cells for value in values(cell)] for cells in variants)
    return [[f"{name}={value}" for value in some if value.lower() not in _NO_VALUE] for some in found]


def _vector(value: Any, place: str) -> bytes | None:
    """Packed as float32, which is smaller than a list and as easily compared."""
    if isinstance(value, str):
        value = re.findall(r"[^\s,;|\[\]]+", value)
    if value is None or value == []:
        return None
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        if (vector := np.array(value, np.float32)).ndim == 1 and np.isfinite(vector).all():
            return vector.tobytes()
    raise SeqrecError(f"{place}: the vector is not a list of finite numbers; correct it")
